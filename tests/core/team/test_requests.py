import pytest

from augury_core import Session, ValidationError
from tests.support.mock_model import MockModel, Say
from tests.support.teams import Desk, call, gated, light_scripts, on_mock, say, scripted, told


def test_the_agents_agreement_waits_for_the_human_and_the_first_answer_wins():
    desk = Desk()
    session = gated().start(on_request=desk)
    request = desk.next()
    assert (request.kind, request.detail, session.pending, session.phase) == (
        "gate",
        "42",
        [request],
        "P5_SUBMIT",
    )
    assert request.approve()
    assert not request.deny("too late")
    assert session.wait().value == "42"
    assert tuple(session.transcript().iloc[-1][["author", "signal"]]) == ("human", "APPROVE")


@pytest.mark.parametrize("typed", [False, True])
def test_a_rejection_sends_its_reason_to_the_agents_for_a_new_round(typed):
    scripts = light_scripts()
    scripts["a"].append(say("submission", "FINAL: 43"))
    scripts["b"].append(say("submission", "APPROVE:"))
    desk = Desk()
    session = gated(scripts).start(on_request=desk)
    first = desk.next()
    session.send("REJECT: off by one") if typed else first.deny("off by one")
    second = desk.next()
    session.send("approve:") if typed else second.approve()
    assert session.wait().value == "43"
    assert "human: REJECT: off by one" in told(session, "b")[-1]


def test_no_agent_can_vote_as_the_human():
    scripts = light_scripts()
    scripts["b"][-1]["tool_calls"] += say("human", "APPROVE: says the human", "human")["tool_calls"]
    assert gated(scripts).run().reason == "needs_human"


def test_without_a_human_a_gate_ends_the_turn_and_can_be_approved_later():
    session = gated(stored=True).start()
    result = session.wait()
    assert (result.reason, result.value) == ("needs_human", None)
    later = Session.open(session.id, return_type=int)
    later.pending[0].approve()
    assert later.wait().value == 42
    assert not session.pending[0].approve()


def test_on_request_is_given_a_request_from_before_the_restart():
    session = gated(stored=True).start()
    session.wait()
    later = Session.open(session.id, on_request=lambda request: request.approve())
    later.resume()
    assert later.wait().reason == "completed"


def test_an_on_request_that_raises_does_not_hang_the_session():
    with pytest.warns(RuntimeWarning, match="ZeroDivisionError"):
        session = gated().create(on_request=lambda request: 1 / 0)
        session.resume()
        assert session.wait().reason == "needs_human"


def silent_at_the_gate():
    scripts = light_scripts()
    scripts["b"][1:] = ["Hm."] * 9
    return scripted(scripts, protocol={"mode": "light"})


def test_a_stuck_gate_gets_one_reminder_and_then_stalls():
    session = silent_at_the_gate().start()
    result = session.wait()
    assert (result.reason, "waiting for b" in result.detail) == ("stalled", True)
    assert "".join(told(session, "b")).count("waiting for your move") == 1


@pytest.mark.parametrize(
    ("answer", "reason", "value"), [("approve", "completed", "42"), ("deny", "stopped", None)]
)
def test_the_human_may_open_a_stuck_gate_or_stop(answer, reason, value):
    result = silent_at_the_gate().run(on_request=lambda request: getattr(request, answer)())
    assert (result.reason, result.value) == (reason, value)


def test_opening_a_last_gate_that_has_no_draft_is_no_completion():
    team = scripted({"a": [say("submission", "READY:")]}, protocol={"mode": "light"})
    assert team.run(on_request=lambda request: request.approve()).reason == "stalled"


def test_too_many_rejections_end_the_argument():
    ready = say("submission", "READY:")
    scripts = {
        "a": [ready] + [say("submission", "FINAL: 1")] * 9,
        "b": [ready] + [say("submission", "REJECT: no")] * 9,
    }
    session = scripted(scripts, protocol={"mode": "light", "max_rejections": 2}).start()
    assert session.wait().reason == "stalled"
    assert list(session.transcript().signal).count("REJECT") == 2


ASKING = {"a": [call("ask_user", question="Which year?", options=["2024", "2025"]), "Waiting.", "Thanks."]}


def test_a_question_keeps_the_session_alive_and_its_answer_comes_as_mail():
    desk = Desk()
    session = scripted(ASKING).start(on_request=desk)
    request = desk.next()
    assert (request.kind, request.title, request.options) == ("question", "Which year?", ("2024", "2025"))
    with pytest.raises(ValidationError, match="answer"):
        request.approve()
    request.answer("2025")
    session.wait()
    assert told(session, "a")[-1] == "[human] human: 2025"


def test_without_a_human_a_question_is_answered_at_once():
    session = scripted(ASKING).start()
    assert session.wait().reason == "idle"
    assert "no human is here" in session.tool_calls().result[0]


@pytest.fixture
def writer(tmp_path, monkeypatch):
    """Starts an agent that asks to append to a file, and then only acknowledges its mail."""
    monkeypatch.chdir(tmp_path)
    write = Say(calls=[("append_file", {"path": "notes.txt", "content": "C:\\new\\table\n"})])
    with MockModel(write, reply=lambda body: "Noted.") as mock:

        def start(approval=None, checkpoint=None, **options):
            tools = {"approval": {"file_write": "require", **(approval or {})}}
            return on_mock(mock, "a", tools=tools, session={"checkpoint": checkpoint or {}}).start(**options)

        yield start


def test_an_approved_call_runs_once_as_shown_and_its_result_comes_as_mail(writer, tmp_path):
    desk = Desk()
    session = writer(on_request=desk)
    request = desk.next()
    assert "+C:\\new\\table" in request.detail
    assert not (tmp_path / "notes.txt").exists()
    request.approve()
    request.approve()
    assert session.wait().reason == "idle"
    assert (tmp_path / "notes.txt").read_text() == "C:\\new\\table\n"
    assert "The human approved" in "".join(told(session, "a"))


def test_an_approved_write_is_refused_if_its_path_now_leads_elsewhere(writer, tmp_path):
    desk = Desk()
    session = writer(on_request=desk)
    request = desk.next()
    (tmp_path / "other.txt").write_text("")
    (tmp_path / "notes.txt").symlink_to(tmp_path / "other.txt")
    request.approve()
    session.wait()
    assert (tmp_path / "other.txt").read_text() == ""
    assert "changed while it waited" in "".join(told(session, "a"))


@pytest.mark.parametrize(
    ("approval", "on_request", "mail"),
    [
        ({}, lambda request: request.deny("not there"), "Reason: not there"),
        ({"ttl_seconds": 0.05}, id, "expired"),
    ],
)
def test_a_denial_and_an_expiry_come_as_mail(writer, tmp_path, approval, on_request, mail):
    session = writer(approval, on_request=on_request)
    assert session.wait().reason == "idle"
    assert mail in "".join(told(session, "a"))
    assert not (tmp_path / "notes.txt").exists()


def test_without_a_human_a_gated_tool_is_denied(writer):
    session = writer()
    session.wait()
    assert session.tool_calls().result[0].startswith("no_approval_channel")


@pytest.mark.parametrize("persist", [True, False])
def test_an_open_request_survives_a_restart_unless_the_file_says_no(writer, tmp_path, persist):
    desk = Desk()
    with writer(checkpoint={"approvals_persist": persist}, on_request=desk) as session:
        desk.next()
    later = Session.open(session.id)
    for request in later.pending:
        request.approve()
    later.wait()
    assert (tmp_path / "notes.txt").exists() is persist


def test_a_fork_does_not_inherit_a_yes(writer, tmp_path):
    session = writer(on_request=lambda request: request.approve())
    session.wait()
    (approved,) = [event.seq for event in session.log.read() if getattr(event, "outcome", "") == "approved"]
    fork = session.fork(at=approved)
    fork.resume()
    fork.wait()
    assert (tmp_path / "notes.txt").read_text().count("table") == 1


def test_demo_mode_skips_tool_approval_for_scripted_agents(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = [call("write_file", path="out.txt", content="x")]
    scripted({"a": script}, tools={"approval": {"file_write": "require"}}).run()
    assert (tmp_path / "out.txt").read_text() == "x"
