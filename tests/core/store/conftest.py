from itertools import count

import pytest

import augury_core
from augury_core.store import recordings
from tests.support.mock_model import MockModel


@pytest.fixture
def restart(tmp_path, monkeypatch):
    """Forgets all that a kernel forgets, and sets the mode."""
    monkeypatch.chdir(tmp_path)

    def restart(mode):
        recordings.RECORDER.__init__()
        augury_core.replay(mode)

    return restart


@pytest.fixture
def mock(monkeypatch):
    numbers = count(1)
    with MockModel(reply=lambda body: str(next(numbers))) as mock:
        for name, value in {**mock.environment(), "AUGURY_MODEL": "openai:mock"}.items():
            monkeypatch.setenv(name, value)
        yield mock


@pytest.fixture
def colleague(monkeypatch, restart):
    def move():
        for name in ("OPENAI_API_KEY", "OPENAI_BASE_URL", "ANTHROPIC_API_KEY"):
            monkeypatch.delenv(name)
        monkeypatch.setenv("AUGURY_MODEL", "anthropic:other")
        restart("only")

    return move
