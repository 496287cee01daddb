"""The smaller subcommands, and what every subcommand does with a mistake."""

import csv
import json
import os
import subprocess
import sys
from contextlib import suppress
from datetime import date
from typing import Literal
from urllib.parse import parse_qs

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from augury_core import Team, ValidationError, __version__
from augury_core.results.type_expression import resolve_type
from augury_core.store.sessions import stored_sessions
from tests.support.mock_model import KEY, Raw, last_text

FILES = {
    "keyless.yaml": "task: x\nagents: [{id: a, backend: {type: openai, model: m, api_key_env: NO_SUCH_KEY}}]",
    "idle.yaml": "agents: [{id: a, model: 'openai:mock'}]",
    "typo.yaml": "agents: [{id: a, modle: x}]",
    "fake.yaml": "agents: [{id: a, backend: {type: fake}}]",
}


@pytest.mark.parametrize(
    ("line", "code", "says"),
    [
        ("run --config gone.yaml", 1, "no team file gone.yaml"),
        ("run --config typo.yaml", 1, "typo.yaml, line 1"),
        ("run --config keyless.yaml", 1, "NO_SUCH_KEY is not set"),
        ("run --config fake.yaml", 1, "--demo"),
        ("run --config idle.yaml", 1, "--task"),
        ("run --config idle.yaml --no-auto-start", 1, "inbound bot"),
        ("run --config idle.yaml --session ../x", 1, "cannot be a session id"),
        ("run", 1, "no saved team"),
        ("run --head", 2, "did you mean --headless?"),
        ("run --ink-hello", 2, "Unknown flag --ink-hello"),
        ("run team.yaml", 2, "goes after --config"),
        ("run --config", 2, "expected one argument"),
        ("run --session a --new-session", 2, "cannot go together"),
        ("run --config a --output b", 2, "cannot go with --config"),
        ("run --plan=", 2, "empty"),
        ("rnu", 2, "invalid choice"),
        ("sessions show ../x", 1, "cannot be a session id"),
        ("sessions rm ../x --yes", 1, "cannot be a session id"),
        ("sessions rm gone", 1, "no session 'gone'"),
        ("ask", 1, "no prompt"),
        ("ask -t open('x') hello", 1, "is not a type"),
        ("ask -m opnai:x hello", 1, "Did you mean 'openai:x'"),
        ("models nowhere:x", 1, "names no provider"),
        ("login nous", 1, "NOUS_CLIENT_ID"),
        ("to-code gone.txt", 1, "gone.txt"),
        ("to-code a.txt --forse", 2, "--forse"),
    ],
)
def test_a_mistake_is_one_line_and_stores_nothing(folder, mock, augury, line, code, says):
    for name, text in FILES.items():
        (folder / name).write_text(text)
    ran = augury(*line.split())
    assert (ran.code, ran.out) == (code, "")
    (message,) = ran.err.splitlines()
    assert message.startswith("error: ")
    assert says in message
    assert not stored_sessions()


def test_a_missing_extra_says_how_to_install_it(augury, monkeypatch):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    ran = augury("lab")
    assert (ran.code, ran.err.count("\n")) == (1, 1)
    assert "augury-nb[lab]" in ran.err


def test_help_on_lab_copies_and_starts_nothing(folder, augury, monkeypatch):
    monkeypatch.setenv("AUGURY_LAB_DIR", str(folder / "copies"))
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    ran = augury("lab", "--help")
    assert ran.code == 0
    assert "AUGURY_LAB_DIR" in ran.out
    assert not (folder / "copies").exists()


def test_a_broken_environment_is_named(folder, augury):
    (folder / ".env").write_text("A=1", encoding="utf-16")
    assert ".env is not UTF-8" in augury("sessions").err
    (folder / ".env").write_text("AUGURY_MAX_AGENTS=many")
    assert "error: AUGURY_MAX_AGENTS must be a whole number" in augury("sessions").err


def test_what_is_skipped_in_an_env_file_is_named_by_its_lines_and_not_quoted(folder, augury):
    (folder / ".env").write_text('ONE=1\n\nTWO: hidden\nTHREE="open\nFOUR="4"\nFIVE=5\n')
    ran = augury("sessions", "list", "--json")
    assert [line.partition(": skipped")[0] for line in ran.err.splitlines()] == [
        f"warning: {folder / '.env'}, line 3",
        f"warning: {folder / '.env'}, lines 4 to 5",
    ]
    assert (ran.code, os.environ["ONE"], os.environ["FIVE"], "hidden" in ran.err) == (0, "1", "5", False)


def test_a_reference_in_an_env_file_takes_the_value_that_won(folder, augury):
    os.environ["TEAM_HOST"] = "shell"
    (folder / ".env").write_text("TEAM_HOST=file\nTEAM_PATH=v1\nTEAM_PLACE=${TEAM_HOST}/${TEAM_PATH}\n")
    augury("sessions")
    assert os.environ["TEAM_PLACE"] == "shell/v1"


def test_a_value_that_no_environment_can_hold_names_its_variable(folder, augury):
    (folder / ".env").write_text("TEAM_NOTE=a\0b\n")
    assert ".env: TEAM_NOTE holds a character" in augury("sessions").err


def test_a_debug_log_that_cannot_be_written_names_its_variable(folder, augury):
    (folder / "fake.yaml").write_text(FILES["fake.yaml"])
    os.environ["AUGURY_INK_DEBUG"] = "gone/log"
    ran = augury("run", "--config", "fake.yaml", "--demo")
    assert (ran.code, "error: AUGURY_INK_DEBUG" in ran.err) == (1, True)


def test_help_imports_no_heavy_library(augury):
    assert augury("--version").out == f"augury {__version__}\n"
    assert "doctor" in augury().out
    probe = "import sys, augury_cli.main; print({'pydantic', 'rich', 'pandas', 'aiohttp'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"


@pytest.mark.parametrize(
    ("flags", "reply", "printed"),
    [
        (["-t", "int"], '{"result": 42}', "42"),
        (["-t", "list[str]"], '{"result": ["é", "b"]}', '["é", "b"]'),
        (["-t", "list[str]"], '{"result": ["\\u009b"]}', '["\\u009b"]'),
        (["-t", "date"], '{"result": "1969-07-20"}', "1969-07-20"),
        (["-t", "int | None"], '{"result": null}', "null"),
        ([], "Plain \x1b[2J words", "Plain \\x1b[2J words"),
    ],
)
def test_ask_prints_the_value(mock, augury, flags, reply, printed):
    mock.queue(reply)
    ran = augury("ask", "-m", "openai:mock", *flags, "What", "is", "it?")
    assert (ran.code, ran.out, ran.err) == (0, printed + "\n", "")
    assert "What is it?" in last_text(mock.requests[0].body)


def test_ask_reads_standard_input_and_names_the_model_that_it_chose(mock, augury):
    os.environ["AUGURY_MODEL"] = "openai:mock"
    mock.queue("one", "two")
    assert "openai:mock (AUGURY_MODEL names it)" in augury("ask", stdin="\ufeffcafé".encode()).err
    augury("ask", "Shorten:", "-", stdin=b"a long text")
    first, second = (last_text(request.body) for request in mock.requests)
    assert first.startswith("café")
    assert second.split()[:4] == ["Shorten:", "a", "long", "text"]
    assert "not UTF-8" in augury("ask", stdin=b"\xff").err


@pytest.mark.parametrize(
    ("text", "annotation"),
    [
        (" dict[str, list[date]] ", dict[str, list[date]]),
        ("tuple[int, ...]", tuple[int, ...]),
        ("Optional[float]", float | None),
        ("Literal['a b', no, -1]", Literal["a b", "no", -1]),
    ],
)
def test_a_type_is_read(text, annotation):
    assert resolve_type(text) == annotation


@pytest.mark.parametrize("text", ["print('x')", "int.mro", "int[str]", "list[int, str]", "None", "(" * 9000])
def test_what_is_no_type_is_refused(text):
    with pytest.raises(ValidationError, match="is not a type"):
        resolve_type(text)


@pytest.mark.filterwarnings("ignore:invalid decimal literal")
@settings(derandomize=True, deadline=None, max_examples=200)
@given(
    st.lists(st.sampled_from([*"[],|()'-1\0", "int", "list", "dict", "Literal", "Optional", "None", "..."]))
)
def test_any_text_is_a_type_or_a_named_error(pieces):
    with suppress(ValidationError):
        assert resolve_type("".join(pieces)) is not None


def test_models_lists_a_providers_models(mock, augury):
    ran = augury("models", "openai")
    assert [line.split()[0] for line in ran.out.splitlines()] == ["MODEL", "openai:mock"]


def test_login_shows_the_code_and_stores_the_token(mock, augury, augury_home):
    os.environ["NOUS_PORTAL_URL"] = mock.origin
    grant = {
        "device_code": "d",
        "user_code": "WXYZ",
        "verification_uri": "https://example.com/d",
        "interval": 0,
    }
    mock.routes["/api/oauth/device/code"] = lambda request: Raw(grant)
    mock.routes["/api/oauth/token"] = lambda request: Raw({"access_token": "token-12345"})
    ran = augury("login", "nous", "--client-id", "mine")
    assert ran.code == 0
    assert "WXYZ" in ran.out
    assert "token-12345" not in ran.out
    assert parse_qs(mock.others[0].body)["client_id"] == ["mine"]
    assert "token-12345" in (augury_home / "nous-token.json").read_text()


def test_to_code_writes_a_program(folder, mock, augury):
    program = "from augury_core import Auggie\n\nprint(Auggie().run('Count', return_type=int))\n"
    mock.queue(json.dumps({"result": program}))
    (folder / "chore.txt").write_text("Count")
    assert augury("to-code", "chore.txt", "-m", "openai:mock", "-o", "out.py").code == 0
    assert "return_type=int" in (folder / "out.py").read_text()


def test_doctor_names_the_model_and_the_keys_and_asks_a_real_kernel(folder, mock, augury):
    os.environ["AUGURY_MODEL"] = "nous:hermes"
    (folder / "claude-code-acp").touch(mode=0o700)
    os.environ["PATH"] += os.pathsep + str(folder)
    ran = augury("doctor")
    assert ran.code == 1
    for says in (
        "ok  Claude Code",
        "nous:hermes (AUGURY_MODEL",
        "!!  Nous needs a key",
        "OPENAI_API_KEY is set",
        "Clicks arrive",
    ):
        assert says in ran.out
    assert KEY not in ran.out
    assert not mock.requests


@pytest.fixture
def stored(folder):
    note = {"name": "send_message", "arguments": {"thread": "human", "content": "Found \x1b[2J it"}}
    team = {
        "agents": [{"id": "scout", "backend": {"type": "fake", "script": [{"tool_calls": [note]}]}}],
        "session": {"checkpoint": {"enabled": True}},
    }
    Team.from_dict(team, demo=True).run("Look\naround", session_id="one")


def test_sessions_are_listed_and_shown(stored, augury):
    assert augury("sessions", "list").out.splitlines()[1].split()[3:4] == ["idle"]
    assert augury("sessions").out.endswith("Look around\n")
    assert [row["id"] for row in json.loads(augury("sessions", "list", "--json").out)] == ["one"]
    assert augury("sessions", "--dir", "elsewhere", "list", "--json").out == "[]\n"
    shown = augury("sessions", "show", "one").out
    assert "scout  (scripted)  #human" in shown
    assert r"Found \x1b[2J it" in shown
    assert json.loads(augury("sessions", "show", "one", "--json").out.splitlines()[-1])["reason"] == "idle"


def test_a_stored_transcript_names_what_was_rejected_and_who_is_scripted(augury, tmp_path):
    script = [
        {"tool_calls": [{"name": "send_message", "arguments": {"thread": "submission", "content": content}}]}
        for content in ("READY: yes", "FINAL: 42", "FINAL: 43")
    ]
    os.environ["WHO"] = "scout"
    team = {
        "agents": [{"id": "${WHO}", "backend": {"type": "Fake", "script": script}}],
        "protocol": {"mode": "light", "human_approval": {"P5_SUBMIT": True}},
        "session": {"checkpoint": {"enabled": True}},
    }
    titles = []

    def decide(request):
        titles.append(request.title)
        request.approve() if request.detail == "43" else request.deny("Off by one")

    Team.from_dict(team, demo=True).run("Count", session_id="one", on_request=decide)
    shown = augury("sessions", "show", "one").out
    assert f"Rejected: {titles[0]} (Off by one)" in shown
    assert f"Approved: {titles[1]}" in shown
    assert "scout  (scripted)" in shown
    augury("sessions", "export", "one", tmp_path / "one.html")
    assert "<mark>rejected</mark>" in (tmp_path / "one.html").read_text(encoding="utf-8")


def test_a_session_is_exported_and_replaces_no_file_unasked(stored, folder, augury):
    for name in ("a.csv", "a.jsonl", "a.html"):
        assert augury("sessions", "export", "one", name).code == 0
        assert "Found" in (folder / name).read_text(encoding="utf-8")
    with (folder / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        assert [row["author"] for row in csv.DictReader(file)] == ["scout"]
    (folder / "a.csv").write_text("mine")
    assert augury("sessions", "export", "one", "a.csv").code == 1
    assert (folder / "a.csv").read_text() == "mine"
    assert augury("sessions", "export", "one", "a.docx").code == 1


def test_a_session_is_removed_only_on_a_yes(stored, augury):
    assert [augury("sessions", "rm", "one", stdin=answer).code for answer in (b"", b"\n", b"n\n")] == [
        1,
        1,
        1,
    ]
    assert stored_sessions()
    assert augury("sessions", "rm", "one", stdin=b"y\n").code == 0
    assert not stored_sessions()


def test_a_damaged_session_is_listed_in_quarantine(stored, augury, augury_home):
    assert augury("sessions", "quarantine", "list", "--json").out == "[]\n"
    for path in (augury_home / "sessions" / "one").glob("events.db*"):
        path.write_bytes(b"not a database" * 100)
    assert "nothing was deleted" in augury("sessions", "show", "one").err
    assert "quarantine/one." in augury("sessions", "quarantine", "list").out


def test_a_prompt_saved_on_windows_reaches_the_model_as_any_other(mock, augury):
    mock.queue("ok")
    augury("ask", "-m", "openai:mock", stdin=b"\xef\xbb\xbfOne\r\ntwo\r\n")
    assert last_text(mock.requests[0].body) == "One\ntwo"


def test_piped_answers_that_are_not_text_are_a_named_error(augury):
    assert "error: Standard input is not UTF-8" in augury("run", "--reconfigure", stdin=b"\xff\n").err


def test_a_piped_yes_from_windows_is_a_yes(stored, augury):
    assert augury("sessions", "rm", "one", stdin=b"\xef\xbb\xbfy\r\n").code == 0
    assert not stored_sessions()
