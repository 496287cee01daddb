"""A history in the form that every provider accepts."""

import re
from collections.abc import Sequence
from functools import lru_cache

from augury_core.backend import Entry, Prompt, Reply, ToolResult
from augury_core.events import ToolCall


def well_formed(history: Sequence[Entry]) -> list[Entry]:
    """Each call followed by its result, no result without a call, no empty reply, no two prompts in a row.

    One such flaw makes a provider refuse every later step of the conversation.
    """
    entries: list[Entry] = []
    waiting: dict[str, ToolCall] = {}

    def close_calls() -> None:
        entries.extend(ToolResult(c.id, c.name, "The outcome is unknown.", True) for c in waiting.values())
        waiting.clear()

    for entry in history:
        if isinstance(entry, ToolResult):
            if waiting.pop(entry.call_id, None):
                entries.append(entry)
                continue
            entry = Prompt(f"An earlier call of {entry.name} gave: {entry.text}")
        if waiting:
            close_calls()
        if isinstance(entry, Reply):
            for call in entry.tool_calls:
                waiting[call.id] = call
            if entry.text.strip() or entry.tool_calls:
                entries.append(entry)
        elif entries and isinstance(last := entries[-1], Prompt):
            entries[-1] = Prompt(f"{last.text}\n\n{entry.text}", last.images + entry.images)
        else:
            entries.append(entry)
    close_calls()
    return entries


@lru_cache(maxsize=256)
def identifier(text: str) -> str:
    """``text`` in the characters that a tool's name may have. A model can make up any name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text) or "unnamed"
