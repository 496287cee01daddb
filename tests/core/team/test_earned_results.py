"""``completed`` and a value mean that the team earned them. The models here are scripted mocks."""

import csv
from itertools import count, cycle

import pytest

from augury_core import Reply, Session, Team, ToolCall
from tests.support.mock_model import MockModel, Say, all_text, error, last_text
from tests.support.teams import Desk, Table, on_mock, scripted, speaker, told

LIGHT = {"mode": "light", "roster": {"start": -1}}
DOWN = error(503, "overloaded")


@pytest.fixture(autouse=True)
def no_retries(monkeypatch):
    monkeypatch.setattr("augury_core.models.http.retries.TRIES", 1)
    monkeypatch.setattr("augury_core.models.http.retries.FIRST_CONTACT_TRIES", 1)


def next_move(body):
    """The plain reply of an agent that does as its prompt says. Only ``a`` drafts."""
    moves = last_text(body).splitlines()[-1]
    if "`READY:" in moves:
        return "READY: it is 26"
    if "`APPROVE:`" in moves:
        return "APPROVE: it fits"
    return "FINAL: 26" if "`FINAL:" in moves and speaker(body) == "a" else "Waiting."


def send(content, thread="submission", *mentions):
    return "send_message", {"thread": thread, "content": content, "mentions": list(mentions)}


def reviewers_down(body):
    return DOWN if speaker(body) != "a" and "FINAL: 26" in all_text(body) else next_move(body)


def test_plain_replies_that_open_with_a_legal_signal_are_those_messages():
    with MockModel(reply=next_move) as mock:
        session = on_mock(mock, "a", "b", protocol=LIGHT).start(return_type=int)
        result = session.wait()
    assert (result.reason, result.value, result.doubts) == ("completed", 26, ())
    assert session.transcript().signal.tolist() == ["READY", "READY", "FINAL", "APPROVE"]
    assert (result.session_id, result.agents, result.failed) == (session.id, ("a", "b"), {})
    assert result.steps == len(session.usage()) and 0 < result.seconds < 180
    assert Session.open(session.id, return_type=int).result == result


@pytest.mark.parametrize("reply", ["FINAL: 26", "> READY: yes", "I will say READY: soon", "READY"])
def test_any_other_plain_reply_is_no_signal(reply):
    session = scripted({"a": [reply]}, protocol=LIGHT).start()
    assert (session.wait().reason, session.phase, session.messages()) == ("stalled", "P1_EXPLORE", [])


def test_a_plain_draft_that_does_not_fit_is_sent_back_with_the_reason():
    session = scripted({"a": ["READY:", "FINAL: many", "FINAL: 26"]}, protocol=LIGHT).start(return_type=int)
    assert session.wait().value == 26
    assert "Not sent" in told(session, "a")[-1]


def test_reviewers_that_fail_keep_the_gate_shut_until_they_are_back():
    with MockModel(reply=reviewers_down) as mock:
        session = on_mock(mock, *"abc", protocol=LIGHT).start(return_type=int)
        result = session.wait()
        assert (result.reason, result.value, session.phase) == ("error", None, "P5_SUBMIT")
        assert sorted(result.failed) == ["b", "c"] and "b, c failed" in result.detail
        mock.reply = lambda body: "APPROVE: it fits"
        session.resume()
        result = session.wait()
    assert (result.reason, result.value, result.failed, result.doubts) == ("completed", 26, {}, ())
    assert session.transcript().signal.tolist().count("APPROVE") == 2 and not session.pending


@pytest.mark.parametrize("move", [Session.resume, lambda session: session.send("Try again")])
def test_a_human_who_is_asked_can_bring_failed_agents_back_instead(move):
    desk = Desk()
    with MockModel(reply=reviewers_down) as mock:
        session = on_mock(mock, "a", "b", protocol=LIGHT).start(return_type=int, on_request=desk)
        request = desk.next()
        assert "b failed" in request.title and "agreed" not in request.title
        mock.reply = next_move
        move(session)
        assert (session.wait(60).value, request.settled.outcome) == (26, "cancelled")


def test_a_human_may_open_the_gate_knowingly_and_the_result_says_so(tmp_path):
    with MockModel(reply=reviewers_down) as mock:
        session = on_mock(mock, "a", "b", protocol=LIGHT).start(return_type=int)
        session.attend()
        assert session.wait(60).reason == "error"
        session.pending[0].approve()
        result = session.wait()
    assert (result.reason, result.value, list(result.failed)) == ("completed", 26, ["b"])
    assert "opened by the human with no vote from b" in repr(result) and "b failed" in repr(result)
    session.export(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert all(f"⚠ {doubt}" in page for doubt in result.doubts)


@pytest.mark.parametrize("move", [Session.resume, lambda session: session.send("Try again")])
def test_a_free_form_agent_that_failed_comes_back(move):
    with MockModel(reply=lambda body: DOWN if speaker(body) == "b" else "Fine.") as mock:
        session = on_mock(mock, "a", "b").start()
        assert "b failed" in repr(session.wait())
        mock.reply = lambda body: "Back."
        move(session)
        assert session.wait().failed == {}
    assert session.transcript().query("author == 'b'").content.tolist() == ["Back."]


@pytest.mark.parametrize("asks", [False, True])
@pytest.mark.parametrize("allowed", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_a_gate_waits_for_an_open_tool_request(order, asks, allowed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    desk, write = Desk(), ("write_file", {"path": "out.txt", "content": "26"})
    with MockModel(
        "READY:", Say(calls=[write, send("FINAL: 26")][::order]), reply=lambda body: "Noted."
    ) as mock:
        rules = LIGHT | {"human_approval": {"P5_SUBMIT": asks}}
        team = on_mock(mock, "a", protocol=rules, tools={"approval": {"file_write": "require"}})
        session = team.create()
        leave = session.attend()
        session.subscribe(lambda event: getattr(event, "kind", "") == "tool" and desk(event))
        session.resume()
        desk.next()
        leave()
        assert (session.wait().reason, session.phase) == ("needs_human", "P5_SUBMIT")
        (request,) = session.pending
        request.approve() if allowed else request.deny()
        if asks:
            session.wait()
            session.pending[0].approve()
        result = session.wait()
    assert (result.reason, (tmp_path / "out.txt").exists()) == ("completed", allowed)
    assert ("denied a call of write_file" in repr(result)) is not allowed


@pytest.mark.parametrize(
    "cut",
    [
        Say("The answer is 12", truncated=True),
        Say(calls=[send("12", "human"), send("x", "human")], truncated=True),
    ],
)
def test_a_cut_reply_is_no_value(cut):
    with MockModel(cut, reply=lambda body: "") as mock:
        result = on_mock(mock, "a").run(return_type=int)
    assert result.value is None and "cut short" in repr(result)


def test_a_cut_reply_is_asked_for_again_but_not_for_ever():
    cut = Say("The answer is 12", truncated=True)
    with MockModel(cut, "1234", reply=lambda body: cut) as mock:
        team = on_mock(mock, "a")
        assert team.run(return_type=int).value == 1234
        result = team.run(return_type=int)
    assert (result.reason, result.value, result.steps, "max_tokens" in result.detail) == (
        "error",
        None,
        3,
        True,
    )


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("signal", ["READY", "FINAL", "APPROVE"])
def test_a_cut_reply_is_no_draft_and_no_vote(signal, plain):
    def reply(body):
        text = next_move(body) if body["messages"][-1]["role"] == "user" else "Waiting."
        if not text.startswith(signal):
            return text
        return Say(text, truncated=True) if plain else Say(calls=[send(text), send("x")], truncated=True)

    with MockModel(reply=reply) as mock:
        session = on_mock(mock, "a", "b", protocol=LIGHT).start(return_type=int)
        assert session.wait().value is None
    assert signal not in session.transcript().signal.tolist()


def thanks():
    words = cycle(["Thanks!", "You are welcome.", "Thank you too!"])

    def reply(body):
        if body["messages"][-1]["role"] == "tool":
            return f"Sent my thanks, number {len(body['messages'])}."
        return Say(calls=[send(next(words), "human", "b" if speaker(body) == "a" else "a")])

    return reply


def alternating():
    calls = cycle([("read_resource", {}), send("Still here", "human"), ("list_directory", {"path": "."})])
    return lambda body: Say(calls=[next(calls)])


def misfits():
    numbers = count()
    return lambda body: f"FINAL: try{next(numbers)}x" if "`FINAL:" in last_text(body) else "READY:"


@pytest.mark.parametrize("caps", [{}, {"budget": {"seconds": 3600}}, {"max_steps": 10_000}])
@pytest.mark.parametrize(("model", "keys"), [(thanks, {}), (alternating, {}), (misfits, {"protocol": LIGHT})])
def test_work_that_makes_no_progress_ends_soon(model, keys, caps, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with MockModel(reply=model()) as mock:
        result = on_mock(mock, "a", "b", **keys, **caps).run(return_type=int)
    assert (result.reason, result.value, "no progress" in result.detail) == ("stalled", None, True)
    assert result.steps < 70


def test_honest_long_work_is_not_taken_for_a_loop():
    pages = count()

    def next_page() -> int:
        return next(pages)

    def reply(body):
        if speaker(body) == "b":  # It says the same each time, but to something new.
            return (
                "." if body["messages"][-1]["role"] == "tool" else Say(calls=[send("OK", "human", "human")])
            )
        done = sum(message["role"] == "assistant" for message in body["messages"])
        return "Done." if done == 60 else Say(calls=[("next_page", {}), send(f"Page {done}", "human", "b")])

    with MockModel(reply=reply) as mock:
        assert on_mock(mock, "a", "b").run(functions=[next_page]).reason == "idle"
    assert next(pages) == 60


def test_a_free_form_reply_is_in_the_transcript_and_the_csv(tmp_path):
    session = scripted({"a": ["It is the cache.", "The LRU one."]}).start()
    session.wait()
    session.send("Which?")
    session.wait()
    session.export(tmp_path / "talk.csv")
    said = [["a", "It is the cache."], ["human", "Which?"], ["a", "The LRU one."]]
    assert session.transcript()[["author", "content"]].to_numpy().tolist() == said
    with (tmp_path / "talk.csv").open(encoding="utf-8-sig") as file:
        assert [[row["author"], row["content"]] for row in csv.DictReader(file)] == said


def test_who_is_shown_as_a_recipient_is_who_gets_the_message():
    table = Table(*"abc", protocol=LIGHT)

    def last():
        return table.state.messages[-1].mentions, table.state.messages[-1].targets

    table.human("@all look at this, @c above all")
    assert last() == ((), ("a", "b", "c"))
    table.human("@c only you")
    assert last() == (("c",), ("c",))
    table.all_send("READY:")
    table.send("a", "FINAL: 1", mentions=["b"])
    assert last() == ((), ("b", "c"))
    table.all_send("APPROVE:")
    table.human("@c and now in miles")
    assert last() == ((), ("a", "b", "c"))


@pytest.mark.parametrize(("return_type", "spelling"), [(None, "use {}"), (list[str], '["use {}"]')])
def test_a_secret_in_the_answer_reaches_the_value_but_not_what_is_shown(return_type, spelling, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", secret := "hunter2-of-the-team")
    with MockModel("READY:", "FINAL: " + spelling.format(secret)) as mock:
        session = on_mock(mock, "a", protocol=LIGHT).start(return_type=return_type)
        result = session.wait()
    assert (result.text, result.value) == (
        spelling.format(secret),
        [f"use {secret}"] if return_type else result.text,
    )
    assert secret not in repr(result) + session.events().to_csv()


@pytest.mark.parametrize(
    ("call", "most"),
    [
        (("append_file", {"path": "x.txt", "content": "hi"}), 11),
        (("run_command", {"command": "date +%N"}), 41),
        (("ask_user", {"question": "Go on?"}), 25),
    ],
)
def test_one_call_over_and_over_ends_though_its_result_differs(call, most, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with MockModel(reply=lambda body: Say(calls=[call])) as mock:
        result = on_mock(mock, "a").run(on_request=lambda request: request.answer("yes"))
    assert (result.reason, "patience" in result.detail) == ("stalled", True) and result.steps <= most


@pytest.mark.parametrize(("polls", "keys"), [(30, {}), (60, {"patience": 20})])
def test_an_agent_may_poll_a_function(polls, keys):
    def status() -> str:
        return "running"

    with MockModel(*[Say(calls=[("status", {})])] * polls, "26") as mock:
        assert on_mock(mock, "a", **keys).run(functions=[status], return_type=int).value == 26


def test_the_same_draft_again_keeps_its_votes():
    table = Table(*"abc", protocol=LIGHT)
    table.all_send("READY:")
    table.send("a", "FINAL: 1")
    table.send("b", "APPROVE:")
    assert "already" in table.send("a", "FINAL: 1")
    assert table.state.gate.votes == {"a", "b"}


def test_words_that_came_with_a_call_are_no_value():
    def model(request):
        return "" if request.results else Reply("Let me look.", tool_calls=[ToolCall("1", "missing")])

    result = Team.from_dict({"agents": [{"id": "a", "model": model}]}).run("Why?")
    assert (result.value, result.text) == (None, "Let me look.")
    assert "came with a tool call" in result.detail


def test_a_typed_value_may_come_with_a_call():
    def model(request):
        return "" if request.results else Reply("42", tool_calls=[ToolCall("1", "read_resource")])

    assert Team.from_dict({"agents": [{"id": "a", "model": model}]}).run("Sum?", return_type=int).value == 42
