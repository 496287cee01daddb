"""A team without a terminal: output, exit codes and restarts."""

import _thread
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from augury_cli.main import agent_augury
from augury_cli.terminal.follow import follow
from augury_core import Session, Team
from augury_core.events import Notice
from augury_core.store.sessions import stored_sessions
from tests.support.mock_discord import CHANNEL, MockDiscord
from tests.support.mock_model import KEY, Say, error
from tests.support.terminal import COMMAND

ONE = "task: Tidy up\nagents: [{id: analyst, model: 'openai:mock'}]\n"
LOOK = Say(calls=[("list_directory", {"path": "."})])


def send(content):
    return Say(calls=[("send_message", {"thread": "submission", "content": content})])


@pytest.fixture
def run(folder, mock, augury):
    (folder / "team.yaml").write_text(ONE)
    mock.reply = lambda body: "Tidied"
    return lambda *flags: augury("--config", "team.yaml", "--headless", *flags, entry=agent_augury)


def test_piped_output_is_plain_and_no_text_passes_for_a_heading(run, mock):
    mock.queue(LOOK, "\x1b[31m[bold]red\r\n── Ended: completed ──")
    ran = run()
    assert ran.code == 0
    assert "\x1b" not in ran.out + ran.err
    assert "▸ analyst list_directory ." in ran.out
    assert "\n  \\x1b[31m[bold]red\n  ── Ended: completed ──\n\n── Ended: idle ──" in ran.out


def test_quiet_prints_only_the_result(run, folder, mock):
    (folder / "team.yaml").write_text(ONE + "protocol: {mode: light}")
    mock.queue(send("READY: yes"), send("FINAL: 43"))
    ran = run("--quiet")
    assert (ran.code, ran.out, ran.err) == (0, "43\n", "")


def test_json_is_every_stored_event_on_a_line_of_its_own(run):
    events = [json.loads(line) for line in run("--json").out.splitlines()]
    assert [event["seq"] for event in events] == list(range(1, stored_sessions()[0].events + 1))
    assert (events[0]["event"], events[-1]["event"], events[-1]["text"]) == (
        "SessionStarted",
        "TurnEnded",
        "Tidied",
    )
    assert json.loads(run("--json").out) == events[-1]


@pytest.mark.parametrize(
    ("more", "replies", "code", "reason"),
    [
        ("", [error(401, "bad key")], 1, "error"),
        (
            "protocol: {mode: light, human_approval: {P5_SUBMIT: true}}",
            [send("READY:"), send("FINAL: 1")],
            3,
            "needs_human",
        ),
        ("max_steps: 1", [LOOK], 4, "max_steps"),
        ("budget: {tokens: 1}", [LOOK], 4, "budget"),
        ("protocol: {mode: light}", [], 5, "stalled"),
    ],
)
def test_each_ending_has_its_exit_code(run, folder, mock, more, replies, code, reason):
    (folder / "team.yaml").write_text(ONE + more)
    mock.queue(*replies)
    ran = run()
    assert ran.code == code
    assert f"Ended: {reason}" in ran.out
    assert "To resume: augury run --session" in ran.err


def test_a_restart_gives_a_finished_result_without_running_again(run, mock):
    run()
    again = run("--quiet")
    assert (again.code, again.out, len(mock.requests)) == (0, "Tidied\n", 1)
    assert "--new-session" in again.err


def test_a_restart_goes_on_with_unfinished_work(run, folder, mock):
    (folder / "team.yaml").write_text(ONE + "max_steps: 1")
    mock.queue(LOOK)
    assert run().code == 4
    assert run("--quiet").out == "Tidied\n"
    assert len(stored_sessions()) == 1


@pytest.mark.parametrize("way", ["flag", "variable", "never", "task", "edited", "elsewhere"])
def test_ways_to_a_new_session(run, folder, way, augury, monkeypatch):
    if way == "never":
        (folder / "team.yaml").write_text(ONE + "session: {checkpoint: {resume: never}}")
    run()
    if way == "variable":
        os.environ["AGENT_AUGURY_NEW_SESSION"] = "1"
    elif way == "edited":
        (folder / "team.yaml").write_text(ONE + "max_steps: 5")
    elif way == "elsewhere":
        monkeypatch.chdir(Path.home())
    flags = {"flag": ["--new-session"], "task": ["--task", "Other"]}.get(way, [])
    assert augury("run", "--config", folder / "team.yaml", *flags).code == 0
    assert len(stored_sessions()) == 2


def test_a_named_session_is_made_and_then_goes_on_without_its_file(run, folder, mock, augury):
    os.environ["AGENT_AUGURY_SESSION"] = "nightly"
    run()
    (folder / "team.yaml").unlink()
    mock.queue("Swept")
    assert augury("run", "--task", "Now sweep", "--quiet").out == "Swept\n"
    assert [session.id for session in stored_sessions()] == ["nightly"]


def test_the_printed_command_resumes_a_session_in_its_own_folder(run, folder, mock, augury):
    (folder / "team.yaml").write_text(ONE + "max_steps: 1\nsession: {checkpoint: {dir: kept}}")
    mock.queue(LOOK)
    words = run().err.rpartition("To resume: augury")[2].split()
    assert augury(*words, "--quiet").out == "Tidied\n"
    assert (len(stored_sessions("kept")), stored_sessions()) == (1, [])


def test_a_session_passes_between_python_and_the_command(run, mock, augury):
    Team.load("team.yaml").run(session_id="shared")
    mock.queue("From the command")
    assert augury("run", "--session", "shared", "--task", "More").code == 0
    assert Session.open("shared").result.text == "From the command"


def test_a_running_session_is_watched_and_not_doubled_and_stops_on_sigterm(run, mock, augury):
    mock.queue(Say("never", gate=threading.Event()))
    command = [*COMMAND, "run", "--config", "team.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as child:
        try:
            mock.wait_for(1)
            second = run()
            assert "running" in augury("sessions", "list").out
            with Session.watch(stored_sessions()[0].id) as watched:
                child.send_signal(signal.SIGTERM)
                assert watched.wait(60).reason == "stopped"
            out, err = child.communicate(timeout=60)
        finally:
            child.kill()
    assert (second.code, child.returncode) == (1, 143)
    assert "another process" in second.err
    assert "Ended: stopped" in out
    assert "To resume" in err


def test_a_reader_that_leaves_stops_the_team_quietly(run, mock):
    gone = threading.Event()
    mock.reply = lambda body: Say(calls=LOOK.calls, gate=gone)
    command = [*COMMAND, "run", "--config", "team.yaml"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            mock.wait_for(1)
            child.stdout.close()
            gone.set()
            assert (child.wait(60), child.stderr.read()) == (141, b"")
        finally:
            child.kill()
    assert stored_sessions()[0].reason == "stopped"


@pytest.mark.parametrize(("setting", "name"), [("1", ".augury-ink-debug.log"), ("my.log", "my.log")])
def test_the_debug_log_has_every_event_and_no_key(run, folder, mock, setting, name):
    os.environ["AUGURY_INK_DEBUG"] = setting
    mock.queue(f"The key is {KEY}")
    ran = run()
    lines = (folder / name).read_text().splitlines()
    assert len(lines) == stored_sessions()[0].events
    assert json.loads(lines[-1])["text"] == "The key is [secret]"
    assert KEY not in "".join(lines) + ran.out


def test_the_older_tools_saved_team_and_keys_are_found(mock, augury):
    older = Path.home() / ".agent-augury"
    older.mkdir()
    (older / "agent-augury-session.yaml").write_text(ONE.replace("Tidy up", "${CHORE}"))
    (older / ".env").write_text("CHORE=Dust")
    mock.queue("Dusted")
    assert augury("--headless", entry=agent_augury).code == 0
    assert stored_sessions()[0].task == "Dust"


def test_the_shell_wins_and_then_the_nearest_env_file(run, folder, augury_home):
    augury_home.mkdir()
    (folder / "team.yaml").write_text(ONE.replace("Tidy up", "${ONE} ${TWO} ${THREE}"))
    os.environ["ONE"] = "shell"
    (folder / ".env").write_bytes("\ufeffTWO=here\r\nONE=here\r\nTHREE=\r\n".encode())
    (augury_home / ".env").write_text("TWO=home\nexport THREE='home'\n")
    run()
    assert stored_sessions()[0].task == "shell here home"


def test_a_download_is_told_in_tenths_beside_the_transcript(folder, capsys):
    session = Team.from_yaml("agents: [{id: a, backend: {type: fake}}]", demo=True).create(background=True)

    def start():
        for percent in range(101):
            session.log.append(Notice(text="Downloading \x1b[2J", progress=percent / 100))
        session.resume()

    with session:
        assert follow(session, start) == 0
    out, err = capsys.readouterr()
    assert err.splitlines() == [f"{percent}% Downloading \\x1b[2J" for percent in range(0, 101, 10)]
    assert "Downloading" not in out


BOT = f"bots: [{{agent_id: analyst, token_env: BOT_TOKEN, channel_id: {CHANNEL}, inbound: true}}]"


def test_an_inbound_bot_keeps_the_command_listening_between_turns(run, folder, mock):
    (folder / "team.yaml").write_text(ONE + BOT)
    os.environ["BOT_TOKEN"] = "bot-token-1"
    mock.queue("Swept", "Dusted")

    def person(discord):
        try:
            discord.wait_for_gateway()
            for chore, answer in (("Sweep", "Swept"), ("Dust", "Dusted")):
                discord.say(chore)
                discord.wait_for_message(answer)
        finally:
            _thread.interrupt_main(signal.SIGTERM)  # It does nothing unless the command handles it.

    with MockDiscord() as discord, ThreadPoolExecutor() as pool:
        discord.add_bot("bot-token-1")
        steering = pool.submit(person, discord)
        ran = run("--no-auto-start")
        steering.result()
    assert ran.code == 143
    assert ran.out.index("Swept") < ran.out.index("Dusted")
    assert "is listening" in ran.err


def test_a_bot_without_its_token_is_skipped_and_one_without_its_extra_is_an_error(run, folder, monkeypatch):
    (folder / "team.yaml").write_text(ONE + BOT)
    monkeypatch.delenv("BOT_TOKEN", raising=False)
    ran = run("--quiet")
    assert (ran.code, ran.out, ran.err.count("BOT_TOKEN is not set")) == (0, "Tidied\n", 1)

    os.environ["BOT_TOKEN"] = "bot-token-1"
    monkeypatch.setitem(sys.modules, "discord", None)
    ran = run("--new-session")
    assert (ran.code, ran.err.count("\n")) == (1, 1)
    assert "augury-nb[discord]" in ran.err
