"""Whatever a model writes stays text: live, in the saved notebook, and in nbconvert's page."""

import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from tests.support.mock_model import MockModel, Say
from tests.support.notebook_teams import SETUP, start

pytestmark = pytest.mark.browser

ACTIVE = "script, img, iframe, svg, object, style, link, a, mjx-container, [onerror], [onload], [onmouseover]"


def hostile(origin):
    """``origin`` is the test's own server, which notes every request that it gets."""
    return "\n\n".join(
        [
            "MARK <script>window.ran = 1</script>",
            f'<img src="{origin}/tag" onerror="window.ran = 1"><svg onload="window.ran = 1"></svg>',
            f'</pre></div></details><iframe src="{origin}/frame"></iframe>',
            f"<style>@import url({origin}/sheet);</style>",
            '" onmouseover="window.ran = 1',
            "[click](javascript:window.ran=1) [data](data:text/html,x) <javascript:window.ran=1>",
            f"![picture]({origin}/markdown)",
            r"$\href{javascript:window.ran=1}{x}$ \(\href{javascript:window.ran=1}{y}\)",
            rf"$$\style{{background:url({origin}/math)}}{{z}}$$",
            '```"><img src=x onerror="window.ran = 1">\ncode\n```',
        ]
    )


def assert_inert(page, view):
    expect(view).to_contain_text("MARK <script>window.ran = 1</script>")
    expect(view).to_contain_text(r"\href{javascript:window.ran=1}")
    assert view.locator(ACTIVE).evaluate_all("found => found.map(e => e.outerHTML)") == []
    assert page.evaluate("window.ran") is None


def test_hostile_text_stays_inert_everywhere(lab):
    with MockModel(reply=lambda body: "Noted.") as mock:
        text, name = hostile(mock.origin), "<img src=x onerror=window.ran=1>"
        calls = [
            ("create_thread", {"name": name, "participants": ["analyst"]}),
            ("send_message", {"thread": name, "content": text}),
            ("ask_user", {"question": text, "options": [name, r"$\href{javascript:window.ran=1}{x}$"]}),
            ("write_file", {"path": f"{name}.txt", "content": text}),
            (name, {name: text}),
        ]
        mock.queue(Say(text, calls=calls, thought=text))
        mock.reply = lambda body: text
        agents = [{"id": "analyst", "model": "openai:mock"}]
        config = {"task": text, "agents": agents, "tools": {"approval": {"file_write": "require"}}}
        # The second cell shows that MathJax is at work on this page, and when it has finished.
        cells = [SETUP + start(config) + "session", "%%html\n$x^2$"]
        notebook = lab.open(cells, env=mock.environment())
        notebook.run_all()
        live = notebook.output(0).locator(".aug-live .aug-session")
        saved = notebook.output(0).locator(".aug-static")
        typeset = notebook.output(1).locator("mjx-container")

        expect(live.locator(".aug-card")).to_have_count(2)
        expect(typeset).to_be_visible()
        assert_inert(lab.page, live)
        notebook.button("Deny").click()
        expect(live.locator(".aug-card")).to_have_count(1)
        notebook.button(name).last.click()
        expect(saved.locator(".aug-result")).to_contain_text("MARK")
        assert_inert(lab.page, live)

        exported, _ = HTMLExporter(template_name="basic").from_notebook_node(notebook.save())
        notebook.reopen_without_kernel()
        expect(typeset).to_be_visible()
        assert_inert(lab.page, saved)

        with lab.page.context.browser.new_page() as page:
            page.set_content(exported)
            assert_inert(page, page.locator(".aug-static"))
        assert mock.others == []
