"""What a model call was sent. A step stores what changed since the last one, and the log has the messages."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from augury_core import secrets
from augury_core.errors import NotFoundError
from augury_core.events import SUMMARY_RUN, AgentEvent, Event, StepStarted
from augury_core.events.codec import masked
from augury_core.models.backend import EXAMPLE, Entry, Prompt, Reply, is_example
from augury_core.results.schemas import OutputSchema
from augury_core.step.conversation import Conversation, Conversations
from augury_core.tools.tool import ToolSpec

JSON = dict[str, Any]
NOT_STORED = (
    "The system prompt, params, tools and schema of this call were not stored, because an earlier release "
    "made it. Its messages are whole, unless it wrote a summary."
)


@dataclass(frozen=True)
class SentRequest:
    """What one model call was given, as JSON data, before a back end spelled it for its server."""

    step: int
    model: str
    system: str | None
    params: JSON | None
    tools: list[JSON] | None
    """Each has ``name``, ``description`` and ``parameters``."""
    schema: JSON | None
    """The JSON Schema of the wanted value. ``None`` where no type was asked for."""
    messages: list[JSON]
    """Each has ``role`` (``user``, ``assistant`` or ``tool``) and ``content``."""
    moves: list[str] | None
    """What a team's agent had to choose from, if its model is held to a schema."""
    note: str = ""
    """Says what is ``None`` because it was not stored."""
    think: bool = False
    sample: int = 0
    logprobs: bool = False
    """These three are as in ``ModelRequest``."""


def fixed_parts(
    system: str, params: Mapping[str, Any], tools: Sequence[ToolSpec], **how: int
) -> dict[str, str]:
    """The parts of ``StepStarted.sent`` that all steps of an agent share."""
    specs = [{"name": t.name, "description": t.description, "parameters": t.parameters} for t in tools]
    return {
        "system": system and masked(system),
        "params": _json(_without_credentials(params)) if params else "",
        "tools": _json(specs) if specs else "",
        "how": _json(how) if any(how.values()) else "",
    }


@lru_cache(maxsize=64)
def schema_part(answer: OutputSchema | None) -> str:
    return _json(answer.schema) if answer and answer.schema is not None else ""


def _json(data: Any) -> str:
    # Masked first, since JSON may spell a secret in another way.
    return json.dumps(masked(data), ensure_ascii=False, separators=(",", ":"), default=repr)


def _without_credentials(value: Any, name: str = "") -> Any:
    if isinstance(value, Mapping):
        return {str(key): _without_credentials(part, str(key)) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return [_without_credentials(part, name) for part in value]
    is_credential = (
        isinstance(value, str) and secrets.CREDENTIAL_NAME.search(name) and name != "prompt_cache_key"
    )
    return secrets.MASK if is_credential else value


@dataclass(frozen=True, slots=True)
class StepInput:
    """A step's place in its conversation, which costs the same however long that is."""

    started: StepStarted
    parts: Mapping[str, str]
    history: Sequence[Entry]
    length: int

    def request(self, last: int | None = None) -> SentRequest:
        """With all its messages, or only the ``last`` ones."""
        step, parts = self.started, self.parts
        history = self.history[max(0, self.length - (last or self.length)) : self.length]
        messages = [_message(entry) for entry in history]
        if step.sent is None:
            return masked(
                SentRequest(step.seq, step.model, None, None, None, None, messages, None, NOT_STORED)
            )
        params, tools = json.loads(parts.get("params") or "{}"), json.loads(parts.get("tools") or "[]")
        schema, moves = json.loads(parts.get("schema") or "null"), parts.get("moves", "").split()
        system, how = parts.get("system", ""), json.loads(parts.get("how") or "{}")
        return masked(
            SentRequest(step.seq, step.model, system, params, tools, schema, messages, moves, **how)
        )


class InputFold:
    """The conversations of an ``Auggie``'s log or of a team's."""

    def __init__(self) -> None:
        self._runs = Conversations()
        self._members: defaultdict[str, Conversation] = defaultdict(Conversation)

    def apply(self, event: Event) -> StepInput | None:
        """The input of the step that ``event`` starts, if it does."""
        if not isinstance(event, AgentEvent):
            return None
        self._runs.apply(event)
        if not event.run:
            self._members[event.agent].apply(event)
        if not isinstance(event, StepStarted):
            return None
        if event.run == SUMMARY_RUN:
            parts = event.sent or {}
            prompts = [Prompt(parts["prompt"])] if "prompt" in parts else []
            return StepInput(event, parts, prompts, len(prompts))
        if event.run and event.run not in self._runs.running:
            return None  # Its run began before the first event that was folded.
        talk = self._runs.running[event.run].conversation if event.run else self._members[event.agent]
        return StepInput(event, talk.sent, talk.history, len(talk.history))


def sent_request(events: Iterable[Event], step: int) -> SentRequest:
    fold = InputFold()
    for event in events:
        found = fold.apply(event)
        if found and event.seq == step:
            return found.request()
    raise NotFoundError(f"There is no step {step!r:.40}. Take one from the step column of usage().")


def _message(entry: Entry) -> JSON:
    more: JSON
    if isinstance(entry, Reply):
        calls = [
            {"id": c.id, "name": c.name, "arguments": json.loads(c.arguments_json)} for c in entry.tool_calls
        ]
        role, more = "assistant", {"thought": entry.thought, "tool_calls": calls, EXAMPLE: is_example(entry)}
    else:
        role, more = "user", {"images": [image.url for image in entry.images]}
        if not isinstance(entry, Prompt):
            role, more = "tool", {"call_id": entry.call_id, "name": entry.name, "failed": entry.failed} | more
    return {"role": role, "content": entry.text} | {name: given for name, given in more.items() if given}
