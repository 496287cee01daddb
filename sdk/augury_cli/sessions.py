"""``augury sessions``: the store, from the command line."""

import json
import time
from argparse import Namespace
from dataclasses import asdict
from pathlib import Path

from augury_cli.console import OUT, confirm, note, say, table
from augury_cli.terminal.transcript import Transcript
from augury_core.errors import ValidationError
from augury_core.events.codec import to_json
from augury_core.runtime.text import one_line
from augury_core.store import sessions as store


def sessions(arguments: Namespace) -> int:
    actions = {"list": _list, "show": _show, "export": _export, "rm": _remove, "quarantine": _quarantine}
    actions[arguments.action](arguments)
    return 0


def _list(arguments: Namespace) -> None:
    stored = store.stored_sessions(arguments.dir)
    if arguments.json:
        print(json.dumps([asdict(session) for session in stored], indent=2))
    elif stored:
        rows = [(one.id, _when(one.updated), one.state, one.events, one_line(one.task, 60)) for one in stored]
        table(("ID", "UPDATED", "STATE", "EVENTS", "TASK"), rows)
    else:
        note("There are no stored sessions.")


def _when(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds))


def _show(arguments: Namespace) -> None:
    events = store.read_events(arguments.id, arguments.dir)
    if arguments.json:
        print(*map(to_json, events), sep="\n")
        return
    transcript = Transcript(cards=True)
    lines = list(transcript.lines(events))
    if start := transcript.fold.session:
        say(f"Session {start.id}, started {_when(start.time)}", "bold")
        if start.source:
            say(f"Team file: {start.source}", "dim")
    for line in lines:
        OUT.print(line)


def _export(arguments: Namespace) -> None:
    from augury_core.transcript.export import export

    events, path = store.read_events(arguments.id, arguments.dir), Path(arguments.file).expanduser()
    if path.exists():
        _make_sure(f"Replace {path}?", arguments)
    export(events, path)
    note(f"Wrote {path}.")


def _remove(arguments: Namespace) -> None:
    store.find(arguments.id, arguments.dir)
    _make_sure(f"Delete session {arguments.id} for good?", arguments)
    store.remove_session(arguments.id, arguments.dir)
    say(f"Removed {arguments.id}.")


def _make_sure(question: str, arguments: Namespace) -> None:
    try:
        if arguments.yes or confirm(question, default=False):
            return
    except ValidationError:
        pass
    raise ValidationError("Nothing was changed. Answer y, or add --yes.")


def _quarantine(arguments: Namespace) -> None:
    folders = store.quarantined(arguments.dir)
    if arguments.json:
        print(json.dumps([{"name": folder.name, "path": str(folder)} for folder in folders], indent=2))
        return
    for folder in folders:
        say(str(folder))
    if not folders:
        note("No session is in quarantine.")
