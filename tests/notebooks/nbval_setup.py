"""A pytest plugin that sets nbval up. It is no conftest, because all of notebooks/ ships to users."""

import os

import pytest


def pytest_collectstart(collector):
    if collector.path.suffix == ".ipynb":
        # A view's HTML holds times and ids. Its plain text does not, and is compared.
        collector.skip_compare += ("text/html",)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item):
    """A notebook's kernel starts while its first cell is set up, and keeps the environment that it saw."""
    if item.path.suffix != ".ipynb":
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AUGURY_", "AGENT_AUGURY_"))]:
            patch.delenv(name)
        scratch = item.config._tmp_path_factory.getbasetemp() / item.path.stem
        for name, value in environment(item.path, scratch).items():
            patch.setenv(name, value)
        return (yield)


def environment(notebook, scratch):
    """No model can answer: the cache is empty and the hub is off, and a recording may only be replayed."""
    variables = {
        "AUGURY_HOME": str(scratch / "augury"),
        "AUGURY_MODEL": "local",
        "HF_HOME": str(scratch / "hub"),
        "HF_HUB_OFFLINE": "1",
        "IPYTHONDIR": str(scratch / "ipython"),
    }
    if (recording := notebook.parent / "recordings" / f"{notebook.stem}.jsonl").exists():
        variables |= {"AUGURY_REPLAY": "only", "AUGURY_REPLAY_FILE": str(recording)}
    return variables
