"""The ``augury`` command on a real pseudo-terminal, as a person would use it."""

import os
import re
import sys

import pexpect

COMMAND = [sys.executable, "-m", "augury_cli"]
_CODES = re.compile(r"\x1b\[[0-9;?]*[ -/]*[@-~]")


class Terminal:
    def __init__(self, *words):
        environment = {**os.environ, "TERM": "xterm-256color", "PROMPT_TOOLKIT_NO_CPR": "1", "COLUMNS": "200"}
        self._child = pexpect.spawn(
            COMMAND[0], [*COMMAND[1:], *words], env=environment, encoding="utf-8", dimensions=(50, 200)
        )
        self._child.delaybeforesend = None
        self.raw = ""
        """All that the command has written, with its escape codes."""
        self._read_to = 0

    @property
    def text(self):
        return _CODES.sub("", self.raw)

    def sees(self, *texts):
        """Wait until each of ``texts`` is written, after whatever was last waited for."""
        for text in texts:
            while (found := self.text.find(text, self._read_to)) < 0:
                assert self._read(), f"The command ended without {text!r}:\n{self.text}"
            self._read_to = found + len(text)
        return self

    def presses(self, keys):
        self._child.send(keys)
        return self

    def types(self, line=""):
        return self.presses(line + "\r")

    def answers(self, *pairs):
        for question, answer in pairs:
            self.sees(question).types(answer)
        return self

    def exit_code(self):
        while self._read():
            pass
        return self._child.wait()

    def close(self):
        self._child.close(force=True)

    def _read(self):
        try:
            self.raw += self._child.read_nonblocking(65536, timeout=60)
        except pexpect.EOF:
            return False
        except pexpect.TIMEOUT:
            raise AssertionError(f"The command fell silent:\n{self.text}") from None
        return True
