"""The commands that show or change what this kernel holds: its model, sessions, runs and recordings."""

import re
from dataclasses import replace
from pathlib import Path

from augury_core import Auggie
from augury_core.approval import typed_answers
from augury_core.errors import ValidationError, printable
from augury_core.runtime.text import count
from augury_core.store.recordings import MODES, RECORDER
from augury_core.transcript import tables
from augury_nb.magics.command import MagicCall

DEFAULT = "default"
REPLAY_MODES = (*MODES, "save")


def model(call: MagicCall) -> None:
    named: str | None = call.operand
    if named == DEFAULT:
        named = call.agents.model = None
    choice = call.agents.agent(named, call.variables).choice  # Refuses a bad name before it is kept.
    call.agents.model = named or call.agents.model
    print(printable(str(choice)))


def models(call: MagicCall) -> object:
    import pandas as pd

    rows = [(found.id, found.name, found.description) for found in Auggie.get_available_models()]
    return pd.DataFrame(rows, columns=["id", "name", "description"])


def sessions(call: MagicCall) -> object:
    import pandas as pd

    from augury_core.store.sessions import stored_sessions

    rows = [(s.id, s.task, s.state, int(s.updated), s.events) for s in stored_sessions()]
    frame = pd.DataFrame(rows, columns=["id", "task", "state", "updated", "events"])
    return frame.assign(updated=pd.to_datetime(frame["updated"].astype("int64"), unit="s", utc=True))


def reset(call: MagicCall) -> None:
    names = call.agents.reset(call.operand)
    print(printable(f"Forgot {', '.join(names)}.") if names else "There is no conversation to forget.")


def _agents(call: MagicCall) -> list[Auggie]:
    named = [value for value in call.variables.values() if isinstance(value, Auggie)]
    return list(dict.fromkeys([*call.agents.used, *named]))


def revoke(call: MagicCall) -> None:
    standing = [yes for agent in _agents(call) for yes in agent.standing_approvals]
    print(printable(typed_answers.revoke(call.operand, standing)))


def transcript(call: MagicCall) -> object:
    events = [event for agent in _agents(call) for event in agent.log.read()]
    events.sort(key=lambda event: event.time)
    return tables.transcript(replace(event, seq=seq) for seq, event in enumerate(events, 1))


def replay(call: MagicCall) -> None:
    mode = call.arguments.operand
    file = call.filled(re.split(r"(?:^|\s)#", call.body)[0].strip().strip("\"'"))
    if mode and mode not in REPLAY_MODES:
        raise ValidationError(f"Write %augury replay {'|'.join(REPLAY_MODES)} [FILE], and not {mode[:60]!r}.")
    if mode == "save":
        saved = count(RECORDER.save(file), "recording")
        print(printable(f"Saved {saved} to {Path(file or RECORDER.path).name}."))
        return
    if mode:
        RECORDER.use(mode, file)
    state = _replay_state(RECORDER.mode)
    if not mode and RECORDER.mode != "off":
        state += f" The mode is {RECORDER.mode}."
    elif mode and state != _replay_state(mode):
        state += f" AUGURY_REPLAY={RECORDER.mode} overrides {mode}."
    print(printable(state))


def _replay_state(mode: str) -> str:
    """It has no folder, and is the same for ``on`` and ``only``, so that CI sees what the author saw."""
    if mode == "off":
        return "Replay is off."
    if mode == "refresh":
        return f"Each run is asked again, and recorded in {RECORDER.path.name}."
    return f"Runs that are recorded in {RECORDER.path.name} are replayed."
