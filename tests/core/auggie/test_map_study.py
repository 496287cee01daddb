"""Estimates, other frames, files, explode, criteria on rows and the manifest, on a scripted mock."""

import io
import json
from dataclasses import dataclass
from enum import Enum
from typing import Any, Literal

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from augury_core import Auggie, Reply, ToolCall, ValidationError, compare, methods, replay
from tests.support.mock_model import KEY, MockModel, Raw, last_text

TEXTS = pd.DataFrame({"text": ["a", "bb", "a", None]})
PDF = b"%PDF-1.4\n%%EOF\n"


@pytest.fixture
def mock():
    with MockModel(reply=lambda body: '{"result": "x"}') as mock:
        yield mock


def png(colour):
    Image.new("RGB", (2, 2), colour).save(buffer := io.BytesIO(), "png")
    return buffer.getvalue()


@pytest.mark.parametrize("wire", ["openai", "anthropic"])
def test_an_estimate_has_the_requests_that_map_then_sends(mock, wire):
    agent = Auggie(**mock.options(wire), system="Be brief.", prices={"input": 2, "output": 10})
    options = {"examples": pd.DataFrame({"text": ["c"], "result": ["y"]}), "think": True, "concurrency": 1}
    estimate = agent.estimate(TEXTS, "Say {text}", str, **options)
    assert (estimate.calls, mock.requests, mock.others) == (2, [], [])
    assert "also told the type" in repr(estimate)
    assert estimate.prompts[1] == 'Be brief.\n\nSay c\n\n"y"\n\nSay bb'
    assert estimate.cost == pytest.approx((2 * estimate.input_tokens + 10 * estimate.output_tokens) / 1e6)
    agent.map(TEXTS, "Say {text}", str, **options)
    assert estimate.requests == [request.body for request in mock.requests]


def test_an_estimate_counts_samples_thought_and_the_checkpoint_and_writes_nothing(mock, tmp_path):
    agent, path = Auggie(**mock.options()), tmp_path / "new" / "rows.jsonl"
    plain = agent.estimate(TEXTS, "<b>{text}", str, checkpoint=path)
    assert not path.parent.exists() and plain.cost is None and "<b>a" not in plain._repr_html_()
    voted = agent.estimate(TEXTS, "<b>{text}", str, samples=5)
    assert (voted.calls, voted.input_tokens) == (10, 5 * plain.input_tokens) and "after 3" in repr(voted)
    assert agent.estimate(TEXTS, "<b>{text}", str, think=True).output_tokens > plain.output_tokens
    agent.map(TEXTS[:1], "<b>{text}", str, checkpoint=path)
    path.write_bytes(torn := path.read_bytes() + b'{"key')
    rest = agent.estimate(TEXTS, "<b>{text}", str, checkpoint=path)
    assert (rest.prompts, rest.rows["from the checkpoint"], path.read_bytes()) == (["<b>bb"], 2, torn)


def test_an_estimate_needs_no_key_and_no_download(augury_home):
    assert Auggie(model="openai:gpt-4o-mini").estimate(["a"], "{value}").cost > 0
    assert Auggie(model="local:nobody/nothing").estimate(["a"], "{value}").calls == 1
    assert not augury_home.exists()


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table])
def test_polars_and_arrow_come_back_as_they_came(mock, table):
    given = table({"id": [2**60 + 1, None]})
    out = Auggie(**mock.options()).map(given, "{id}", str, examples=table({"id": [1], "result": ["y"]}))
    assert type(out) is type(given) and out.select(["id"]).equals(given)
    assert pl.DataFrame(out)["result"].to_list() == ["x", None]
    assert last_text(mock.requests[0].body) == str(2**60 + 1)
    assert "We gave 2 rows" in methods(out)


def test_lists_become_pandas_and_compare_takes_polars(mock):
    agent = Auggie(**mock.options())
    assert agent.map(["a"], "{value}", str)["result"].tolist() == ["x"]
    assert list(agent.map([{"n": 1}], "{n}", str)) == ["n", "result", "error"]
    known = pl.DataFrame({"text": ["a", "b"], "truth": ["x", "y"]})
    assert compare({"one": agent}, known, "{text}", str, gold="truth").summary["accuracy"].tolist() == [0.5]
    with pytest.raises(ValidationError, match="collect"):
        agent.map(known.lazy(), "{text}")


class Kind(Enum):
    CITY = "city"


@dataclass
class Span:
    start: int


@dataclass
class Mention:
    name: str
    kinds: list[Kind]
    span: Span


def mentions(request):
    return json.dumps(
        [{"name": n, "kinds": ["city"], "span": {"start": 0}} for n in request.prompt.split()[1:]]
    )


def test_explode_keeps_empty_rows_and_saves_to_parquet(tmp_path):
    agent, rows = Auggie(model=mentions), {"text": ["Oslo Rome", "", "Bern"]}
    out = agent.map(pd.DataFrame(rows, index=[5, 5, 6]), "In: {text}", list[Mention], explode=True)
    assert (out["name"].tolist(), list(out.index)) == (["Oslo", "Rome", pd.NA, "Bern"], [5, 5, 5, 6])
    assert out["error"].isna().all()
    out.to_parquet(tmp_path / "out.parquet")
    assert pd.read_parquet(tmp_path / "out.parquet").attrs == out.attrs
    other = agent.map(pl.DataFrame(rows), "In: {text}", list[Mention], explode=True)
    assert other["span"].to_list() == [{"start": 0}, {"start": 0}, None, {"start": 0}]
    shown = agent.estimate(
        [{"text": "Graz"}], "In: {text}", list[Mention], explode=True, examples=out
    ).prompts[0]
    assert shown.count("In: Oslo Rome") == 1 and shown.count('"name"') == 3 and "\n[]\n" in shown
    with pytest.raises(ValidationError, match="list"):
        agent.map(["a"], "{value}", Mention, explode=True)


@dataclass
class Loose:
    part: Any


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
@pytest.mark.parametrize(
    "parts",
    [[[1, "a"]], [[1], ["a"]], [{}], [{"a": 1}, {"b": 2}], [{"a": [{}]}], [{"a": 1}, {"a": "x"}], [2**70]],
)
def test_exploded_values_that_share_no_type_save_to_parquet_as_json(table, parts):
    agent, file = Auggie(model=lambda request: json.dumps([{"part": part} for part in parts])), io.BytesIO()
    out = agent.map(table({"text": ["a"]}), "{text}", list[Loose], explode=True)
    out.write_parquet(file) if table is pl.DataFrame else pq.write_table(pa.table(out), file)
    assert [json.loads(str(cell)) for cell in pq.read_table(file)["part"].to_pylist()] == parts


@pytest.mark.parametrize("wire", ["openai", "anthropic", "openai-responses"])
def test_pictures_and_pdfs_go_as_such(mock, wire, tmp_path):
    (tmp_path / "a.pdf").write_bytes(PDF)
    rows = [{"photo": Image.new("RGB", (2, 2)), "paper": str(tmp_path / "a.pdf")}]
    agent = Auggie(**mock.options() | {"model": f"{wire}:mock"})
    assert agent.map(rows, "See {photo}", str, files="paper")["result"].tolist() == ["x"]
    sent = json.dumps(mock.requests[0].body)
    assert "See [picture 1]\\n[file 2]" in sent and "image/png" in sent and "application/pdf" in sent
    assert str(tmp_path) not in sent


def test_a_file_counts_by_its_content_and_a_missing_one_fails_alone(mock, tmp_path):
    for name, colour in {"a": "red", "b": "blue", "c": "red"}.items():
        (tmp_path / name).write_bytes(png(colour))
    agent, paths = Auggie(**mock.options()), [tmp_path / name for name in "abcd"]
    options = {"files": ["value"], "checkpoint": tmp_path / "rows"}
    assert agent.estimate(paths, "What is it?", str, **options).calls == 2
    for changed, calls in ((False, 2), (False, 2), (True, 3)):
        if changed:
            paths[1].write_bytes(png("green"))
        out = agent.map(paths, "What is it?", str, **options)
        assert len(mock.requests) == calls and "Cannot read" in out["error"][3]


def test_a_file_is_read_when_its_row_is_asked(tmp_path):
    def model(request):
        (tmp_path / "b").write_bytes(png("blue"))
        return "x"

    (tmp_path / "a").write_bytes(png("red"))
    out = Auggie(model=model).map(
        [tmp_path / "a", tmp_path / "b"], "{value}", str, files="value", concurrency=1
    )
    assert out["result"].tolist() == ["x", "x"]


def test_a_model_that_takes_no_pdfs_is_said_to_take_none():
    refusal = Raw({"error": {"message": "This model does not support file input."}}, 400)
    with MockModel(reply=lambda body: refusal) as mock, pytest.raises(ValidationError, match="takes no PDFs"):
        Auggie(**mock.options()).map([PDF], "{value}", str)


def test_a_model_that_takes_no_pictures_is_sent_one_row():
    refusal = Raw({"error": {"message": "This model does not support image input."}}, 400)
    with MockModel(reply=lambda body: refusal) as mock, pytest.raises(ValidationError, match="takes no"):
        Auggie(**mock.options()).map([png((n, 0, 0)) for n in range(9)], "{value}", str)
    assert len(mock.requests) == 1


def test_a_criterion_sees_its_own_row_also_among_equal_prompts(mock, tmp_path):
    def is_quoted(value, row):
        return value in row["source"]

    agent, rows = Auggie(**mock.options()), pd.DataFrame({"text": "same", "source": ["axe", "saw"]})
    options = {"success_criteria": [is_quoted], "max_verification_rounds": 1, "checkpoint": tmp_path / "rows"}
    for _ in range(2):
        assert agent.map(rows, "{text}", str, **options)["result"].tolist() == ["x", pd.NA]
    assert len(mock.requests) == 3
    with pytest.raises(ValidationError, match="under map"):
        agent.run("Quote it.", str, success_criteria=[is_quoted])


def test_the_manifest_says_what_ran_and_holds_no_key(mock, tmp_path):
    mock.checked = False
    agent = Auggie(**mock.options(), system=f"Use {KEY}.", params={"temperature": 0, "api_key": "hush"})
    agent.map(TEXTS, "Say {text}", str, checkpoint=tmp_path / "rows")
    out = agent.map(pa.table(TEXTS), "Say {text}", str, checkpoint=tmp_path / "rows", prefix="p_")
    pq.write_table(out, tmp_path / "out.parquet")
    run = pd.read_parquet(tmp_path / "out.parquet").attrs["augury"]
    assert (run["model"], run["served_models"], run["columns"]) == ("openai:mock", {"mock": 3}, ["p_result"])
    assert run["counts"] == {
        "rows": 4, "done": 3, "failed": 0, "skipped": 1, "unfinished": 0,
        "duplicates": 1, "reused": 3, "replayed": 0, "calls": 0,
    }  # fmt: skip
    assert KEY not in json.dumps(run) and "hush" not in json.dumps(run)
    for words in (
        "Say {text}",
        "3 came from the checkpoint",
        "1 had no input",
        "cost is unknown",
        run["ended"][:4],
    ):
        assert words in methods(out)
    with pytest.raises(ValidationError, match="no manifest"):
        methods(TEXTS)


def test_methods_leaves_out_the_folder_of_a_models_file_and_a_long_list_of_labels():
    agent = Auggie(model=lambda request: Reply("label_1", served_model="/home/ann/small.gguf"))
    said = methods(agent.map(["a"], "{value}", Literal[tuple(f"label_{n}" for n in range(77))]))
    assert "was small.gguf (1 row)" in said and "label_76" not in said and "one of 77 labels" in said


def test_methods_owns_up_to_a_replay(mock, tmp_path):
    try:
        for mode in ("on", "only"):
            replay(mode, tmp_path / "recording.jsonl")
            out = Auggie(**mock.options()).map(["a"], "{value}", str)
    finally:
        replay("off")
    assert "replayed recording of openai:mock" in methods(out) and "were obtained" not in methods(out)


@pytest.mark.parametrize("table", [pl.DataFrame, pa.table, lambda data: pl.Series(data["n"])])
def test_a_function_that_returns_polars_or_arrow_gives_every_row(table):
    def rows() -> object:
        return table({"n": list(range(1000, 1100))})

    def model(request):
        return request.results[0].text if request.results else Reply(tool_calls=[ToolCall("1", "rows")])

    told = str(Auggie(model=model).run("Go.", functions=[rows]))
    assert all(str(n) in told for n in range(1000, 1100))


def test_a_table_in_a_cell_of_polars_keeps_every_row():
    records = [{"n": n} for n in range(100)]
    agent = Auggie(model=lambda request: json.dumps(records))
    assert agent.map(pl.DataFrame({"a": [1]}), "{a}", pd.DataFrame)["result"].to_list() == [records]
