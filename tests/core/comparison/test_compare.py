"""``compare`` on scripted models."""

import asyncio
import enum
import io
import itertools
import json
import os
import signal
from dataclasses import dataclass
from datetime import date
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from PIL import Image
from scipy import stats
from sklearn import metrics

from augury_core import (
    Auggie,
    AuthenticationError,
    Reply,
    Team,
    Usage,
    ValidationError,
    acompare,
    compare,
    methods,
)
from tests.support.mock_model import MockModel

Topic = Literal["bug", "praise", "other"]
TRUTH = ["bug", "praise", "other", "bug"] * 5
ROWS = pd.DataFrame({"text": [f"t{n}" for n in range(20)], "truth": TRUTH}, index=[7] * 20)
PRICES = {"input": 1000, "output": 0}


class Kind(enum.Enum):
    BUG = "bug"
    PRAISE = "praise"


@dataclass
class Ticket:
    topic: Kind
    urgent: bool
    why: str


def scripted(answer, calls=None, **options):
    """An agent whose reply to the prompt ``t7`` is ``answer(7)`` as JSON."""
    note = (calls if calls is not None else []).append

    async def model(request):
        number = int(request.history[0].text.split()[0][1:])
        note(number)
        return Reply(json.dumps({"result": answer(number)}), usage=Usage(10, 0, 2))

    return Auggie(model=model, **options)


def right(number):
    return TRUTH[number]


def poor(number):
    return "nonsense" if number == 0 else "other" if number < 8 else TRUTH[number]


def test_the_summary_has_scikit_learns_figures_and_counts_a_failed_row_as_wrong():
    setups = {"poor": {"agent": scripted(poor), "max_retries": 0}, "good": scripted(right, prices=PRICES)}
    result = compare(setups, ROWS, "{text}", Topic, gold="truth")

    given, (first, second) = [poor(n) for n in range(20)], result.summary.itertuples()
    assert (first.n, first.failed, first.accuracy, first.gain, first.tokens) == (20, 1, 0.7, 0, 240)
    assert (first.low, first.high) == pytest.approx(stats.binomtest(14, 20).proportion_ci(method="wilson"))
    assert first.kappa == pytest.approx(metrics.cohen_kappa_score(TRUTH, given))
    assert first.macro_f1 == pytest.approx(metrics.f1_score(TRUTH, given, labels=TRUTH[:3], average="macro"))
    assert 0 < second.gain_low < second.gain == pytest.approx(0.3)
    assert np.isnan(first.cost) and second.cost == pytest.approx(0.2)
    table = result.confusion("poor")
    assert list(table) == ["bug", "praise", "other", "(failed)"]
    assert (table == metrics.confusion_matrix(TRUTH, given, labels=[*TRUTH[:3], "nonsense"])[:3]).all(
        axis=None
    )
    assert result.rows.groupby("setup")["correct"].sum().to_dict() == {"poor": 14, "good": 20}
    assert result.disagreements()["text"].tolist() == ["t0", "t1", "t3", "t4", "t5", "t7"]
    assert result.disagreements()["poor"].tolist()[:2] == ["(failed)", "other"]
    assert result.manifests["good"]["usage"]["input_tokens"] == 200
    assert "poor failed 1 time, counted as wrong" in repr(result)


def test_the_plot_uses_tokens_where_a_cost_is_unknown_and_says_so():
    setups = {"$a^$": scripted(right, prices=PRICES), "_b": scripted(right, prices=PRICES)}
    priced = compare(setups, ROWS, "{text}", Topic, gold="truth").plot()
    mixed = compare(setups | {"c": scripted(right)}, ROWS, "{text}", Topic, gold="truth").plot()

    assert priced._repr_png_() and priced.axes[0].lines[0].get_xydata()[0] == pytest.approx([0.2, 1])
    assert [text.get_text() for text in priced.legends[0].get_texts()] == list(setups)
    assert mixed.axes[0].lines[0].get_xydata()[0] == pytest.approx([240, 1])
    assert "unknown" in mixed.axes[0].get_xlabel()
    assert Image.open(io.BytesIO(priced._repr_png_()[0])).getpixel((0, 0))[3] == 0  # The theme shows through.


@pytest.mark.parametrize(
    ("wanted", "answers", "gold"),
    [
        (Topic, ["bug", "praise"], [" BUG", "Praise\xa0"]),
        (Kind, ["bug", "praise"], [Kind.BUG, "PRAISE"]),
        (bool, [True, False], [1, 0]),
        (bool, [True, False], ["TRUE ", "no"]),
        (bool, [True, False], np.array([1.0, 0.0])),
        (Literal[0, 1], [1, 0], [True, False]),
        (Literal["1", "2"], ["1", "2"], [1.0, 2.0]),
        (Literal["a", "A"], ["a", "A"], ["a ", " A"]),
        (int, [3, 2**60 + 1], ["3.0", str(2**60 + 1)]),
        (float, [0.1, 2], [" 0.10", 2]),
        (str, ["New York", "404"], ["new  york ", 404.0]),
        (None, [42, "Paris"], ["42", "paris"]),
        (date, ["2024-01-02", "2024-02-01"], [pd.Timestamp("2024-01-02"), " 2024-02-01"]),
        (set[Topic], [["bug", "other"], []], ["['Other', 'bug']", []]),
    ],
)
def test_gold_as_people_keep_it_scores_as_clean_gold(wanted, answers, gold):
    frame = pd.DataFrame({"text": ["t0", "t1"], "truth": gold})
    setups = {"right": scripted(answers.__getitem__), "swapped": scripted(answers[::-1].__getitem__)}
    if wanted is None:
        setups = {
            name: scripted_untyped(each) for name, each in (("right", answers), ("swapped", answers[::-1]))
        }
    assert compare(setups, frame, "{text}", wanted, gold="truth").summary["accuracy"].tolist() == [1, 0]


def scripted_untyped(answers):
    return Auggie(model=lambda request: json.dumps(answers[int(request.history[0].text[1])]))


def test_a_row_with_blank_gold_is_not_asked_and_that_is_said():
    calls, frame = [], ROWS.assign(truth=[None, " ", np.nan, *TRUTH[3:]])
    with pytest.warns(UserWarning, match="blank in 3 rows: not scored"):
        result = compare({"a": scripted(right, calls)}, frame, "{text}", Topic, gold="truth")
    assert (result.summary.loc["a", ["n", "accuracy"]].tolist(), min(calls)) == ([17, 1], 3)


def test_blank_gold_is_none_where_the_type_allows_that():
    with pytest.warns(UserWarning, match="read as None"):
        frame = pd.DataFrame({"text": ["t0", "t1"], "truth": [None, "bug"]})
        result = compare({"a": scripted(lambda n: None)}, frame, "{text}", Topic | None, gold="truth")
    assert result.summary.loc["a", ["n", "failed", "accuracy"]].tolist() == [2, 0, 0.5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frame": ROWS.assign(truth=["bugg", "spam", *TRUTH[2:]])}, "Row 7: 'bugg' is not.*'spam'"),
        ({"frame": ROWS.assign(truth=1.5), "return_type": int}, "1.5 is not integer"),
        ({"frame": ROWS.assign(truth="01/02/2024"), "return_type": date}, "ISO 8601"),
        ({"frame": ROWS.assign(truth="12.000"), "return_type": int}, "'12.000' is not integer"),
        ({"frame": ROWS.assign(truth=None)}, "is blank"),
        ({"gold": "Truth"}, "not a column"),
        ({"gold": ROWS["truth"]}, "a Series, which is not a column"),
        ({"gold": {}}, "a dict, which is not a column"),
        ({"gold": None}, "Give gold="),
        ({"score": lambda value: True}, "cannot be called with a value and its row"),
        ({"checkpoint": True}, "path of a file"),
        ({"last": {"prompt": "{text} {truth}"}}, "show the model the right answers"),
        ({"last": {"examples": [("t", "bug")], "embed": 3}}, "embed= takes a function"),
        ({"last": {"examples": [("t", "bug")], "embed": lambda texts: [[1.0]]}}, "a vector .* for each text"),
        ({"return_type": Ticket}, "Say which of them"),
        ({"repeats": 0}, "repeats"),
        ({"last": "openai:mock"}, "must be an agent"),
        ({"last": {"sample": 5}}, "cannot have 'sample'"),
        ({"last": {"prompt": "{txt}"}}, "Did you mean"),
        ({"last": {"samples": 0}}, "set-up 'b': .*samples"),
        ({"last": {"examples": ROWS}}, "set-up 'b': examples= needs the column 'result'"),
    ],
)
def test_a_mistake_is_reported_before_any_call(change, message):
    agent = scripted(right, calls := [])
    given = {"frame": ROWS, "prompt": "{text}", "return_type": Topic, "gold": "truth", "last": {}} | change
    last = given.pop("last")
    with pytest.raises(ValidationError, match=message):
        compare({"a": agent, "b": {"agent": agent} | last if isinstance(last, dict) else last}, **given)
    assert not calls


def test_a_record_is_scored_whole_and_by_field_also_with_gold_named_as_its_field():
    frame = pd.DataFrame({"text": ["t0", "t1", "t2"], "topic": ["bug", "Bug", "praise"], "hot": [1, 0, None]})
    agent = scripted(lambda n: {"topic": "bug", "urgent": True, "why": "So."})
    with pytest.warns(UserWarning, match="'hot' is blank in 1 row"):
        result = compare({"a": agent}, frame, "{text}", Ticket, gold={"topic": "topic", "urgent": "hot"})
    assert result.summary["accuracy"].tolist() == [1 / 3]
    assert result.fields.loc["a", ["n", "accuracy"]].to_numpy().tolist() == [[3, 2 / 3], [2, 0.5]]
    assert result.confusion("a", "urgent").to_numpy().tolist() == [[1, 0], [1, 0]]
    assert result.rows[["topic_given", "topic", "why"]].iloc[2].tolist() == ["praise", "bug", "So."]
    assert "urgent" in result._repr_html_()


def test_the_methods_of_a_setup_do_not_pass_repeats_for_rows_or_promise_more_examples_than_exist():
    setups = {"a": {"agent": Auggie(model=lambda request: "bug"), "examples": [("t", "bug"), ("u", "other")]}}
    said = methods(compare(setups, ROWS[:2], "{text}", Topic, gold="truth", repeats=3).manifests["a"])
    assert "We gave 6 rows" in said and "asked 3 times" in said
    assert "up to 2 of 2 labelled examples" in said and "Which model served is unknown" in said


def test_score_is_given_the_typed_value_and_the_row():
    agent = scripted(lambda n: {"topic": "bug", "urgent": True, "why": "So."})
    half = lambda value, row: 0.5 * (value.topic is Kind.BUG and row["truth"] == "bug")  # noqa: E731
    assert compare({"a": agent}, ROWS, "{text}", Ticket, score=half).summary["accuracy"].tolist() == [0.25]
    with pytest.raises(ValidationError, match="score= gave None"):
        compare({"a": agent}, ROWS, "{text}", Ticket, score=lambda value, row: None)


@pytest.fixture
def guesser(monkeypatch):
    """An agent on a server that gives each label in turn, and the requests that it got."""
    guesses = itertools.cycle(TRUTH[:3])
    with MockModel(reply=lambda body: json.dumps({"result": next(guesses)})) as mock:
        for name, value in mock.environment().items():
            monkeypatch.setenv(name, value)
        yield Auggie(model="openai:mock", prices=PRICES), mock.requests


def test_equal_setups_and_repeats_are_independent_and_resume_from_one_file(tmp_path, guesser):
    agent, calls = guesser

    def study(names, repeats):
        calls.clear()
        setups = dict.fromkeys(names, agent)
        return compare(
            setups, ROWS, "{text}", Topic, gold="truth", repeats=repeats, checkpoint=tmp_path / "c"
        )

    first = study("ab", 2)
    assert len(calls) == 80 and first.summary["n"].tolist() == [20, 20] and len(first.disagreements())
    again = study("acb", 2)
    assert len(calls) == 40 and [path.name for path in tmp_path.iterdir()] == ["c"]
    same = first.summary.columns.drop("seconds")
    pd.testing.assert_frame_equal(again.summary.loc[["a", "b"], same], first.summary[same])
    assert study("a", 3).summary["cost"].tolist() == pytest.approx([0.6]) and len(calls) == 20


def test_the_time_of_rows_from_the_checkpoint_counts(tmp_path, guesser):
    agent, path = guesser[0], tmp_path / "c"
    compare({"a": agent}, ROWS, "{text}", Topic, gold="truth", checkpoint=path)
    header, *lines = path.read_text().splitlines()
    assert all(json.loads(line)["seconds"] > 0 for line in lines)
    path.write_text("\n".join([header, *(json.dumps(json.loads(line) | {"seconds": 1e6}) for line in lines)]))
    resumed = compare({"a": agent}, ROWS[:5], "{text}", Topic, gold="truth", checkpoint=path)
    assert resumed.summary["seconds"].tolist() == pytest.approx([5e6], rel=0.01)


@pytest.mark.parametrize("how", ["stop", "interrupt"])
def test_a_stop_keeps_what_is_done_and_scores_no_row_that_was_not_asked(how):
    async def model(request):
        if (number := int(request.history[0].text.split()[0][1:])) == 8:
            agent.stop() if how == "stop" else os.kill(os.getpid(), signal.SIGINT)
            await asyncio.Event().wait()
        return json.dumps(right(number))

    agent = Auggie(model=model)
    setups = {"a": scripted(lambda n: "bug"), "b": agent, "c": scripted(right, calls := [])}
    with pytest.warns(UserWarning, match="lacks"):
        result = compare(setups, ROWS, "{text}", Topic, gold="truth", concurrency=1)

    figures = result.summary[["n", "failed", "unasked", "accuracy", "gain"]].fillna(-1).to_numpy().tolist()
    assert figures == [[20, 0, 0, 0.5, 0], [8, 0, 12, 1, 0.5], [0, 0, 20, -1, -1]] and not calls
    assert result.rows["correct"].isna().sum() == result.rows["error"].notna().sum() == 32
    assert "b lacks 12 of 20 answers" in result._repr_html_() and result.plot()._repr_png_()
    assert len(result.disagreements()) == 4


async def test_a_spent_budget_or_a_bad_key_ends_only_its_own_setup():
    def refuse(number):
        raise AuthenticationError("Bad <b>key</b>.")

    frugal = {"agent": scripted(right), "budget": {"tokens": 30}, "concurrency": 1}
    setups = {"frugal": frugal, "locked": scripted(refuse), "whole": scripted(right)}
    with pytest.warns(UserWarning, match="lacks"):
        result = await acompare(setups, ROWS, "{text}", Topic, gold="truth")
    assert result.summary["n"].tolist() == [3, 0, 20] and "Bad &lt;b&gt;key" in result._repr_html_()
    with pytest.raises(AuthenticationError):
        await acompare({"locked": setups["locked"]}, ROWS, "{text}", Topic, gold="truth")


def test_a_team_and_a_vote_are_setups_too_over_an_arrow_table(tmp_path, guesser):
    agent, calls = guesser
    team = Team.from_dict({"agents": [{"id": "ann", "model": "openai:mock", "prices": PRICES}]})
    setups = {"voted": {"agent": agent, "samples": 3}, "team": team, "twin": team}

    def study():
        rows = pa.table(ROWS[:2].to_dict("list"))
        return compare(setups, rows, "{text}", Topic, gold="truth", repeats=2, checkpoint=tmp_path / "c")

    first, paid = study(), len(calls)
    assert first.summary[["n", "failed", "unasked"]].to_numpy().tolist() == [[2, 0, 0]] * 3
    assert first.rows["session"].nunique() == 8 and first.rows["agreement"].count() == 4
    assert first.summary["cost"].sum() == pytest.approx(paid * 0.01)
    assert study().summary["cost"].sum() == pytest.approx(paid * 0.01) and len(calls) == paid


@pytest.mark.parametrize("score", [lambda value, row: 1 / value, lambda value, row: value or None])
def test_a_score_that_fails_once_leaves_that_answer_out_and_loses_no_other(score):
    setups = {"a": Auggie(model=lambda request: "1"), "b": Auggie(model=lambda request: request.prompt)}
    with pytest.warns(UserWarning, match="b has 1 answer that could not be scored. score="):
        result = compare(setups, [0, 1], "{value}", float, score=score)
    assert result.summary[["n", "failed"]].values.tolist() == [[2, 0], [1, 0]]


def test_a_score_that_never_works_ends_the_comparison_before_the_next_setup():
    setups = {name: Auggie(model=lambda request: "1") for name in "ab"}
    with pytest.raises(ValidationError, match="score= raised AttributeError"):
        compare(setups, [0, 1], "{value}", float, score=lambda value, row: row.typo)
    assert setups["b"].usage().empty
