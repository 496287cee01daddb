from tests.support.shell import shell  # noqa: F401
