"""A plain IPython shell in this process, with the magic loaded and a scripted model behind it."""

from dataclasses import dataclass

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from tests.support.mock_model import MockModel


@dataclass
class Outcome:
    value: object
    error: BaseException | None
    printed: str


class Shell:
    def __init__(self, ipython, mock, capsys):
        self.ipython, self.mock, self._capsys = ipython, mock, capsys
        self.variables = ipython.user_ns

    def attempt(self, source, *replies, cell_id=None):
        self.mock.queue(*replies)
        self._capsys.readouterr()
        result = self.ipython.run_cell(source, store_history=True, cell_id=cell_id)
        printed = "".join(self._capsys.readouterr())
        return Outcome(result.result, result.error_before_exec or result.error_in_exec, printed)

    def run(self, source, *replies, cell_id=None):
        """Run a cell that must work, with ``replies`` queued at the model."""
        outcome = self.attempt(source, *replies, cell_id=cell_id)
        assert outcome.error is None, outcome.printed
        return outcome

    @property
    def sent(self):
        """The messages of the last call to the model, without the system prompt."""
        messages = self.mock.requests[-1].body["messages"]
        return [message["content"] for message in messages if message["role"] != "system"]


@pytest.fixture
def shell(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setenv("AUGURY_MODEL", "openai:mock")
    monkeypatch.delattr("sys.last_value", raising=False)
    with MockModel() as mock:
        for name, value in mock.environment().items():
            monkeypatch.setenv(name, value)
        ipython = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        try:
            ipython.run_line_magic("load_ext", "augury_nb")
            yield Shell(ipython, mock, capsys)
        finally:
            ipython.cleanup()
            InteractiveShell.clear_instance()
