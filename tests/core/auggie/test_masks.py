"""A mask never reaches a file, a value or a function, and never carries its secret somewhere new."""

import json
import os
import re
import subprocess
import sys
from typing import Literal

import pandas as pd
import pytest

from augury_core import Auggie, Session, secrets
from augury_core.auggie.to_code import to_code
from augury_core.errors import AugmentParseError
from augury_core.results.result_type import read_masked, result_type
from augury_core.store.identity import digest
from tests.support.mock_model import Say, last_text
from tests.support.teams import call, on_mock, scripted

PASSWORD, TOKEN, AWKWARD = "tiger-lily-4471", "tok-9920-abcdef", "a\"b\\n'<c> 4471"
PEM = "-----BEGIN-----\nc2VjcmV0LWxpbmU\n-----END-----"
SETTINGS = f"port = 1\npassword = {PASSWORD}\ntoken = {TOKEN}\n"
UNKNOWN = "[secret][0123456789]"
tagged = secrets.mask_reversibly


@pytest.fixture(autouse=True)
def planted(monkeypatch, tmp_path):
    for number, secret in enumerate([PASSWORD, TOKEN, AWKWARD, PEM]):
        monkeypatch.setenv(f"DB_PASSWORD_{number}", secret)
    secrets.remember_environment()
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "settings").write_text(SETTINGS)
    return tmp_path / "settings"


@pytest.fixture
def use(mock, tmp_path):
    """Has the mock call a tool, and returns that call's row."""

    def use(name, *, prompt="Go.", functions=(), **arguments):
        mock.queue(Say(calls=[(name, arguments)]), "Done.")
        with Auggie(**mock.options(), workspace_root=tmp_path, approval="off") as agent:
            agent.run(prompt, functions=functions)
        assert PASSWORD not in f"{[request.body for request in mock.requests]} {list(agent.log.read())}"
        return agent.tool_calls().iloc[0]

    return use


def test_a_mask_is_the_same_in_another_process_and_differs_for_another_user(tmp_path):
    def elsewhere(**environment):
        code = "from augury_core import secrets as s; print(s.mask_reversibly(s.remember(input())))"
        command, environment = [sys.executable, "-c", code], os.environ | environment
        return subprocess.check_output(command, input=PASSWORD, env=environment, text=True).strip()

    assert secrets.unmask(elsewhere()) == PASSWORD
    with pytest.raises(ValueError, match="not known here"):
        secrets.unmask(elsewhere(AUGURY_HOME=str(tmp_path / "other")))


@pytest.mark.parametrize("secret", [PASSWORD, AWKWARD, PEM])
@pytest.mark.parametrize("spell", [str, tagged], ids=["in the clear", "as a mask"])
def test_a_value_and_its_explanation_hold_the_secret(agent, mock, secret, spell):
    mock.queue(json.dumps({"result": [f"use {spell(secret)} here"], "explanation": spell(secret)}))
    assert agent.run("Go.", list[str]) == [f"use {secret} here"]
    assert agent.last_model_answer == secret


def test_a_type_judges_the_secret_and_not_its_mask(agent, mock):
    mock.queue(PASSWORD)
    assert agent.run("Go.", Literal[PASSWORD, "other"], max_retries=0) == PASSWORD


def test_map_returns_each_rows_own_secret_and_sends_none(agent, mock):
    mock.reply = lambda body: json.dumps({"result": re.search("<<(.*)>>", last_text(body))[1]})
    texts = [PASSWORD, TOKEN, "[secret]"]
    assert list(agent.map(pd.DataFrame({"text": texts}), "Say <<{text}>>", str).iloc[:, 1]) == texts
    assert PASSWORD not in repr([request.body for request in mock.requests])


@pytest.mark.parametrize("damaged", ["[secret]", UNKNOWN])
def test_a_reply_with_a_damaged_mask_is_asked_for_again(agent, mock, damaged):
    mock.queue(f"use {damaged}", f"use {tagged(PASSWORD)}", f"use {damaged}")
    assert agent.run(f"Repeat {PASSWORD}", str) == f"use {PASSWORD}"
    with pytest.raises(AugmentParseError, match="Copy each mask whole"):
        agent.run(f"Repeat {PASSWORD}", str, max_retries=0)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_that_is_read_and_written_back_keeps_its_secrets(use, file, line_end):
    before = f"{SETTINGS}[secret]\n{UNKNOWN}\n{AWKWARD}\n{PEM}\n".replace("\n", line_end)
    file.write_bytes(before.encode())
    content = use("read_file", path="settings").result.replace("port = 1", "port = 2")
    assert use("write_file", path="settings", content=content).status == "completed"
    assert file.read_bytes() == before.replace("port = 1", "port = 2").encode()


def test_an_edit_and_an_append_may_hold_the_files_secrets(use, file):
    use("edit_file", path="settings", old_string=tagged(PASSWORD), new_string=f"'{tagged(PASSWORD)}'")
    use("append_file", path="settings", content=f"again = {tagged(TOKEN)}\n")
    assert file.read_text() == SETTINGS.replace(PASSWORD, f"'{PASSWORD}'") + f"again = {TOKEN}\n"


@pytest.mark.parametrize("damaged", ["[secret]", UNKNOWN])
def test_a_damaged_mask_does_not_replace_a_secret(use, file, damaged):
    assert use("write_file", path="settings", content=SETTINGS.replace(PASSWORD, damaged)).status == "refused"
    assert file.read_text() == SETTINGS


def test_the_word_secret_in_brackets_stays_editable(use, file):
    file.write_text(f"{SETTINGS}[secret]\n")
    use("edit_file", path="settings", old_string="[secret]", new_string="[secret]\nlevel = 2")
    assert file.read_text() == f"{SETTINGS}[secret]\nlevel = 2\n"


def test_a_bare_mask_goes_into_a_file_only_from_that_file_or_the_prompt(use, file, tmp_path):
    assert use("write_file", path="copy", content="PW=[secret]").status == "refused"
    assert use("write_file", path="[secret]/copy", content="x").status == "refused"
    assert not (tmp_path / "copy").exists() and not (tmp_path / "[secret]").exists()
    use("write_file", prompt="Add the section [secret].", path="copy", content="[secret]")
    assert (tmp_path / "copy").read_text() == "[secret]"
    file.write_text(before := f"[secret]\n{SETTINGS}")
    assert use("write_file", path="settings", content=before.replace(TOKEN, "[secret]")).status == "refused"


def test_a_bare_mask_is_a_value_only_if_the_model_was_given_it():
    reply, wanted = "[secret] and [secret]", result_type(str)
    assert read_masked(wanted, reply, "Hide each name as [secret].").value == reply
    for given in ("", "Go.", f"[secret] {tagged(PASSWORD)}"):
        with pytest.raises(AugmentParseError, match="lost its tag") as refusal:
            read_masked(wanted, reply, given)
        assert "[secret]" not in str(refusal.value)


@pytest.mark.parametrize("options", [{}, {"return_type": str}])
def test_a_bare_mask_is_not_a_teams_value(options):
    with scripted({"a": ["use [secret]"]}).start("Go.", **options) as session:
        result = session.wait(60)
    assert result.value is None and "lost its tag" in result.detail


def test_a_mask_puts_no_secret_into_another_file_or_a_new_name(use, file, tmp_path):
    refused = use("write_file", path="index.html", content=tagged(PASSWORD))
    assert refused.status == "refused" and "placeholder" in refused.result
    assert use("write_file", path=f"{tagged(PASSWORD)}/index.html", content="x").status == "refused"
    assert not (tmp_path / "index.html").exists() and not (tmp_path / PASSWORD).exists()


def test_a_folder_that_is_named_like_a_secret_can_be_used(use, tmp_path):
    (tmp_path / PASSWORD).mkdir()
    use("write_file", path=f"{tagged(PASSWORD)}/notes", content="kept")
    assert use("read_file", path=f"{tagged(PASSWORD)}/notes").result == "kept"
    assert (tmp_path / PASSWORD / "notes").exists()


def test_text_that_the_model_spelled_itself_is_written_as_it_was(use, tmp_path):
    use("write_file", path="notes", content=f"Plant a {PASSWORD}.")
    assert (tmp_path / "notes").read_text() == f"Plant a {PASSWORD}."


def test_the_diff_for_approval_shows_no_line_of_a_secret(mock, file, tmp_path):
    file.write_text(PEM)
    mock.queue(Say(calls=[("append_file", {"path": "settings", "content": "\nmore"})]), "Done.")
    options = {"workspace_root": tmp_path, "approval": "require", "on_request": lambda asked: asked.deny()}
    with Auggie(**mock.options(), **options) as agent:
        agent.run("Go.")
    logged = repr(list(agent.log.read()))
    assert "+more" in logged and PEM.split()[1] not in logged


def test_a_function_gets_only_the_secrets_that_the_prompt_or_the_model_gave(use):
    got = []

    def connect(password: str) -> str:
        got.append(password)
        return password

    def status(prompt, password):
        return use("connect", prompt=prompt, functions=[connect], password=password).status

    assert status(f"Log in with {PASSWORD}", tagged(PASSWORD)) == status("Go.", TOKEN) == "completed"
    assert status(f"Log in with {TOKEN}", tagged(PASSWORD)) == status("Go.", UNKNOWN) == "refused"
    assert status(f"Log in with {TOKEN}", "[secret]") == "failed"
    assert got == [PASSWORD, TOKEN]


def test_a_reopened_session_writes_back_what_it_read_before(mock, file, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "unused")
    mock.queue(Say(calls=[("read_file", {"path": "settings"})]), "Read.")
    with on_mock(mock, "a").start() as session:
        session.wait(60)
        content = session.tool_calls().result[0] + "more\n"
    mock.queue(Say(calls=[("write_file", {"path": "settings", "content": content})]), "Written.")
    with Session.open(session.id) as again:
        again.send("Add a line.")
        again.wait(60)
    assert file.read_text() == SETTINGS + "more\n"


def test_a_teams_function_gets_no_secret_through_a_mask():
    def publish(text: str) -> None:
        raise AssertionError(text)

    with scripted({"a": [call("publish", text=tagged(TOKEN)), "Done."]}).start(
        "Go.", functions=[publish]
    ) as s:
        s.wait(60)
        assert list(s.tool_calls().status) == ["refused"]


def test_a_program_spells_out_only_the_secrets_of_its_prompt(agent, mock):
    program = "from auggie_sdk import Auggie\nAuggie().run('Log in with {}')\n".format
    mock.queue(program(tagged(TOKEN)), program(tagged(PASSWORD)))
    assert to_code(f"Log in with {PASSWORD}", agent) == program(PASSWORD)
    assert "os.environ" in last_text(mock.requests[-1].body)


def test_the_command_gives_a_pipe_the_value_itself(mock):
    mock.queue(f"use {PASSWORD} here")
    command = [sys.executable, "-m", "augury_cli", "ask", "--model", "openai:mock", "Go."]
    printed = subprocess.check_output(command, env=os.environ | mock.environment(), text=True)
    assert printed == f"use {PASSWORD} here\n"


@pytest.mark.parametrize("secret", [AWKWARD, PEM])
@pytest.mark.parametrize(
    "wrap", [lambda s: {"key": s}, lambda s: repr([s]), json.dumps, lambda s: [json.dumps(s)]]
)
def test_a_secret_that_json_or_repr_escapes_is_masked(use, secret, wrap):
    def settings() -> object:
        return wrap(secret)

    result = use("settings", functions=[settings]).result
    assert secrets.MASK in result and "4471" not in result and "c2Vj" not in result


def test_a_file_gets_its_secret_back_in_each_spelling(use, tmp_path):
    (tmp_path / "keys").write_text(both := f"{AWKWARD}\n{json.dumps(AWKWARD)}\n")
    read = use("read_file", path="keys").result
    assert "4471" not in read
    use("write_file", path="keys", content=read + "more")
    assert (tmp_path / "keys").read_text() == both + "more"


def test_a_value_holds_an_escaped_secret_as_the_prompt_did():
    text = f"Keep {json.dumps(AWKWARD)}"
    assert Auggie(model=lambda request: json.dumps({"result": request.prompt})).run(text, str) == text


def test_of_a_service_account_the_key_is_masked_and_public_addresses_are_not():
    pem = "-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END PRIVATE KEY-----\n"
    address = "https://accounts.google.com/o/oauth2/auth"
    secrets.remember(json.dumps({"private_key": pem, "auth_uri": address}, indent=2))
    assert "MIIE" not in secrets.mask(pem) and secrets.mask(address) == address


def test_the_account_of_a_misfit_holds_no_part_of_a_secret(agent, mock, monkeypatch):
    monkeypatch.setenv("LONG_TOKEN", key := "sk-live-" + "AbC9" * 12)

    def count(n: int) -> int:
        return n

    mask = tagged(secrets.remember(key))
    mock.queue(Say(calls=[("count", {"n": mask})]), json.dumps({"result": mask}), "7")
    assert agent.run(f"Use {key}.", int, functions=[count], think=False) == 7
    assert "AbC9" not in f"{[request.body for request in mock.requests]} {list(agent.log.read())}"


def test_a_recordings_key_is_the_first_releases_where_json_escapes_a_secret():
    assert (
        digest([AWKWARD]) == digest([AWKWARD], masked=False) != digest([secrets.MASK]) == digest([PASSWORD])
    )


def test_a_page_of_a_file_holds_no_line_of_a_long_key(use, tmp_path, monkeypatch):
    lines = [f"MIIEvQIBADANBgkqhkiG9w0BAQEFAASC{n}" for n in range(4)]
    monkeypatch.setenv("SIGNING_SECRET", key := "\n".join(["-----BEGIN-----", *lines, "-----END-----"]))
    (tmp_path / "key.pem").write_text(key)
    result = use("read_file", path="key.pem", offset=3, limit=2).result
    assert secrets.unmask(result).split()[:2] == lines[1:3] and "MIIE" not in result


@pytest.mark.parametrize(
    ("tool", "kept"), [("read_file", 30_000), ("run_command", 8192), ("run_command", -8192)]
)
def test_a_cut_leaves_no_part_of_a_secret(use, tmp_path, tool, kept):
    near, far = "." * (abs(kept) - len(PASSWORD) + 1), "." * 40_000
    (tmp_path / "log").write_text(near + PASSWORD + far if kept > 0 else far + PASSWORD + near)
    result = use(tool, **({"path": "log"} if tool == "read_file" else {"command": "cat log"})).result
    assert " cut" in result and "lily" not in result
