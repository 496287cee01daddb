"""Editing, remembering and revoking on the card, in real JupyterLab. The model is scripted."""

import pytest
from playwright.sync_api import expect

from tests.support.mock_model import MockModel, Say
from tests.support.notebook_teams import SETUP, call, start

pytestmark = pytest.mark.browser


def test_a_call_is_edited_remembered_and_revoked_while_the_next_card_keeps_its_focus(lab):
    calls = [
        ("run_command", {"command": "touch asked", "timeout": 5}),
        ("write_file", {"path": "notes.txt", "content": "one\ntwo\n"}),
    ]
    tools = {"shell": {"sandbox": True}, "approval": {"shell": "require", "file_write": "require"}}
    config = {"task": "Fix the test", "agents": [{"id": "coder", "model": "openai:mock"}], "tools": tools}
    with MockModel(Say(calls=calls), reply=lambda body: "Noted.") as mock:
        lab.look(width=1280, height=800)
        notebook = lab.open([SETUP + "#\n" * 40 + start(config) + "session"], env=mock.environment())
        notebook.run_all()
        cards, cue = (
            notebook.output(0).locator(".aug-card"),
            notebook.output(0).locator(".aug-cards .aug-cue"),
        )
        expect(cards).to_have_count(2)
        lab.page.locator(".jp-WindowedPanel-outer:visible").evaluate("panel => panel.scrollTo(0, 0)")
        expect(cue).to_be_in_viewport()
        cue.click()
        expect(cards.first).to_be_in_viewport()
        expect(cue).to_be_hidden()
        expect(cards.first).to_contain_text("sandboxed, no network")

        cards.first.get_by_role("button", name="Edit").click()
        command, timeout = (cards.first.locator("textarea").nth(n) for n in (0, 1))
        command.fill("touch edited")
        timeout.fill("soon")
        cards.first.get_by_role("button", name="Approve").click()
        expect(notebook.output(0).get_by_role("alert")).to_contain_text("timeout must be JSON")
        timeout.fill("9")
        cards.last.get_by_placeholder("Reason").fill("Not")
        cards.first.get_by_role("button", name="Always allow").dispatch_event("click")
        expect(cards).to_have_count(1)
        standing = notebook.output(0).locator(".aug-standing")
        expect(standing).to_contain_text('run_command {"command": "touch edited", "timeout": 9}')
        lab.page.keyboard.type(" now\n")
        settled = notebook.output(0).locator(".aug-live .aug-settled summary")
        expect(settled).to_contain_text(["edited and always allowed", "Not now"])

        notebook.button("Revoke").click()
        expect(standing).to_be_hidden()
        expect(notebook.output(0).locator(".aug-live")).to_contain_text("Approval revoked")
        expect(notebook.output(0).locator(".aug-live .aug-facts")).to_contain_text("idle")
    assert {path.name for path in notebook.path.parent.iterdir()} & {"asked", "edited", "notes.txt"} == {
        "edited"
    }


def test_the_cue_shows_until_the_buttons_of_a_tall_card_are_in_view(lab):
    write = call("write_file", path="a.txt", content="line\n" * 40)
    model = (
        f"lambda r: 'Done' if r.results else Reply(tool_calls=[ToolCall('1', **{write['tool_calls'][0]!r})])"
    )
    source = f"from augury_core import *\nAuggie('.', {model}, approval='require').run('Go')" + "\n#" * 28
    lab.look(width=1280, height=800)
    notebook = lab.open([source])
    notebook.run(0)
    cue = notebook.button("↕ A request waits for you")
    expect(notebook.output(0).locator(".aug-request")).to_be_in_viewport()
    expect(notebook.button("Approve")).not_to_be_in_viewport()
    expect(cue).to_be_visible()

    cue.click()

    expect(notebook.button("Approve")).to_be_in_viewport(ratio=1)
    expect(cue).to_be_hidden()
