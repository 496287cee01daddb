import queue
import shutil
import sqlite3
import stat
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

import pytest

from augury_core import NotFoundError, Session, SessionLockedError, StoreError, ValidationError
from augury_core.events import Notice, ToolStarted, TurnEnded
from augury_core.store import sessions
from tests.support.mock_model import MockModel, Say
from tests.support.teams import Desk, call, gated, light_scripts, on_mock, say, scripted, told

ROOT = Path(__file__).parents[3]


def finished(**keys):
    session = scripted(light_scripts(), stored=True, protocol={"mode": "light"}, **keys).start("Guess")
    session.wait()
    return session


def file_of(session, home):
    return home / "sessions" / session.id / "events.db"


def sql(path, statement):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(statement).fetchone()


def test_a_session_is_a_private_wal_file_that_opens_as_it_was(augury_home):
    session = finished()
    path = file_of(session, augury_home)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (augury_home, path.parent, path)] == [0o700, 0o700, 0o600]
    assert (sql(path, "PRAGMA user_version"), sql(path, "PRAGMA journal_mode")) == ((2,), ("wal",))
    again = Session.open(session.id)
    assert (again.result, again.snapshot()) == (session.result, session.snapshot())
    assert again.transcript().equals(session.transcript())


def test_a_session_whose_agent_was_named_by_a_variable_is_not_taken_for_damaged(augury_home, monkeypatch):
    monkeypatch.setenv("WHO", "scout")
    session = scripted({"${WHO}": ["Found it."]}, stored=True).start()
    session.wait()
    monkeypatch.delenv("WHO")
    with pytest.raises(ValidationError, match="agent 'scout', whose id came from a variable"):
        Session.watch(session.id)
    monkeypatch.setenv("WHO", "scout")
    assert Session.open(session.id).result.value == "Found it."


def test_any_text_survives_the_store():
    session = scripted({"a": ["ok", "ok"]}, stored=True).start()
    session.wait()
    session.send("nul \0, lone \ud83d, 수 🙂")
    session.wait()
    assert Session.open(session.id).messages()[0].content == "nul \0, lone \ud83d, 수 🙂"


def test_demo_mode_stores_nothing_unless_asked(augury_home):
    scripted({"a": ["hi"]}).run()
    assert not augury_home.exists()


def test_a_second_writer_is_refused_and_may_still_read():
    desk, ended = Desk(), threading.Event()
    session = gated(stored=True).start(on_request=desk)
    request = desk.next()
    with pytest.raises(SessionLockedError, match=r"Session\.watch"):
        Session.open(session.id)
    with pytest.raises(SessionLockedError):
        sessions.remove_session(session.id)
    with Session.watch(session.id) as watcher:
        assert (watcher.snapshot().running, len(watcher.pending)) == (True, 1)
        with pytest.raises(SessionLockedError):
            watcher.pending[0].approve()
        watcher.subscribe(lambda event: isinstance(event, TurnEnded) and ended.set())
        request.approve()
        assert watcher.wait().value == "42"
        assert ended.wait(30)


def test_a_watcher_is_told_when_the_writer_dies():
    code = "from tests.support.teams import gated; gated(stored=True).run(session_id='s', on_request=print)"
    notices = queue.Queue()
    with subprocess.Popen([sys.executable, "-uc", code], cwd=ROOT, stdout=subprocess.PIPE) as writer:
        try:
            writer.stdout.readline()
            watcher = Session.watch("s")
            watcher.subscribe(lambda event: isinstance(event, Notice) and notices.put(event.text))
            assert watcher.snapshot().running
        finally:
            writer.kill()
    with watcher:
        assert "ended in mid-turn" in notices.get(timeout=30)
        assert (watcher.snapshot().running, watcher.wait().reason) == (False, "stopped")


def test_start_is_always_new_and_never_takes_over_an_id():
    first, second = (finished(session={"id": "nightly"}) for _ in range(2))
    assert (first.id, second.id.startswith("nightly-")) == ("nightly", True)
    with pytest.raises(ValidationError, match="is taken"):
        gated(stored=True).start(session_id="nightly")


@pytest.mark.parametrize("session_id", ["../x", "a/b", "", ".", "quarantine", "a\n", "C:\\x"])
def test_an_id_cannot_lead_out_of_the_store(session_id):
    with pytest.raises(ValidationError, match="cannot be a session id"):
        Session.open(session_id)


def test_a_folder_without_an_event_log_is_never_touched(tmp_path):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "meta.json").write_text("{}")
    session = finished(session={"id": "old", "checkpoint": {"dir": str(tmp_path)}})
    assert [(each.id, each.task, each.reason) for each in sessions.stored_sessions(tmp_path)] == [
        (session.id, "Guess", "completed")
    ]
    with pytest.raises(NotFoundError):
        sessions.remove_session("old", tmp_path)
    sessions.remove_session(session.id, tmp_path)
    assert [path.name for path in tmp_path.rglob("*")] == ["old", "meta.json"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(b""),
        lambda path: sql(path, "DELETE FROM events WHERE seq = 7"),
        lambda path: sql(path, "DELETE FROM events"),
        lambda path: sql(path, "DROP TABLE events"),
        lambda path: sql(path, "UPDATE events SET data = '{\"event\": 1' WHERE seq = 7"),
        lambda path: sql(
            path, "UPDATE events SET data = replace(data, 'submission', 'x') WHERE kind = 'MessageSent'"
        ),
    ],
)
def test_a_damaged_store_moves_to_quarantine_whole(augury_home, damage):
    session = finished()
    path = file_of(session, augury_home)
    damage(path)
    content = path.read_bytes()
    assert [each.id for each in sessions.stored_sessions()] == [session.id]
    with pytest.raises(StoreError, match=r"damaged.*quarantine"):
        Session.open(session.id)
    (place,) = sessions.quarantined()
    assert (place / "events.db").read_bytes() == content
    assert sessions.stored_sessions() == []


def test_a_newer_format_is_refused_untouched(augury_home):
    path = file_of(session := finished(), augury_home)
    sql(path, "PRAGMA user_version = 3")
    content = path.read_bytes()
    with pytest.raises(StoreError, match=r"format 3.*Upgrade"):
        Session.open(session.id)
    assert path.read_bytes() == content


def test_a_full_disk_ends_the_turn_clearly_and_resume_loses_nothing():
    ran = []

    def fill_disk() -> str:
        """SQLite's own cap gives the same error as a full disk."""
        with session.log.lock:
            session.log.storage._writer.execute("PRAGMA max_page_count = 1")
        return "filled"

    def work() -> str:
        ran.append(1)
        return "worked"

    big = {"tool_calls": say("human", "x" * 50_000)["tool_calls"] + call("work")["tool_calls"]}
    session = scripted({"a": [call("fill_disk"), big, "Done."]}, stored=True).create(
        functions=[fill_disk, work]
    )
    session.resume()
    result = session.wait()
    assert (result.reason, "disk is full" in result.detail, ran) == ("error", True, [])
    with pytest.raises(StoreError, match="disk is full"):
        session.send("hello?")
    session.log.storage._writer.execute("PRAGMA max_page_count = 100000")
    session.resume()
    assert session.wait().text == "Done."
    assert [len(message.content) for message in Session.open(session.id).messages()] == [50_000]


def test_a_fork_goes_its_own_way_and_leaves_the_original_as_it_was(augury_home):
    with MockModel(
        Say(calls=[("send_message", {"thread": "human", "content": "first"})]), "Old end."
    ) as mock:
        session = on_mock(mock, "a").start()
        session.wait()
        before = file_of(session, augury_home).read_bytes()
        fork = session.fork(at=session.transcript().seq[0])
        mock.queue("New end.")
        fork.send("Try again")
        assert fork.wait().text == "New end."
    history = str(mock.requests[-1].body["messages"])
    assert "Sent." in history and "Old end." not in history
    assert file_of(session, augury_home).read_bytes() == before
    assert Session.open(fork.id).result.text == "New end."
    with pytest.raises(ValidationError, match="no event 999"):
        session.fork(at=999)


def test_a_fork_from_any_event_ends_with_a_reason():
    session = gated().start("Guess", on_request=lambda request: request.approve())
    session.wait()
    for event in session.log.read():
        with session.fork(at=event.seq) as fork:
            fork.resume()
            # A call that had begun is not run again, and a script cannot make up for the lost move.
            expected = ("stalled", "completed") if isinstance(event, ToolStarted) else ("completed",)
            assert fork.wait(30).reason in expected, event


def test_a_key_reaches_no_event(augury_home, monkeypatch, tmp_path):
    monkeypatch.setenv("PLANTED_API_KEY", "sk-planted-0123456789")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "settings").write_text("key = sk-planted-0123456789")
    session = scripted(
        {"a": [call("read_file", path="settings")]}, stored=True, task="Use ${PLANTED_API_KEY}"
    ).start()
    session.wait()
    assert "key = [secret]" in session.tool_calls().result[0]
    assert b"sk-planted" not in file_of(session, augury_home).read_bytes()


def test_a_session_of_format_1_opens_whole_and_goes_on(augury_home):
    shutil.copytree(Path(__file__).parent / "format-1", augury_home / "sessions" / "format-1")
    session = Session.open("format-1", return_type=int)
    assert list(session.transcript().signal.fillna("")) == ["", "", "READY", "READY", "FINAL", "APPROVE"]
    assert "[human] human: 2025" in "".join(told(session, "a"))
    assert (session.result.reason, list(session.tool_calls().status)[:2]) == (
        "stopped",
        ["completed", "refused"],
    )
    assert sql(file_of(session, augury_home), "PRAGMA user_version") == (1,)
    session.pending[0].approve()
    assert session.wait().value == 42
    assert sql(file_of(session, augury_home), "PRAGMA user_version") == (2,)


def test_a_session_of_format_2_opens_whole(augury_home):
    shutil.copytree(Path(__file__).parent / "format-2", augury_home / "sessions" / "format-2")
    session = Session.open("format-2", return_type=int)
    assert (session.result.value, session.result.agreement) == (42, 2 / 3)
    assert "Tallied" in set(session.events().event)


def test_a_store_on_nfs_has_no_wal_and_a_slow_reader_holds_no_one_up(tmp_path, monkeypatch):
    def journal(session):
        with closing(sqlite3.connect(file_of(session, home))) as connection:
            return connection.execute("PRAGMA journal_mode").fetchone()[0]

    home, mounts = tmp_path / "my home", tmp_path / "mounts"
    monkeypatch.setenv("AUGURY_HOME", str(home))
    monkeypatch.setattr("augury_core.runtime.files.MOUNTS", mounts)
    mounts.write_text(f"/dev/a / ext4 rw 0 0\nserver:/my {tmp_path}/my nfs4 rw 0 0\n")
    earlier = finished()
    assert journal(earlier) == "wal"

    mounts.write_text(f"auto {tmp_path}/my\\040home autofs rw 0 0\ns:/h {tmp_path}/my\\040home nfs4 rw 0 0\n")
    assert journal(finished()) == "delete"
    database = sessions.find(earlier.id)
    database.claim()
    reader, last = database.read(), earlier.log.seq
    next(reader)
    database.write([Notice(seq=last + n, text="More") for n in range(1, 2001)])
    database.release()
    assert journal(earlier) == "delete"
    assert len(sessions.read_events(earlier.id)) == last + 2000
