"""Keeps IPython's own syntax out of prompts.

Left alone, IPython reads ``%augury ask Why Paris?`` as a request for help on ``Paris``, and strips ``>>>``
from the lines of a cell.
"""

import re
import sys
from typing import Any

from IPython.core.inputtransformer2 import EscapedCommand, MagicAssign, TokenTransformBase

_CELL = re.compile(r"%%augury(?:\s|$)")
_QUESTION = re.compile(r"%augury .*[^\W\d]\w{0,99}\?$", re.M)


def protect_prompts(shell: Any) -> None:
    transformers = shell.input_transformer_manager
    if _cell_as_typed not in transformers.cleanup_transforms:
        transformers.cleanup_transforms.insert(0, _cell_as_typed)
        transformers.token_transformers.append(_LineAsTyped)
        if _QUESTION.search(shell.history_manager.input_hist_raw[-1]):
            print(
                "IPython read this cell before Augury was loaded, and took the final ? of a prompt for a "
                "request for help. Run the cell again, or give %load_ext a cell of its own.",
                file=sys.stderr,
            )


def _cell_as_typed(lines: list[str]) -> list[str]:
    first = next((number for number, line in enumerate(lines) if line.strip()), 0)
    if not lines or not _CELL.match(lines[first]):
        return lines
    # IPython refuses an empty body before the magic could show its help.
    line, body = lines[first].removeprefix("%%augury").strip(), "".join(lines[first + 1 :]) or "\n"
    return [f"get_ipython().run_cell_magic('augury', {line!r}, {body!r})\n"]


class _LineAsTyped(TokenTransformBase):
    """Has IPython's reading of a line as a magic come before its reading of a final question mark."""

    priority = 0

    def __init__(self, line_number: int, magic: TokenTransformBase) -> None:
        self.start_line, self.start_col = line_number - 1, 0
        self._magic = magic

    @classmethod
    def find(cls, tokens_by_line: Any) -> "_LineAsTyped | None":
        for tokens in tokens_by_line:
            words = [token.string for token in tokens]
            if "augury" not in words[:-1]:
                continue
            at = words.index("augury")
            if at and words[at - 1] == "%" and words[at + 1] != "?":
                magic = EscapedCommand.find([tokens]) or MagicAssign.find([tokens])
                if magic and (magic.start_line + 1, magic.start_col) == tokens[at - 1].start:
                    return cls(tokens[0].start[0], magic)
        return None

    def transform(self, lines: list[str]) -> list[str]:
        transformed: list[str] = self._magic.transform(lines)
        return transformed
