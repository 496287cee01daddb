"""The flags of the magic, and the reading of its line.

``argparse`` cannot do it: a prompt must stay as typed, and ``-t dict[str, int]`` needs no quotes.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from augury_core.errors import ValidationError


@dataclass(frozen=True)
class Flag:
    long: str
    short: str
    value: str
    """What the help calls its value. Empty for a switch."""
    help: str
    repeats: bool = False

    @property
    def usage(self) -> str:
        """As in ``[-f FUNC]...``."""
        return f"[{f'{self.short or self.long} {self.value}'.strip()}]{'...' if self.repeats else ''}"


TYPE = Flag("--type", "-t", "TYPE", "the type of the value, such as int or list[Incident]")
OUT = Flag("--out", "-o", "NAME", "the variable to bind the result to")
MODEL = Flag("--model", "-m", "MODEL", "a model, such as openai:gpt-4o-mini, or an Auggie variable")
FUNCTION = Flag("--function", "-f", "FUNC", "a function that may be called, or a list of them", repeats=True)
CRITERION = Flag(
    "--criterion", "-c", "CRITERION", "a sentence in quotes, or a function, to check the value", repeats=True
)
SESSION = Flag("--session", "-s", "SESSION", "the conversation that this prompt belongs to")
KERNEL = Flag("--kernel", "", "NAMES", "variables to describe, as in df,config; Python runs after an Approve")
HELP = Flag("--help", "-h", "", "show this help")

_FLAG = re.compile(r"(--?[A-Za-z][\w-]*)(?:=|(?=\s|$))")
_QUOTED = re.compile(r"""(?:"([^"]*)"|'([^']*)'|“([^”]*)”)(?=\s|$)""")
_PIECE = re.compile(r""""[^"]*"|'[^']*'|\s+|.""", re.S)
_SPACE = re.compile(r"\s*")
_WORD = re.compile(r"(?:,\s+(?=[^\s-])|\S)+")


@dataclass
class Arguments:
    values: dict[Flag, list[str]] = field(default_factory=dict)
    operand: str = ""
    """The one word that some commands take, such as FRAME or FILE."""
    text: str = ""
    """All that follows the flags, as typed."""

    def __contains__(self, flag: Flag) -> bool:
        return flag in self.values

    def one(self, flag: Flag) -> str | None:
        return self.values[flag][0] if flag in self.values else None

    def all(self, flag: Flag) -> list[str]:
        return self.values.get(flag, [])


def by_name(flags: Sequence[Flag]) -> dict[str, Flag]:
    """Each spelling of these flags and of ``--help``."""
    return {name: flag for flag in (*flags, HELP) for name in (flag.short, flag.long) if name}


def parse(line: str, flags: Sequence[Flag], *, operand: bool = False) -> Arguments:
    """Read flags, and one operand if there is room for it. The first other word begins the text."""
    known = by_name(flags)
    found = Arguments()
    at = _skip(line, 0)
    while at < len(line):
        if line.startswith("--", at) and not line[at + 2 : at + 3].strip():
            at += 2
            break
        if named := _FLAG.match(line, at):
            at = _read_flag(line, named, known, found)
        elif operand and not found.operand and line[at] != "#":
            found.operand, at = _value(line, at)
        else:
            break
        at = _skip(line, at)
    found.text = line[at:].strip()
    return found


def _read_flag(line: str, named: re.Match[str], known: dict[str, Flag], found: Arguments) -> int:
    name, at = named[1], named.end()
    if name not in known:
        near = get_close_matches(name, [other for other in known if len(other) > 2], n=1)
        fix = f"Did you mean {near[0]}?" if near else f"The flags here are {' '.join(known)}."
        raise ValidationError(f"There is no flag {name}. {fix} Put -- before text that begins with a dash.")
    flag, value = known[name], ""
    if flag in found and not flag.repeats:
        raise ValidationError(f"{name} is given twice. Give it once.")
    if flag.value:
        at = _skip(line, at)
        if at == len(line) or _FLAG.match(line, at):
            raise ValidationError(f"{name} needs a {flag.value}: {flag.help}.")
        value, at = _value(line, at, bracketed=flag is TYPE)
    elif named[0].endswith("="):
        raise ValidationError(f"{name} takes no value. Write it alone.")
    found.values.setdefault(flag, []).append(value)
    return at


def _value(line: str, start: int, *, bracketed: bool = False) -> tuple[str, int]:
    if quoted := _QUOTED.match(line, start):
        return quoted[quoted.lastindex or 0], quoted.end()
    if line[start] in "\"'“":
        raise ValidationError(f"The quote in {line[start : start + 40]} is not closed. Close it.")
    if bracketed:
        end = _end_of_type(line, start)
    else:
        end = word.end() if (word := _WORD.match(line, start)) else start
    return line[start:end], end


def _end_of_type(line: str, start: int) -> int:
    """A space ends a type, unless it stands in brackets or beside a ``|``."""
    depth = 0
    for piece in _PIECE.finditer(line, start):
        depth += (piece[0] in ("[", "(")) - (piece[0] in ("]", ")"))
        if piece[0].isspace() and depth <= 0:
            beside = line[piece.start() - 1], line[piece.end() : piece.end() + 1]
            if "|" not in beside:
                return piece.start()
    return len(line)


def _skip(line: str, at: int) -> int:
    return space.end() if (space := _SPACE.match(line, at)) else at
