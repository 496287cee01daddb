"""The help, made from the list of commands."""

from collections.abc import Sequence
from textwrap import indent

from augury_nb.magics.command import Command

_PROMPTS = """\
In a prompt, {name}, {name.attr} and {name[key]} are filled in from your variables. A large DataFrame
goes in as a summary, and a figure as a picture. All other braces stay as typed; {{name}} gives {name}.

%augury help COMMAND, or -h after a command, explains its flags. Tab completes them."""


def overview(commands: Sequence[Command]) -> str:
    forms = [" ".join(filter(None, [command.title, command.operand, command.text])) for command in commands]
    rows = _table([(form, command.summary) for form, command in zip(forms, commands, strict=True)])
    return f"Ask an agent for a typed value, or set a team to work.\n\n{rows}\n\n{_PROMPTS}"


def command_help(command: Command) -> str:
    flags = [
        (f"{', '.join(filter(None, [flag.short, flag.long]))} {flag.value}", flag.help)
        for flag in command.flags
    ]
    parts = [command.usage, f"{command.summary[0].upper()}{command.summary[1:]}.", _table(flags)]
    if command.example:
        parts.append(f"Example:\n{indent(command.example, '  ')}")
    return "\n\n".join(filter(None, parts))


def _table(rows: Sequence[tuple[str, str]]) -> str:
    width = max((len(left) for left, _ in rows), default=0)
    return "\n".join(f"  {left:<{width}}  {right}" for left, right in rows)
