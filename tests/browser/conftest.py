from pathlib import Path

import pytest

_running = []


@pytest.fixture
def lab():
    """The JupyterLab that all browser tests share. See ``tests/support/jupyterlab.py``."""
    from tests.support.jupyterlab import Lab

    if not _running:
        _running.append(Lab())
    yield _running[0]
    _running[0].clear()
    _running[0].look()


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    # Playwright keeps an event loop running on this thread, which must not outlast the browser tests.
    if nextitem is None or Path(__file__).parent not in nextitem.path.parents:
        pytest_unconfigure()


def pytest_unconfigure():
    while _running:
        _running.pop().close()
