import io
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import pytest

from augury_cli.main import main
from tests.support.mock_model import MockModel
from tests.support.terminal import Terminal


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working folder and an empty home. What a .env file sets is undone afterwards."""
    for name in ("work", "user"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "user"))
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    with patch.dict(os.environ):
        yield Path.cwd()


@pytest.fixture
def mock(folder):
    with MockModel() as server:
        os.environ.update(server.environment())
        yield server


@dataclass
class Ran:
    code: int
    out: str
    err: str


@pytest.fixture
def augury(folder, capsys, monkeypatch):
    """Runs the command in this process, with its input and output piped."""

    def run(*words, stdin=b"", entry=main):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin), encoding="utf-8"))
        capsys.readouterr()
        try:
            code = entry([str(word) for word in words])
        except SystemExit as exit:
            code = exit.code
        return Ran(code, *capsys.readouterr())

    return run


@pytest.fixture
def terminal(folder):
    """Starts the command on a pseudo-terminal."""
    started = []

    def start(*words):
        started.append(Terminal(*words))
        return started[-1]

    yield start
    for one in started:
        one.close()
