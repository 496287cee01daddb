"""The legal moves as schemas. A small model that is left a free choice sends empty proposals."""

import json
from dataclasses import replace
from typing import Any

from augury_core.agent.step import Move
from augury_core.backend import ToolSpec
from augury_core.events import Phase, ToolCall
from augury_core.team.moves import legal_moves
from augury_core.team.state import HUMAN, State

_SPELLINGS = {
    "READY": ("ready", "Report the facts that matter for the task.", "facts"),
    "PROPOSE": ("propose", "Propose who does what.", "plan"),
    "APPROVE": ("approve", "It is right.", "reason"),
    "REJECT": ("reject", "It has a mistake.", "mistake"),
    "FINAL": ("final", "Give the team's answer to the task.", "answer"),
}
_DONE = ("done", "Give the result of your share of the task.", "result")


def signal_moves(state: State, agent: str, answer_schema: dict[str, Any] | None) -> list[Move]:
    """Empty in a free-form session, where every move is legal."""
    if not state.gated:
        return []
    legal = legal_moves(state, agent)
    if not legal.owed:  # It was called after its vote. It may answer, or take its vote back.
        reply = _move(("say", "Reply to the message.", "text"), "", legal.thread or HUMAN, None)
        return [
            reply,
            *(_move(_SPELLINGS[s], s, legal.thread or HUMAN, answer_schema) for s in legal.signals),
        ]
    thread = legal.thread or next(name for name in state.threads if name != HUMAN)
    if state.phase is Phase.P3_EXECUTE:
        return [_move(_DONE, "APPROVE", thread, None)]
    return [_move(_SPELLINGS[signal], signal, thread, answer_schema) for signal in legal.signals]


def _move(
    spelling: tuple[str, str, str], signal: str, thread: str, answer_schema: dict[str, Any] | None
) -> Move:
    name, description, field = spelling
    typed = answer_schema if signal == "FINAL" else None
    text = {"type": "string", "minLength": 1, "maxLength": 1000 if signal == "FINAL" else 300}

    def as_call(call: ToolCall) -> ToolCall:
        body = json.dumps(call.arguments, ensure_ascii=False) if typed else call.arguments.get(field, "")
        content = f"{signal}: {body}" if signal else body
        return replace(call, name="send_message", arguments={"thread": thread, "content": content})

    schema = typed or {"type": "object", "properties": {field: text}, "required": [field]}
    return Move(ToolSpec(name, description, schema), as_call)
