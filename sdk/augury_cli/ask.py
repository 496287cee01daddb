"""``augury ask``: one prompt, one value."""

import json
import sys
from argparse import Namespace

from augury_cli.console import inert, note
from augury_cli.type_expression import read_type
from augury_core import Auggie
from augury_core.errors import ValidationError, printable
from augury_core.limits import MESSAGE_BYTES
from augury_core.results.result_type import result_type


def ask(arguments: Namespace) -> int:
    annotation = read_type(arguments.type) if arguments.type else None
    prompt = _prompt(arguments.prompt or ["-"])
    with Auggie(model=arguments.model, timeout=arguments.timeout) as agent:
        if not arguments.model:
            note(f"Model: {agent.choice}")
        value = result_type(annotation).dump(agent.run(prompt, return_type=annotation))
    print(inert(value) if isinstance(value, str) else as_json(value))
    return 0


def as_json(value: object) -> str:
    """Readable in any script, unless that would put a control character on the terminal."""
    text = json.dumps(value, ensure_ascii=False)
    return text if printable(text) == text else json.dumps(value)


def _prompt(words: list[str]) -> str:
    prompt = " ".join(f"\n\n{_standard_input()}\n\n" if word == "-" else word for word in words).strip()
    if not prompt:
        raise ValidationError("There is no prompt. Give one after `augury ask`, or on standard input.")
    return prompt


def _standard_input() -> str:
    if sys.stdin is None:
        return ""
    if sys.stdin.isatty():
        note("Type the prompt, and end it with Ctrl+D.")
    content = sys.stdin.buffer.read(MESSAGE_BYTES.value + 1)
    if len(content) > MESSAGE_BYTES.value:
        raise ValidationError(MESSAGE_BYTES.refusal("Standard input"))
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise ValidationError("Standard input is not UTF-8 text. Convert it to UTF-8.") from None
