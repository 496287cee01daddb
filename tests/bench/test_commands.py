"""The two commands count and judge correctly. The model is scripted, and nothing here is timed."""

import json
import re
from dataclasses import asdict

import pytest

from tests.bench import __main__ as bench
from tests.bench import quality
from tests.bench.report import Ratio
from tests.bench.tasks import TASKS
from tests.support.mock_model import MockModel, Say, all_text, error


def scripted_answers(body):
    """Right, but for one wrong answer and one task on which it never says anything of use."""
    text = all_text(body)
    task = next(task for task in TASKS if task.prompt in text)
    if task.name == "code":
        return "Hm."
    answer = json.dumps(-1 if task.name == "money" else task.answer, default=asdict)
    if not body.get("tools"):
        return answer
    signal = re.findall(r"Then send `(\w+):", text)[-1]
    return Say(calls=[("send_message", {"thread": "submission", "content": f"{signal}: {answer}"})])


def run_quality(monkeypatch, reply):
    with MockModel(reply=reply) as mock:
        for name, value in mock.environment().items():
            monkeypatch.setenv(name, value)
        return quality.main(["--model", "openai:mock"]), mock.requests


def test_quality_counts_right_answers_calls_and_tokens(monkeypatch, capsys):
    code, requests = run_quality(monkeypatch, scripted_answers)
    printed = capsys.readouterr().out
    team_calls = sum("tools" in request.body for request in requests)
    assert code == 0
    for way, calls in {"One agent": len(requests) - team_calls, "Team of two": team_calls}.items():
        assert f"| {way} | 10 of 12 (83%) | {calls} | {10 * calls:,} | {5 * calls:,} |" in printed
    assert "| money | `26` | wrong: `-1` | wrong: `-1` |" in printed
    assert "| code | `10` | no answer: unreadable | no answer: " in printed


def test_quality_gives_no_score_to_a_model_that_cannot_be_reached(monkeypatch, capsys):
    code, _ = run_quality(monkeypatch, error(401, "Bad key."))
    printed = capsys.readouterr()
    assert code == 1 and not printed.out and "No score" in printed.err


def test_a_benchmark_that_needs_no_peer_prints_its_table(capsys):
    assert bench.main(["attention", "--quick"]) == 0
    assert re.search(r"chars \| 0\.\d+ \| ≤ 0\.7 \| not judged \|", capsys.readouterr().out)


@pytest.mark.parametrize(
    ("target", "verdict"),
    [
        ({"at_most": 0.5}, "met"),
        ({"at_most": 0.4}, "**missed**"),
        ({"at_least": 0.5}, "met"),
        ({"at_least": 0.6}, "**missed**"),
        ({}, ""),
    ],
)
def test_a_ratio_is_judged_by_its_target(target, verdict):
    assert Ratio("Time", 1, 2, "peer", "s", **target).cells(judged=True)[-1] == verdict
