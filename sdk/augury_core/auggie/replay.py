"""A run's identity, and the run in a recording."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from augury_core.auggie.executor import NAME, AgentSetup
from augury_core.auggie.run import Job, readable, wording
from augury_core.errors import AugmentParseError, ReplayError
from augury_core.events import AgentEvent, Event, Replied, RunEnded, RunStarted
from augury_core.events.codec import masked, restored, unmasked
from augury_core.models.backend import Entry, Prompt, Reply
from augury_core.models.budget import tokens_of
from augury_core.models.choice import fingerprint as model_fingerprint
from augury_core.results.result_type import Parsed
from augury_core.store.fingerprint import fingerprint
from augury_core.store.identity import Identity, digest, steady_schema
from augury_core.store.log import EventLog
from augury_core.store.recordings import RECORDER, RecordedRun
from augury_core.tools.functions import first_release_form

_FIRST_DEFAULTS = {"openai": "openai:gpt-4o-mini", "nous": "nous:Hermes-4-70B"}
"""What a key alone chose in the first release, whose checkpoints have that name in their keys."""


class Setting:
    """All that decides a run's answer, apart from what it is asked. A key or a time-out does not."""

    def __init__(self, job: Job, setup: AgentSetup) -> None:
        from augury_core.models.http.access import server

        given, chosen = setup.settings, setup.choice
        named = setup.client is not None or given.model is not None
        functions = [(t.spec.name, t.spec.description, t.spec.parameters) for t in job.functions.values()]
        rules = setup.rules or [Path(rule).read_text("utf-8-sig", "replace") for rule in given.rules]
        criteria, bytecode = fingerprint(job.criteria)
        code = model_fingerprint(given)
        schemas = steady_schema([job.result_type.answer.schema, functions])
        tools = given.workspace_root is not None, sorted(given.removed_tools), given.cli_args
        how = job.result_type.thinks(job.think), job.samples, job.confidence
        if given.sandbox is not False or given.read_only:
            schemas = [schemas, given.sandbox, given.read_only]
        self._identity = Identity(
            key=digest([job.system, rules, given.params, schemas, criteria, tools, how, *code[:1]]),
            old_key="",
            model=chosen.model if named else None,
            servers={} if code else {chosen.prefix: server(chosen.prefix, given)},
            folder=given.workspace_root or (Path.cwd() if chosen.brings_tools else None),
            bytecode=digest([bytecode, code]) if code else bytecode,
        )
        self._model = chosen.model
        # From here on it is what the first release hashed, which must stay as it is.
        self._old_start = [job.system, *setup.rules]
        self._old: dict[str, Any] = {
            "params": given.params,
            "schema": job.result_type.answer.schema,
            "functions": [first_release_form(tool.spec) for tool in job.functions.values()],
            "criteria": [wording(criterion) for criterion in job.criteria],
        }
        if job.think or job.samples > 1 or job.confidence:  # No program of the first release asked for these.
            self._old["how"] = how
        place = given.api_url, given.cli_args, given.workspace_root, given.removed_tools, given.rules
        row = self._old | {"prompt": [*self._old_start, "any"], "history": []}
        by_key = not (named or os.environ.get("AUGURY_MODEL", "").strip())
        old_model = _FIRST_DEFAULTS.get(chosen.prefix, chosen.model) if by_key else chosen.model
        self._old_for_checkpoint = digest([old_model, place, row], masked=False)

    def identity(self, job: Job, history: Sequence[Entry] = ()) -> Identity:
        asked = [job.instruction, *(image.base64 for image in job.images), *job.examples]
        asked += [] if job.cells is None else [fingerprint(dict(job.cells))[0]]
        said = [
            [entry.text, *((call.name, call.arguments) for call in entry.tool_calls)]
            if isinstance(entry, Reply)
            else entry.text
            for entry in history
        ]
        shown = [image.base64 for entry in history if isinstance(entry, Prompt) for image in entry.images]
        return replace(
            self._identity,
            key=digest([self._identity.key, asked, said, shown, job.repeat]),
            old_key=digest(self._old | {"prompt": [*self._old_start, *asked], "history": said}),
        )

    def checkpoint_keys(self, job: Job) -> tuple[str, str]:
        """A row's key, and the one that the first release gave it. Rows that differ by a secret differ."""
        asked = [job.instruction, job.repeat, *job.examples]
        key = digest([self._identity.local_key(), self._model, *masked(asked)], masked=False)
        return key, digest([self._old_for_checkpoint, *asked], masked=False)


def look_up(job: Job, identity: Identity) -> RecordedRun:
    recorded = RECORDER.begin(identity, job.instruction)
    recorded.one_of_many = job.row is not None
    if recorded.found and recorded.replay and isinstance(ended := recorded.replay[-1], RunEnded):
        try:
            # A type's validators are not in its schema, and may have changed.
            job.result_type.load(restored(ended.value, old=recorded.found.key == identity.old_key))
        except (ValueError, AugmentParseError) as error:
            if RECORDER.mode == "only":
                what = f"The recorded value of {job.instruction[:80]!r} cannot be used"
                raise ReplayError(f"{what}. Record it again with `on`.\n{error}") from None
            recorded.replay = None
    return recorded


def record_value(job: Job, setting: Setting, model: str, data: Any, notes: Mapping[str, Any]) -> None:
    """Put a value from a checkpoint in the recording, unless it is there already."""
    recorded = RECORDER.begin(setting.identity(job), job.instruction, has_answer=True)
    recorded.one_of_many = True
    events = recorded.replay
    if not (events and isinstance(events[-1], RunEnded) and events[-1].value == masked(data)):
        name = job.result_type.name
        started = RunStarted(agent=NAME, instruction=job.instruction, model=model, return_type=name)
        sureness: dict[str, Any] = {name: notes.get(name) for name in ("agreement", "confidence")}
        ended = RunEnded(agent=NAME, value=data, explanation=notes.get("reasoning"), **sureness)
        recorded.replay, events = None, [masked(started), masked(ended)]
    RECORDER.keep(recorded, model, events.copy)


def play(events: Sequence[Event], job: Job, log: EventLog) -> Parsed:
    """Log the recorded events as those of ``job``, and return its value."""
    ended = events[-1]
    if not isinstance(ended, RunEnded):
        what = f"The recording of {job.instruction[:80]!r}"
        raise ReplayError(f"{what} has no end. Record it again with `refresh`.")
    value = job.result_type.load(unmasked(ended.value))
    log.adopt(_as_part_of(job, event) for event in events)
    return Parsed(value, readable(ended.explanation), ended.value, ended.agreement, ended.confidence)


def _as_part_of(job: Job, event: Event) -> Event:
    if isinstance(event, RunStarted):
        return replace(event, run=job.id, replayed=True, why="replayed", session=job.session, row=job.row)
    if isinstance(event, Replied) and not tokens_of(event):  # The first release stored no guess.
        event = replace(event, guessed_tokens=math.ceil(len(job.instruction + event.text) / 4))
    return replace(event, run=job.id) if isinstance(event, AgentEvent) else event
