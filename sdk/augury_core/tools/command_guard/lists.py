"""A team's own lists of commands: ``tools.shell.allowed`` and ``tools.shell.blocked``."""

import re
import shlex
import shutil
from collections.abc import Sequence

from augury_core.tools.command_guard.options import options, program_name
from augury_core.tools.command_guard.syntax import UNKNOWN, Unreadable
from augury_core.tools.command_guard.wrappers import REDIRECT, Invocation, invocations

_SAME_FLAG = {"-r": "-r -R --recursive", "-R": "-r -R --recursive", "--recursive": "-r -R --recursive"}
_SAME_FLAG |= dict.fromkeys(["-f", "--force"], "-f --force --force-with-lease")


def why_blocked(calls: Sequence[Invocation], blocked: Sequence[str]) -> str | None:
    for entry in blocked:
        words = _words(entry)
        if any(_blocks(words, call) for call in calls):
            return f"{entry!r} is blocked for this team (tools.shell.blocked)."
    return None


def why_not_allowed(calls: Sequence[Invocation], allowed: Sequence[str]) -> str | None:
    """An empty list allows everything."""
    permitted = [call for entry in allowed for call in _permitted_by(entry)]
    for call in calls if allowed else ():
        if not (call.module or call.name == REDIRECT or any(_permits(entry, call) for entry in permitted)):
            shown = " ".join([call.path, *call.arguments[:1]]).replace(UNKNOWN, "...")[:80]
            return f"{shown!r} is not allowed (tools.shell.allowed). Allowed: {', '.join(allowed)}."
    return None


def _words(entry: str) -> list[str]:
    try:
        return shlex.split(entry)
    except ValueError:
        return entry.split()


def _blocks(entry: list[str], call: Invocation) -> bool:
    """An entry names a program, then flags in any order and spelling, and words in their order."""
    if not re.fullmatch(r"\w[\w+-]*", entry[0]) and " ".join(entry) in " ".join([call.path, *call.arguments]):
        # Not a program's name, but a flag, a file or an operator, which no command may mention.
        return True
    if program_name(entry[0]) != call.name:
        return False
    wanted, given = options(entry[1:]), options(call.arguments)
    rest = iter(given.operands)
    return given.open_ended or (
        all(given.has(_SAME_FLAG.get(flag, flag)) for flag in wanted.flags)
        and all(any(_fits(word, operand) for operand in rest) for word in wanted.operands)
    )


def _fits(word: str, operand: str) -> bool:
    return operand.startswith(word) if word.endswith(("=", "/")) else operand == word


def _permitted_by(entry: str) -> list[Invocation]:
    """An entry that spells out a wrapper, as ``uv run pytest`` does, permits what it wraps."""
    try:
        return [call for call in invocations(_words(entry)) if not call.module]
    except Unreadable:
        return []


def _permits(entry: Invocation, call: Invocation) -> bool:
    """An entry is how the command must begin. Another file of the same name is another program."""
    if call.path != entry.path and call.path != shutil.which(entry.path):
        return False
    wanted = [word for word in entry.arguments if word != UNKNOWN]
    given = list(call.arguments)
    if call.name == "git" and given[:1] == ["--no-pager"] and wanted[:1] != ["--no-pager"]:
        given = given[1:]
    return len(given) >= len(wanted) and all(
        word == argument or (_fits(word, argument) and ".." not in argument)
        for word, argument in zip(wanted, given, strict=False)
    )
