"""Asking the person: with line editing on a terminal, and from standard input otherwise."""

import sys
from collections.abc import Callable, Sequence
from getpass import getpass

from augury_cli.console import ERR, inert, note
from augury_core.errors import ValidationError


def at_terminal() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and sys.stdout.isatty())


def ask(
    question: str,
    default: str = "",
    *,
    check: Callable[[str], str | None] = lambda answer: None,
    words: Sequence[str] = (),
    hidden: bool = False,
) -> str:
    """Ask until ``check`` has no complaint. ``words`` are offered for completion."""
    label = inert(f"{question} [{default}]: " if default else f"{question}: ")
    while True:
        try:
            answer = _read(label, words, hidden).strip() or default
        except EOFError:
            raise ValidationError(f"The input ended before this was answered: {question}") from None
        except UnicodeDecodeError:
            raise ValidationError("Standard input is not UTF-8 text. Convert it to UTF-8.") from None
        if (complaint := check(answer)) is None:
            return answer
        note(f"  {complaint}", "yellow")


def confirm(question: str, default: bool) -> bool:
    def check(answer: str) -> str | None:
        return None if answer.lower() in {"y", "yes", "n", "no"} else "Type y or n."

    return ask(f"{question} (y/n)", "y" if default else "n", check=check).lower().startswith("y")


def number(question: str, default: int, most: int) -> int:
    def check(answer: str) -> str | None:
        return None if answer in map(str, range(1, most + 1)) else f"Type a number from 1 to {most}."

    return int(ask(question, str(default), check=check))


def choose(question: str, options: Sequence[str], default: int = 0) -> int:
    """The index of the option that the person picks."""
    show_options(options)
    return number(question, default + 1, len(options)) - 1


def show_options(options: Sequence[str]) -> None:
    for n, option in enumerate(options, 1):
        note(f"  {n:>2}  {option}", "")


def _read(label: str, words: Sequence[str], hidden: bool) -> str:
    if at_terminal():
        from prompt_toolkit import prompt
        from prompt_toolkit.completion import WordCompleter

        completer = WordCompleter(list(words), ignore_case=True, match_middle=True, sentence=True)
        return prompt(label, completer=completer if words else None, is_password=hidden)
    ERR.print(label, end="")
    if sys.stdin and sys.stdin.isatty():
        return getpass("") if hidden else input()
    line = sys.stdin.buffer.readline() if sys.stdin else b""
    ERR.print()
    if not line:
        raise EOFError
    return line.decode("utf-8-sig")
