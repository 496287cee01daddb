"""How the command starts: it reads its flags and the ``.env`` files, and runs a subcommand.

A subcommand is imported when it runs, so that ``--help`` is quick.
"""

import argparse
import io
import os
import signal
import sys
import warnings
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

from dotenv.main import resolve_variables
from dotenv.parser import parse_stream

from augury_core import __version__, secrets
from augury_core.errors import AugmentError, ValidationError, printable
from augury_core.runtime import limits
from augury_core.runtime.files import home
from augury_core.secrets import mask

COMMANDS = {
    "lab": "open JupyterLab on the starter notebooks",
    "demo": "take a short tour on a real model",
    "ask": "ask one agent, and print its answer",
    "run": "run a team in this terminal, or headless",
    "sessions": "list, show, export and remove stored sessions",
    "models": "list the models at hand",
    "doctor": "check the model, the keys, the agents and the kernel",
    "login": "sign in to a provider",
    "to-code": "turn a long prompt into a Python program",
}
_PARSE_THEIR_OWN = ("lab", "to-code")
_MODEL = "such as openai:gpt-5.4-mini or local"
_CLASHES = [
    ("new_session", "session"),
    ("plan", "session"),
    ("plan", "task"),
    ("config", "reconfigure"),
    ("json", "quiet"),
    ("task", "no_auto_start"),
]
# Each subcommand is the function of its name, in the module of its name or in the one given here.
_MODULES = {"to_code": "ask", "login": "models"}


def main(argv: Sequence[str] | None = None) -> int:
    """``augury``. Returns the exit code."""
    return _main("augury", sys.argv[1:] if argv is None else argv)


def agent_augury(argv: Sequence[str] | None = None) -> int:
    """``agent-augury``: the same command, with ``run`` as its default."""
    words = list(sys.argv[1:] if argv is None else argv)
    named = words and (words[0] in COMMANDS or words[0] == "--version")
    return _main("agent-augury", words if named else ["run", *words])


def _main(program: str, words: Sequence[str]) -> int:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *where, **more: _complain("warning", message)
            arguments = parse(program, words)
            read_env_files()
            check_limits()
            name = arguments.command.replace("-", "_")
            code: int = getattr(import_module(f"augury_cli.{_MODULES.get(name, name)}"), name)(arguments)
        sys.stdout.flush()
        return code
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain of it again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (AugmentError, OSError) as error:
        _complain("error", error)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 128 + signal.SIGINT


def _complain(kind: str, message: object) -> None:
    lines = filter(None, map(str.strip, mask(str(message)).split("\n")))
    print(printable(f"{kind}: {' '.join(lines)}"), file=sys.stderr)


class UsageError(ValidationError):
    """The command line cannot be understood."""


class Parser(argparse.ArgumentParser):
    """Takes no shortened flag, which a later flag could make mean something else, and fails in one line."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)
        self.set_defaults(parser=self)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message[0].upper()}{message[1:].rstrip('.')}. See `{self.prog} --help`.")

    def refuse(self, word: str) -> NoReturn:
        flags = [flag for action in self._actions for flag in action.option_strings]
        flag = word.partition("=")[0] if word.startswith("-") else word
        guesses = [known for known in flags if known.startswith(flag)] or get_close_matches(flag, flags)
        if not word.startswith("-"):
            hint = " (a team file goes after --config)" if "--config" in flags else ""
            self.error(f"unexpected argument {word!r}{hint}")
        self.error(f"unknown flag {flag}" + (f" (did you mean {guesses[0]}?)" if guesses else ""))


def parse(program: str, words: Sequence[str]) -> argparse.Namespace:
    if words and words[0] in _PARSE_THEIR_OWN:
        return argparse.Namespace(command=words[0], rest=list(words[1:]))
    parser = Parser(prog=program, description="Typed answers from one agent, and live teams of agents.")
    parser.add_argument("--version", action="version", version=f"augury {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")
    parsers = {
        name: commands.add_parser(name, help=does, description=does) for name, does in COMMANDS.items()
    }
    parsers["demo"].add_argument("-m", "--model", help=_MODEL)
    parsers["models"].add_argument("provider", nargs="?", help="list this provider's alone, such as openai")
    parsers["login"].add_argument("provider", choices=["nous"])
    parsers["login"].add_argument("--client-id", help="your OAuth client id (default: NOUS_CLIENT_ID)")
    _ask(parsers["ask"])
    _run(parsers["run"])
    _sessions(parsers["sessions"])

    arguments, unknown = parser.parse_known_args(words)
    if unknown:
        arguments.parser.refuse(unknown[0])
    if arguments.command is None:
        parser.print_help()
        parser.exit()
    if arguments.command == "run":
        _check_run(arguments)
    return arguments


def _ask(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("prompt", nargs="*", help="without one, or in place of a lone -, standard input is read")
    add("-m", "--model", help=_MODEL)
    add("-t", "--type", help="the answer's type, such as int or 'list[dict[str, float]]'")
    add("--timeout", type=float, default=180, metavar="SECONDS", help="for each exchange with the model")


def _run(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--config", metavar="FILE", help="the team file (default: your saved team, else the wizard)")
    add("--task", metavar="TEXT", help="start on this, in place of the file's task")
    add("--demo", action="store_true", help="allow scripted agents")
    add("--headless", action="store_true", help="take no input, and exit when the session ends")
    add("--json", action="store_true", help="headless, and print one event a line")
    add("--quiet", action="store_true", help="print only the result")
    add("--no-auto-start", action="store_true", help="wait for a first message, and not start on the task")
    add("--new-session", action="store_true", help="do not resume the file's last session")
    add("--session", metavar="ID", help="resume this session, or start one with this id")
    add("--reconfigure", action="store_true", help="run the wizard again")
    add("--output", metavar="FILE", help="where the wizard or --plan writes the team file")
    add("--plan", metavar="TASK", help="have a model propose a team for this task")
    add("-m", "--model", help=f"the model that plans, {_MODEL}")


def _check_run(arguments: argparse.Namespace) -> None:
    def given(name: str) -> bool:
        return getattr(arguments, name) not in (None, False)

    fail = arguments.parser.error
    for first, second in _CLASHES:
        if given(first) and given(second):
            fail(f"--{first} and --{second} cannot go together".replace("_", "-"))
    for name in ("config", "task", "session", "output", "plan"):
        if given(name) and not getattr(arguments, name).strip():
            fail(f"--{name} was given an empty value")
    if given("output") and given("config") and not given("plan"):
        fail("--output is where the wizard writes, so it cannot go with --config")
    if given("model") and not given("plan"):
        fail("--model names the model for --plan. An agent's model is set in the team file")


def _sessions(parser: argparse.ArgumentParser) -> None:
    where = "the folder of stored sessions, for a team that sets checkpoint.dir"
    parser.add_argument("--dir", help=where)
    parser.set_defaults(action="list", json=False)
    actions = parser.add_subparsers(metavar="ACTION")

    def action(name: str, does: str, under: Any = actions, *, called: str = "") -> argparse.ArgumentParser:
        one: argparse.ArgumentParser = under.add_parser(name, help=does, description=does)
        one.add_argument("--dir", default=argparse.SUPPRESS, help=where)
        one.set_defaults(action=called or name)
        return one

    listing = action("list", "list the sessions, newest first")
    show = action("show", "print a session's transcript")
    export = action("export", "write a session to a file")
    remove = action("rm", "delete a session")
    quarantine = action("quarantine", "list the damaged sessions that were moved aside")
    damaged = action("list", "list them", quarantine.add_subparsers(metavar="list"), called="quarantine")
    for one in (show, export, remove):
        one.add_argument("id", metavar="ID")
    for one in (listing, show, damaged):
        one.add_argument("--json", action="store_true", help="print JSON")
    export.add_argument("file", metavar="FILE", help="ends in .csv, .jsonl or .html")
    for one in (export, remove):
        one.add_argument("-y", "--yes", action="store_true", help="do not ask before deleting or replacing")


def older_home() -> Path:
    """Where agent-augury keeps its settings. Augury only ever reads there."""
    return Path.home() / ".agent-augury"


def read_env_files() -> None:
    """Fill in unset variables. The first value found wins, and the shell's comes before any file's."""
    for folder in (Path.cwd, home, older_home):  # In turn, because ./.env may set AUGURY_HOME.
        path = folder() / ".env"
        for name, value in _values(path).items() if os.path.isfile(path) else ():
            try:
                if value:
                    os.environ.setdefault(name, value)
            except ValueError:
                raise ValidationError(
                    f"{path}: {name} holds a character that the environment cannot. "
                    "Remove it, or use a UTF-8 locale."
                ) from None
    secrets.remember_environment()


def _values(path: Path) -> Mapping[str, str | None]:
    """``dotenv_values`` names no file when it skips a line, and its ``${NAME}`` overrules the shell's."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            entries = list(parse_stream(file))
    except UnicodeDecodeError:
        raise ValidationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    for text, start in (entry.original for entry in entries if entry.error):
        first = start + text.removesuffix(text.lstrip()).count("\n")
        last = start + text.rstrip().count("\n")
        where = f"line {first}" if first == last else f"lines {first} to {last}"
        warnings.warn(f"{path}, {where}: skipped. Write NAME=value, and close any quotes.", stacklevel=1)
    return resolve_variables([(entry.key, entry.value) for entry in entries if entry.key], override=False)


def check_limits() -> None:
    """A limit that is not a number is reported now, and not in the middle of a run."""
    _ = [limit.value for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
