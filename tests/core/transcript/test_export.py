import csv
import json
from html.parser import HTMLParser

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from augury_core import events as ev
from augury_core.errors import ValidationError
from augury_core.events.codec import from_data
from augury_core.transcript.export import export
from augury_core.transcript.safe_html import render

HOSTILE = (
    '</title></pre>"><script>alert(1)</script> <img src=x onerror=alert(1)> ![a](https://example.com/a.png) '
    "[b](javascript:alert(1)) [c](data:text/html,x) [d](//example.com) <file:///etc/passwd> \ud800"
)


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def assert_inert(self):
        assert not self.tags & {"script", "img", "iframe", "object", "link", "svg", "form"}
        for name, value in self.attributes:
            assert not name.startswith(("on", "src"))
            assert name != "href" or value.lower().startswith(("http://", "https://", "mailto:"))


def cells(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def message(content):
    return ev.MessageSent(thread="t", author="a", content=content, mentions=("b", "c"))


def test_csv_is_the_transcript(session, tmp_path):
    session.export(tmp_path / "out.CSV")
    assert (tmp_path / "out.CSV").read_bytes().startswith(b"\xef\xbb\xbf")
    rows, transcript = cells(tmp_path / "out.CSV"), session.transcript()
    assert list(rows[0]) == list(transcript)
    assert [row["content"] for row in rows] == transcript.content.tolist()


def test_a_cell_that_looks_like_a_formula_stays_text(tmp_path):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", " =1", "\n=1"]
    rows = cells(export(map(message, [*formulas, 'a;=1,"b"\n']), tmp_path / "out.csv"))
    assert [row["content"] for row in rows] == [*(f"'{text}" for text in formulas), 'a;=1,"b"\n']
    assert rows[0]["mentions"] == "b, c"


def test_json_lines_hold_every_event(session, tmp_path):
    session.export(tmp_path / "out.jsonl")
    lines = (tmp_path / "out.jsonl").read_text().splitlines()
    assert [from_data(json.loads(line)) for line in lines] == list(session.log.read())


def test_the_page_tells_the_whole_session(session, tmp_path):
    session.export(tmp_path / "out.html")
    page = Page((tmp_path / "out.html").read_text(encoding="utf-8"))
    for text in (
        "Find the leak",
        "größe ✓",
        "measure (failed)",
        "Review",
        "approved",
        "scripted",
        "completed",
    ):
        assert text in page.text
    assert "strong" in page.tags


@pytest.mark.parametrize("schema", [None, {"type": "object"}])
def test_the_page_has_the_result_as_it_is(schema, tmp_path):
    value = '{"formula": "price*qty*rate", "method": "__init__"}'
    start = ev.SessionStarted(id="s", team={"agents": [{"id": "a"}]}, result_schema=schema)
    path = export([start, ev.TurnEnded(reason=ev.Reason.COMPLETED, text=value)], tmp_path / "out.html")
    page = Page(path.read_text(encoding="utf-8"))
    assert value in page.text and ("em" in page.tags) == (schema is None)


def test_a_windows_line_end_is_a_line_end_on_the_page(tmp_path):
    ended = ev.AgentFailed(agent="a", error="first\r\nsecond")
    assert "first\nsecond" in Page(export([ended], tmp_path / "out.html").read_text(encoding="utf-8")).text


def test_the_page_is_inert_whatever_was_said(tmp_path):
    x = HOSTILE
    events = [
        ev.SessionStarted(seq=1, id=x, team={"agents": [{"id": x}]}),
        ev.TurnStarted(seq=2, task=x),
        ev.MessageSent(seq=3, thread=x, author=x, content=x, mentions=(x,), signal=x),
        ev.Replied(seq=4, agent=x, step=1, model=x, text=x, tool_calls=(ev.ToolCall(x, x, {x: x}),)),
        ev.RequestOpened(seq=5, agent=x, id=x, kind="tool", title=x, detail=x),
        ev.RequestSettled(seq=6, agent=x, id=x, outcome="denied", text=x, by=x),
        ev.AgentFailed(seq=7, agent=x, error=x),
        ev.TurnEnded(seq=8, reason=ev.Reason.ERROR, text=x, detail=x),
    ]
    page = Page(export(events, tmp_path / "out.html").read_text(encoding="utf-8"))
    page.assert_inert()
    assert "<script>alert(1)</script>" in page.text


@pytest.mark.parametrize(
    ("name", "cause"), [("out.xlsx", r"\.csv, \.jsonl or \.html"), ("no/out.csv", "folder")]
)
def test_a_path_that_cannot_work_is_named_and_nothing_is_left(name, cause, tmp_path):
    with pytest.raises(ValidationError, match=cause):
        export([message("a")], tmp_path / name)
    assert list(tmp_path.iterdir()) == []


def test_markdown_has_tables_and_links_that_open_apart():
    page = Page(render("| a |\n|---|\n| [b](https://example.com) |"))
    assert "table" in page.tags
    assert {("href", "https://example.com"), ("target", "_blank")} <= set(page.attributes)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*HOSTILE.split(), *"[]()<>!`*\n|\\\"' ", "&#106;avascript:", "http://a"])))
def test_markdown_is_inert(pieces):
    Page(render("".join(pieces))).assert_inert()


@pytest.mark.parametrize(
    "text", ["![" * 500_000, "|a" * 2000 + "\n" + "|-" * 2000 + "\nb" * 2000], ids=["long", "wide"]
)
def test_markdown_too_large_to_parse_is_shown_whole_as_text(text):
    page = Page(render(text))
    assert page.tags == {"pre"} and page.text.strip() == text


def test_an_export_over_a_private_file_stays_private(session, tmp_path):
    path = tmp_path / "private.csv"
    path.touch(mode=0o600)
    session.export(path)
    assert (path.stat().st_mode & 0o777, len(cells(path)) > 1) == (0o600, True)
