"""One eventful session, on a scripted mock, in the view, the terminal, the page and the DataFrames."""

import re
import threading
from itertools import count

import pytest

from tests.support.kernels import Kernel
from tests.support.mock_model import MockModel, Say, error, last_text
from tests.support.teams import Desk, on_mock
from tests.support.terminal import Terminal

THOUGHT, SIGNAL, FINAL = "Perhaps the evictor sleeps", "READY: the cache grows", "FINAL: It is the cache"
QUESTION = "ask_user", {"question": "Which branch?", "options": ["trunk", "hotfix"]}


def measure(parts: list[str]) -> str:
    """Bytes held by these parts."""
    return "4096 " * 400


def note(text):
    return "send_message", {"thread": "human", "content": text}


@pytest.fixture
def session(tmp_path, monkeypatch):
    monkeypatch.setenv("AUGURY_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    desk, held, numbers = Desk(), threading.Event(), count()
    work = [
        Say(calls=[("measure", {"parts": ["größe", f"pool {next(numbers)}"]}), note(f"Looked at part {n}")])
        for n in range(3)
    ]
    script = iter(
        [
            error(400, "The model is unwell"),
            Say("Never heard", gate=held),
            Say(calls=[QUESTION], thought=THOUGHT),
            *work,
            SIGNAL,
            Say(calls=[("send_message", {"thread": "submission", "content": FINAL})]),
        ]
    )

    def reply(body):
        return "I measured." if last_text(body).startswith("Summarise") else next(script, "Waiting.")

    compact = {"soft_limit_chars": 5000, "keep_tail_messages": 3, "llm_summary": True}
    with MockModel(reply=reply) as mock:
        team = on_mock(mock, "a", protocol={"mode": "light"}, session={"checkpoint": {"compact": compact}})
        with team.start(functions=[measure], on_request=desk, background=True) as session:
            assert session.wait(60).reason == "error"
            session.resume()
            mock.wait_for(2)
            session.stop()
            assert session.wait(60).reason == "stopped"
            held.set()
            session.subscribe(lambda event: getattr(event, "kind", "") and session.pending[0].answer("trunk"))
            session.resume()
            assert session.wait(60).reason == "completed"
    return session


@pytest.fixture
def kernel(tmp_path):
    with Kernel(env={"AUGURY_HOME": str(tmp_path)}) as kernel:
        yield kernel


def search(kernel, text):
    [field] = kernel.find(placeholder="Search")
    kernel.tell(field, method="update", state={"value": text}, buffer_paths=[])


def test_every_surface_has_the_same_steps_tokens_and_messages(session, kernel, tmp_path):
    usage, said = session.usage(), session.transcript().content.tolist()
    assert usage.error.notna().sum() == 2 and "summary" in set(usage.run)
    assert "Compacted" in set(session.events().event)
    assert said == ["Which branch?", "trunk", *(f"Looked at part {n}" for n in range(3)), SIGNAL, FINAL]
    spent = f"{len(usage)} steps · {usage.input_tokens.sum() + usage.output_tokens.sum()} tokens"

    session.export(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    view = kernel.run(f"from augury_core import Session\nSession.watch({session.id!r})").shown
    live, shown = Terminal("run", "--session", session.id), Terminal("sessions", "show", session.id)
    try:
        live.sees(spent)
        assert shown.exit_code() == 0
    finally:
        live.close()
        shown.close()

    assert spent in page and spent in view
    transcripts = {
        "page": re.sub(r"<details>.*?</details>", "", page, flags=re.S).partition("<b>last word</b>")[2],
        "view": re.sub(r"<details.*?</details>", "", view.partition("Transcript</summary>")[2], flags=re.S),
        "terminal": shown.text,
    }
    for name, text in transcripts.items():
        found = re.findall(r"Looked at part \d|the cache grows|It is the cache", text)
        ending = ["It is the cache"] * (name != "view")  # The view has its result above the transcript.
        assert "Which branch?" in text and "trunk" in text, name
        assert found == [message.split(": ")[-1] for message in said[2:]] + ending, name


def test_search_finds_thoughts_list_arguments_and_options(session, kernel):
    kernel.run(f"from augury_core import Session\nSession.watch({session.id!r})")

    for text, found in {"EVICTOR": "1 match", "größe": "3 matches", "hotfix": "1 match"}.items():
        search(kernel, text)
        kernel.until(lambda: kernel.shows(f"for “{text}”"))  # noqa: B023
        assert kernel.shows(f"{found} for “{text}”")
    assert kernel.shows("2. hotfix")


def test_search_finds_an_open_question_and_a_result_that_arrives_later(kernel):
    script = [
        {"tool_calls": [{"name": name, "arguments": given}]} for name, given in (QUESTION, ("slow", {}))
    ]
    team = {"task": "Look", "agents": [{"id": "a", "backend": {"type": "fake", "script": script}}]}
    kernel.run(f"""
import asyncio
from augury_core import Team
done = asyncio.Event()

async def slow() -> str:
    '''Takes its time.'''
    await done.wait()
    return "a late harvest"

Team.from_dict({team!r}, demo=True).start(functions=[slow])""")
    kernel.until(lambda: kernel.find(description="hotfix"))
    search(kernel, "hotfix")
    kernel.until(lambda: kernel.shows("1 match for “hotfix”"))
    assert kernel.shows("2. hotfix")

    kernel.click("trunk")
    search(kernel, "slow")
    kernel.until(lambda: kernel.shows("1 match for “slow”"))
    search(kernel, "harvest")
    kernel.until(lambda: kernel.shows("No matches for “harvest”"))
    kernel.run("done.set()")

    kernel.until(lambda: kernel.shows("1 match for “harvest”"))
    assert kernel.shows("a late harvest")
