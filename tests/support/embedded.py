"""For tests on the real embedded model. They also carry the marker ``embedded``."""

import os

from augury_core.models.embedded.cache import is_cached
from tests.support.needs import need


def need_model(model="local"):
    """Skips where ``model`` is not cached. In CI, or with AUGURY_TEST_DOWNLOAD=1, its first use fetches it."""
    may_download = os.environ.get("CI") or os.environ.get("AUGURY_TEST_DOWNLOAD")
    need(may_download or is_cached(model), f"{model} is not cached. Set AUGURY_TEST_DOWNLOAD=1 to fetch it.")
