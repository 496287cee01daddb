import os
import re
import signal
from pathlib import Path

import pytest

from augury_core import secrets
from augury_core.store.recordings import RECORDER

_USERS_SETTINGS = re.compile(
    r"AUGURY_(?!CACHE_DIR$|TEST_)|AGENT_AUGURY_|AUGMENT_|(OPENAI|ANTHROPIC|OPENROUTER|NOUS|OLLAMA|SERPER|TAVILY)_"
    r"|(GEMINI|DEEPSEEK|GROQ|MISTRAL|XAI|AZURE_OPENAI)_"
)


def pytest_configure(config):
    # A shell starts a background job with Ctrl+C ignored, and the tests of interrupts would wait for ever.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The one thing that tests share with their user is the model cache, which takes minutes to fill.
    user_home = Path(os.environ.get("AUGURY_HOME") or "~/.augury").expanduser()
    os.environ.setdefault("AUGURY_CACHE_DIR", str(user_home / "models"))
    for name in [name for name in os.environ if _USERS_SETTINGS.match(name)]:
        del os.environ[name]


@pytest.fixture(autouse=True)
def augury_home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("augury") / "home"
    monkeypatch.setenv("AUGURY_HOME", str(home))
    return home


@pytest.fixture(autouse=True)
def no_secret_of_an_earlier_test(monkeypatch):
    monkeypatch.setattr(secrets, "_learned", [])
    monkeypatch.setattr(secrets, "_known", ())


@pytest.fixture(autouse=True)
def no_recording_of_an_earlier_test():
    yield
    RECORDER.__init__()
