"""A run in a recording."""

from collections.abc import Sequence
from dataclasses import replace

from augury_core.agent.conversation import Conversation
from augury_core.auggie.connection import Connection
from augury_core.auggie.job import Job
from augury_core.auggie.verification import wording
from augury_core.backend import Entry, Reply
from augury_core.errors import ReplayError
from augury_core.events import AgentEvent, Event, RunEnded, RunStarted
from augury_core.results.result_type import Parsed
from augury_core.store.log import EventLog
from augury_core.store.recordings import RECORDER, Take


def inputs(job: Job, connection: Connection, history: Sequence[Entry] = ()) -> dict[str, object]:
    """What decides a run's answer, apart from the model. A key or a time-out does not."""
    return {
        "prompt": [job.system, *connection.rules, job.instruction, *(image.base64 for image in job.images)],
        "params": connection.settings.params,
        "schema": job.result_type.answer.schema,
        "functions": [(t.spec.name, t.spec.description, t.spec.parameters) for t in job.functions.values()],
        "criteria": [wording(criterion) for criterion in job.criteria],
        "history": [
            [entry.text, *((call.name, call.arguments) for call in entry.tool_calls)]
            if isinstance(entry, Reply)
            else entry.text
            for entry in history
        ],
    }


def look_up(job: Job, connection: Connection, conversation: Conversation) -> Take | None:
    named = connection.client is not None or connection.settings.model is not None
    return RECORDER.begin(
        lambda: inputs(job, connection, conversation.history),
        connection.choice.model if named else None,
        job.instruction,
    )


def play(events: Sequence[Event], job: Job, log: EventLog) -> Parsed:
    """Log the recorded events as those of ``job``, and return its value."""
    ended = events[-1]
    if not isinstance(ended, RunEnded):
        raise ReplayError(
            f"The recording of {job.instruction[:80]!r} has no end. Record it again with `refresh`."
        )
    parsed = Parsed(job.result_type.load(ended.value), ended.explanation, ended.value)
    log.adopt(_as_part_of(job, event) for event in events)
    return parsed


def _as_part_of(job: Job, event: Event) -> Event:
    if isinstance(event, RunStarted):
        return replace(event, run=job.id, replayed=True, why="replayed", session=job.session, row=job.row)
    return replace(event, run=job.id) if isinstance(event, AgentEvent) else event
