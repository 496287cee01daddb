"""The session view on a real kernel, seen through the messages that a browser would get."""

import html
import re
import subprocess
import sys
import time

import pytest

from augury_core import Team
from augury_core.events import RequestOpened
from augury_nb.widgets.request_card import request_html
from tests.support.kernels import WIDGET, Kernel
from tests.support.mock_model import MockModel, Say, last_text
from tests.support.notebook_teams import ANSWER, SETUP, call, gated, say, start, team

COMPOSER = "Message everyone, or @agent …"
TALKER = team(scripts={"analyst": [say("human", "Hello")]})


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with Kernel(env={"AUGURY_HOME": str(tmp_path_factory.mktemp("home"))}) as kernel:
        kernel.run(SETUP + "from augury_core.events import Notice")
        yield kernel


@pytest.fixture(autouse=True)
def no_views_left(kernel):
    yield
    for cell in ("first", "second", "one", "two"):
        kernel.run("pass", cell)
    kernel.until(lambda: not kernel.widgets)


def views(cell):
    return sum(WIDGET in output for output in cell.outputs)


def visible(kernel, label):
    return any(
        "aug-hidden" not in kernel.widgets[id]["_dom_classes"] for id in kernel.find(description=label)
    )


def test_running_a_cell_again_closes_its_widgets(kernel):
    cell = start(gated()) + "session"
    kernel.run(cell, "first")
    kernel.until(lambda: kernel.find(description="Approve"))
    earlier = set(kernel.widgets)

    kernel.run(cell, "first")

    assert kernel.widgets
    assert not earlier & set(kernel.widgets)


def test_waiting_shows_a_view_only_where_there_is_none(kernel):
    assert views(kernel.run(start(TALKER) + "session.wait()\nsession", "first")) == 1
    assert views(kernel.run("session.send('Again'); session.wait();", "second")) == 0


def test_a_long_session_mounts_few_messages_and_a_new_one_sends_little(kernel):
    kernel.run(start(TALKER) + "for n in range(2020): session.send(f'note {n}.')\nsession.wait()", "first")
    kernel.until(lambda: kernel.shows("note 2019."))
    before = {id: state.get("value") for id, state in kernel.widgets.items()}

    kernel.run("session.send('One more')")

    kernel.until(lambda: kernel.shows("One more"))
    values = {id: state.get("value") or "" for id, state in kernel.widgets.items()}
    assert 140 <= sum(value.count('class="aug-message') for value in values.values()) <= 200
    assert sum(len(value) for id, value in values.items() if value != before.get(id)) < 2000


def test_a_burst_of_events_is_drawn_in_few_updates(kernel):
    kernel.run(start(TALKER) + "session.wait()", "first")
    before = kernel.updates

    burst = "for n in range(1, 1001): session.log.append(Notice(text=f'{n} of 1001', progress=n / 1001))"
    cell = kernel.run(burst)

    kernel.until(lambda: kernel.shows("1000 of 1001"))
    assert kernel.updates - before < 100
    assert kernel.shows('<progress value="0.999">')
    assert not cell.stderr

    kernel.run("session.log.append(Notice(text='Done', progress=1))")
    kernel.until(lambda: not kernel.shows("<progress"))


def test_a_refused_message_shows_as_a_tool_call(kernel):
    script = [call("send_message", thread="nowhere", content="Hello")]
    kernel.run(start(team(scripts={"analyst": script})) + "session.wait()", "first")

    assert kernel.shows("There is no thread &#x27;nowhere&#x27;")


def test_a_watched_session_follows_and_has_no_controls(kernel):
    config = gated() | {"session": {"checkpoint": {"enabled": True}}}
    kernel.run(start(config) + "Session.watch(session.id)", "first")

    kernel.until(lambda: kernel.shows("This view is read-only"))
    assert not kernel.find(description="Approve")
    assert not visible(kernel, "Stop")

    kernel.run("session.pending[0].approve()")
    kernel.until(lambda: kernel.shows("<b>Result</b>"))


def test_an_agent_without_a_view_gets_a_card_for_its_request(kernel):
    with MockModel(Say(calls=[("run_python", {"code": "1 + 1"})]), "Fine.") as mock:
        setup = "from augury_nb import Auggie, kernel_tools\nx = 1\n"
        ask = f"Auggie(**{mock.options()!r}).run('Add', return_type=str, functions=kernel_tools('x'))"
        cell = kernel.send(setup + ask, "first")

        kernel.click("Deny")

        assert kernel.finished(cell).ok
    assert "denied" in cell.html
    assert views(cell) == 0


def test_without_a_human_nothing_waits_and_the_cell_holds_the_result():
    with Kernel(human=False) as kernel:
        kernel.run(SETUP)

        stuck = kernel.run(start(gated()) + "print(session.wait().reason)")
        approved = kernel.run(
            start(gated(), "on_request=lambda request: request.approve()") + "await session;"
        )

        assert stuck.stdout == "needs_human\n"
        assert ANSWER["cause"] in approved.html.partition("<b>Result</b>")[2].partition("Transcript")[0]
        assert [output["text/plain"] for output in approved.outputs] == ["<Session view>"]
        assert not kernel.widgets


def test_under_voila_no_cell_waits_for_a_click_and_the_view_takes_one_afterwards():
    with Kernel(human=False, env={"VOILA_REQUEST_URL": "http://127.0.0.1/"}) as kernel:
        assert kernel.run(SETUP + start(gated()) + "print(session.wait().reason)").stdout == "needs_human\n"

        kernel.click("Approve")

        kernel.until(lambda: kernel.shows("<b>Result</b>"))


def test_a_notebook_without_ipython_gets_the_session_as_a_page_that_runs_nothing():
    loud = team(scripts={"analyst": [say("human", 'Found "it" <script>')]})
    with Team.from_dict(loud, demo=True).start() as session:
        session.wait()
        source = re.fullmatch(r'<iframe sandbox srcdoc="([^"<]*)"[^<]*></iframe>', session._repr_html_())[1]
    assert "Found &quot;it&quot; &lt;script&gt;" in html.unescape(source)


def test_plain_ipython_prints_text(tmp_path):
    loud = team(scripts={"analyst": [say("human", "Found \x1b[2Jit")]})
    code = SETUP + start(loud) + "session.wait()\ndisplay(session)"
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", "--colors=nocolor", "-c", code]

    printed = subprocess.run(command, capture_output=True, text=True, check=True, cwd=tmp_path).stdout

    assert "scripted · idle · 1 step" in printed
    assert r"Found \x1b[2Jit" in printed
    assert "<" not in printed


def enter(kernel, field, text):
    kernel.tell(field, method="custom", content={"event": "submit"})
    kernel.tell(field, method="update", state={"value": text})


def test_a_message_ends_the_search_and_what_is_typed_after_enter_is_kept(kernel):
    kernel.run(start(TALKER) + "session.wait()", "first")
    [search], [field] = kernel.find(placeholder="Search"), kernel.find(placeholder=COMPOSER)
    kernel.tell(search, method="update", state={"value": "absent"})
    kernel.until(lambda: kernel.shows("No matches"))

    enter(kernel, field, "apples")
    kernel.until(lambda: kernel.shows("<p>apples</p>"))
    kernel.tell(field, method="update", state={"value": "applesp"})  # The browser's word as the focus moves.

    kernel.until(lambda: kernel.find(description="p"))
    [field] = kernel.find(placeholder=COMPOSER, value="")
    enter(kernel, field, "ears")
    kernel.until(lambda: kernel.shows("<p>pears</p>"))


def test_a_message_whose_text_comes_long_after_its_enter_is_sent_once_and_alone(kernel):
    kernel.run(start(TALKER) + "session.wait()", "first")
    [field] = kernel.find(placeholder=COMPOSER)
    enter(kernel, field, "delete the table")
    kernel.until(lambda: kernel.shows("<p>delete the table</p>"))

    kernel.tell(field, method="custom", content={"event": "submit"})
    time.sleep(1)  # Longer than an Enter waits for its text.
    kernel.tell(field, method="update", state={"value": "delete the tableno"})
    kernel.tell(field, method="update", state={"value": "delete the tablenokeep"})

    kernel.until(lambda: kernel.shows("<p>no</p>") and kernel.find(description="keep"))


def test_resuming_leaves_no_live_buttons_for_the_closed_session(kernel):
    with MockModel(reply="Hello") as mock:
        kernel.run(f"%load_ext augury_nb\nimport os; os.environ.update({mock.environment()!r})")
        source = "%%augury team -o old --wait\ntask: Work\nagents: [{id: a, model: 'openai:mock'}]"
        first = kernel.run(source, "first")
        earlier = set(kernel.find(_model_name="ButtonModel"))
        kernel.run("%augury resume {old.id}", "second")
    kernel.until(lambda: not earlier & set(kernel.widgets))
    assert len(kernel.find(description="Send")) == 1 and "Hello" in first.html and not views(first)


def test_the_console_and_the_cells_keep_their_conversations_apart(kernel):
    with MockModel(reply=lambda body: last_text(body).upper()) as mock:
        kernel.run(f"%load_ext augury_nb\nimport os; os.environ.update({mock.environment()!r})")
        kernel.run("%%augury -s chat -m openai:mock\none", "one")
        kernel.run("%augury console -s chat -m openai:other aside", "first")
        kernel.click("Run")
        kernel.until(lambda: kernel.shows("ASIDE</pre>"))
        kernel.run("%%augury -s chat\ntwo", "two")
    said = [[m["content"] for m in r.body["messages"] if m["role"] == "user"] for r in mock.requests]
    assert said == [["one"], ["aside"], ["one", "two"]]
    assert mock.requests[-1].body["model"] == "mock"


def test_a_long_error_can_be_read_to_its_end(kernel):
    kernel.run(start(TALKER) + "session.wait()", "first")
    kernel.run("session.log.append(Notice(text='x' * 9000 + 'the cause', warning=True));")
    kernel.until(lambda: kernel.shows("the cause</details>"))


def on_mock(kernel, mock):
    kernel.run(f"%load_ext augury_nb\nimport os; os.environ.update({mock.environment()!r})")
    return "task: Work\nagents: [{id: a, model: 'openai:mock'}]"


def test_the_line_that_resumes_has_the_type_as_typed_and_a_value_that_no_longer_fits_says_so(kernel):
    with MockModel("READY:", 'FINAL: "example.com"') as mock:
        file = on_mock(kernel, mock) + "\nprotocol: {mode: light}"
        kernel.run("hosts = ['example.com', 'v1.2']")
        first = kernel.run(f"%%augury team -t Literal[hosts] -o old --wait\n{file}", "first")
        assert "-o old -t Literal[hosts]</code>" in first.html
        second = kernel.run("hosts = ['v1.2']\n%augury resume {old.id} -t Literal[hosts]", "second")
    assert '"aug-result aug-warn"><div><b>No value' in second.html and "does not fit" in second.html


def test_a_wait_that_gives_no_value_warns_each_time_in_one_plain_line(kernel):
    with MockModel(reply="The disk, I think.") as mock:
        source = f"%%augury team -t Report --wait\n{on_mock(kernel, mock)}"
        for _ in range(2):
            cell = kernel.run(source, "first")
            assert re.fullmatch(r"augury:0: UserWarning: The team ended as idle, and .*\n", cell.stderr)
    assert "Last word: The disk" in cell.html and "Result" not in cell.html


def test_a_teams_text_value_is_exact_on_the_card_in_the_feed_and_in_exports(kernel, tmp_path):
    value = "price*qty*rate in __init__"
    scripts = {"a": ["READY:", f"FINAL: {value}"]}
    config = team(scripts=scripts, protocol={"mode": "light", "human_approval": {"P5_SUBMIT": True}})
    cell = kernel.run(start(config, "return_type=str") + "session", "first")
    kernel.until(lambda: f"[waiting] The team agreed on this answer\n{value}" in cell.html)
    kernel.click("Approve")
    kernel.until(lambda: "[approved] The team agreed" in cell.html and f"Result: {value}" in cell.html)
    kernel.run(f"session.export({str(tmp_path / 'out.html')!r})")
    for page in (cell.html, (tmp_path / "out.html").read_text(encoding="utf-8")):
        assert value in page and "<em>" not in page


def test_a_free_form_teams_text_value_is_its_result_and_is_exact(kernel, tmp_path):
    with MockModel(reply="price*qty*rate") as mock:
        cell = kernel.run(f"%%augury team -t str -o s --wait\n{on_mock(kernel, mock)}", "first")
    kernel.until(lambda: "<b>Result</b>" in cell.html)
    kernel.run(f"s.export({str(tmp_path / 'out.html')!r})")
    assert "<em>" not in cell.html + (tmp_path / "out.html").read_text(encoding="utf-8")


def test_a_none_that_the_type_allows_is_a_result(kernel):
    with MockModel("READY:", "FINAL: null") as mock:
        file = on_mock(kernel, mock) + "\nprotocol: {mode: light}"
        cell = kernel.run(f"%%augury team -t int | None --wait\n{file}", "first")
    assert "Result: null" in cell.html and not cell.stderr


@pytest.mark.parametrize(
    ("draft", "shown"),
    [('{"a": 1.10, "a": 1e3}', '{"a": 1.10, "a": 1e3}'), ("word " * 400, "scroll for the rest")],
)
def test_a_gates_card_changes_no_figure_and_tells_of_text_below_its_edge(draft, shown):
    opened = RequestOpened(agent="", id="r", kind="gate", title="Agreed", detail=draft)
    assert shown in html.unescape(request_html(opened))
