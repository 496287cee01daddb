"""Tab completion of commands, flags and their values, and of the variables in a prompt's braces."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from IPython.core.completer import CompletionContext, SimpleCompletion, context_matcher

from augury_core import Auggie
from augury_core.models.providers import PROVIDERS
from augury_core.results.type_expression import WITHOUT_IMPORT, is_type
from augury_nb.kernel.describe import is_a
from augury_nb.magics.agents import Agents
from augury_nb.magics.arguments import by_name
from augury_nb.magics.commands import COMMANDS
from augury_nb.magics.template import user_variables

_MAGIC = re.compile(r"\s*(?:[\w.,\s]+=\s*)?(%%?)augury\s+(.*)")
_TYPES = ("int", "float", "bool", "str", "list", "dict", *WITHOUT_IMPORT)
_MODELS = ("local", "auggie:", "claude-code", *(f"{prefix}:" for prefix in PROVIDERS))


def offer_completions(shell: Any, agents: Agents) -> None:
    @context_matcher(identifier="augury", priority=1000)  # type: ignore[untyped-decorator]
    def matcher(context: CompletionContext) -> dict[str, Any]:
        typed, variables = context.text_until_cursor, user_variables(shell)
        magic = _MAGIC.match(typed)
        in_prompt = magic or context.full_text.lstrip().startswith("%%augury")
        if in_prompt and (brace := re.search(r"\{(\w*)$", typed)):
            fragment, words = brace[1], list(variables)
        elif magic:
            fragment, words = _on_the_line(magic[2], magic[1] == "%%", variables, agents)
        else:
            fragment, words = "", []
        found = [word for word in sorted(set(words)) if word.startswith(fragment) and word[:1] not in "_"]
        return {
            "completions": [SimpleCompletion(word) for word in found],
            "matched_fragment": fragment,
            "suppress": bool(found),
        }

    shell.Completer.custom_matchers.append(matcher)


def _on_the_line(
    line: str, is_cell: bool, variables: Mapping[str, Any], agents: Agents
) -> tuple[str, list[str]]:
    """The word that is being typed, and what may stand in its place."""
    *before, fragment = re.split(r"\s+", line)
    commands = {command.name: command for command in COMMANDS if command.cell == is_cell}
    if before == ["help"]:
        return fragment, [command.name for command in COMMANDS]
    if not before and not fragment.startswith("-"):
        return fragment, [*commands, "help"]
    command = commands.get(before[0] if before and not before[0].startswith("-") else "")
    if command is None:
        return fragment, []
    flags = by_name(command.flags)
    if fragment.startswith("-"):
        return fragment, list(flags)
    if before[-1] in flags and flags[before[-1]].value:
        return re.split(r"[\[,|]", fragment)[-1], list(_values(flags[before[-1]].value, variables, agents))
    if len(before) == 1:
        return fragment, [*command.choices, *_values(command.operand.strip("[]"), variables, agents)]
    return fragment, []


def _values(kind: str, variables: Mapping[str, Any], agents: Agents) -> Iterable[str]:
    def those(fits: Any) -> list[str]:
        return [name for name, value in variables.items() if fits(value)]

    match kind:
        case "TYPE":
            return [*_TYPES, *those(is_type)]
        case "MODEL":
            return [*_MODELS, *those(lambda value: isinstance(value, Auggie))]
        case "FUNC" | "CRITERION":
            return those(lambda value: callable(value) and not is_type(value))
        case "FRAME":
            return those(lambda value: is_a(value, "pandas", "DataFrame"))
        case "NAMES":
            return variables
        case "SESSION":
            return agents.conversations
        case "ID":
            from augury_core.store.sessions import stored_sessions

            return [session.id for session in stored_sessions()]
    return ()
