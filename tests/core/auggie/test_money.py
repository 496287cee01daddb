"""Costs and budgets, on scripted models."""

import json
from decimal import Decimal

import genai_prices
import pandas as pd
import pytest

from augury_core import (
    Auggie,
    BudgetExceededError,
    Reply,
    Session,
    Team,
    ToolCall,
    Usage,
    ValidationError,
    replay,
)
from augury_core.models.backend import ModelSettings
from augury_core.models.choice import resolve
from augury_core.models.prices import Prices
from augury_core.transcript import labels
from tests.support.mock_model import Say

DIME = {"input": 100_000, "output": 0}
"""With ``one``, each call costs $0.10."""


def one(request):
    return Reply("x" if "bad" in request.history[0].text else "1", usage=Usage(1, None, 1))


def busy(request):
    return Reply(tool_calls=[ToolCall("1", "read_resource", {})], usage=Usage(1, None, 1))


def cost(model, usage, served="", **settings):
    """Of a reply that is made up here. Nothing is called."""
    given = ModelSettings(model=model, **settings)
    return Prices(given, resolve(given)).charged(Reply(usage=usage, served_model=served)).cost


def rows(*texts):
    return pd.DataFrame({"n": list(texts)})


@pytest.mark.parametrize("read", [5000, 200_000, 200_001])
@pytest.mark.parametrize(
    "model", ["openai:gpt-4o-mini", "anthropic:claude-sonnet-4-5", "openrouter:openai/gpt-4o"]
)
def test_a_listed_model_costs_what_genai_prices_works_out(model, read):
    provider, _, name = model.partition(":")
    used = genai_prices.Usage(
        input_tokens=read, cache_read_tokens=900, cache_write_tokens=70, output_tokens=300
    )
    expected = genai_prices.calc_price(used, name, provider_id=provider).total_price
    assert expected > Decimal(0)
    assert cost(model, Usage(read, 900, 300, 100, 70)) == pytest.approx(float(expected))


@pytest.mark.parametrize(
    ("model", "served", "settings", "expected"),
    [
        ("openai:gpt-4o-mini", "gpt-4o-mini-2024-07-18", {"api_url": "http://127.0.0.1:1"}, 0.15),
        ("openai:my-alias", "openai/gpt-4o-mini", {"api_url": "http://127.0.0.1:1"}, 0.15),
        ("openai:gpt-4o-mini", "qwen.gguf", {"api_url": "http://127.0.0.1:1"}, None),
        ("openai:gpt-oss-120b", "", {"api_url": "http://127.0.0.1:1"}, None),
        ("openai:gpt-4o-mini", "gpt-4o", {}, 2.5),
        ("openai:gpt-4o-mini", "", {"params": {"service_tier": "priority"}}, None),
        ("openai:no-such-model", "", {}, None),
        ("ollama:gpt-4o-mini", "", {}, None),
        ("local", "", {}, None),
        ("local", "", {"prices": {"input": 0, "output": 0}}, 0),
    ],
)
def test_a_price_goes_by_who_answered_and_where(model, served, settings, expected):
    assert cost(model, Usage(10**6, 0, 0), served, **settings) == expected


def test_usage_has_the_cost_by_the_users_prices_and_none_without_counts(mock):
    mock.queue(Say("1", usage=(1000, 400, 100)), Say("1", usage=None))
    with Auggie(**mock.options(), prices={"input": 2, "output": 10, "cached": 0.5}) as agent:
        agent.run("a", int), agent.run("b", int)
    usage = agent.usage()
    assert usage.cost[0] == pytest.approx(0.0024) and pd.isna(usage.cost[1])
    assert (usage.served_model[0], usage.retries[0]) == ("mock", 0)


@pytest.mark.parametrize(
    "given",
    [
        {"rpm": 0},
        {"tpm": "9"},
        {"rpm": True},
        {"prices": {"input": 1}},
        {"prices": {"input": 1, "output": -1}},
    ],
)
def test_prices_and_rates_that_cannot_be_meant_are_refused(given):
    with pytest.raises(ValidationError, match=next(iter(given))):
        Auggie(model=one, **given)


def test_a_total_with_an_unknown_part_is_unknown():
    agents = [{"id": "a", "model": one, "prices": DIME}, {"id": "b", "model": lambda request: "no counts"}]
    result = Team.from_dict({"task": "Go", "agents": agents}).run()
    assert (result.cost, result.usage.cost_at_least) == (None, pytest.approx(0.1))
    assert labels.cost(result.usage) == "at least $0.10"


def test_a_cap_in_dollars_without_a_price_is_refused_before_any_call(mock, agent):
    backend = {"type": "openai", "model": "mock", "base_url": mock.url}
    team = Team.from_dict({"task": "Go", "budget": {"usd": 1}, "agents": [{"id": "a", "backend": backend}]})
    for start in (
        lambda: agent.run("a", int, budget={"usd": 1}),
        lambda: agent.map(rows("a"), "{n}", int, budget={"usd": 1}),
        team.run,
    ):
        with pytest.raises(ValidationError, match="price of openai:mock"):
            start()
    assert not mock.requests


def test_a_run_makes_no_call_past_its_budget_and_keeps_a_value_that_it_paid_for():
    agent = Auggie(model=one, prices=DIME)
    with pytest.raises(BudgetExceededError, match=r"\$1 ran out"):
        agent.run("bad", int, max_retries=50, budget={"usd": 1})
    assert len(agent.usage()) == 10
    assert agent.run("good", int, budget={"usd": 0.01}) == 1


def test_a_team_ends_its_turn_at_the_budget_and_shows_the_cost(tmp_path):
    agents = [{"id": "a", "model": busy, "prices": DIME}]
    with Team.from_dict({"task": "Go", "budget": {"usd": 0.25}, "agents": agents}).start() as session:
        result = session.wait()
    assert (result.reason, result.steps, result.cost) == ("budget", 3, pytest.approx(0.3))
    assert "cost=0.3" in repr(result)
    Session.open(session.id, models={"a": busy}).export(tmp_path / "page.html")
    assert "$0.30" in (tmp_path / "page.html").read_text()


def test_a_budget_stops_the_work_where_a_cost_proves_unknown():
    def mute(request):
        return Reply("1", tool_calls=busy(request).tool_calls * bool(request.tools))

    out = Auggie(model=mute, prices=DIME).map(rows("a", "b"), "{n}", int, concurrency=1, budget={"usd": 9})
    assert "is not known" in out.error[1]
    agents = [{"id": "a", "model": mute, "prices": DIME}]
    result = Team.from_dict({"task": "Go", "budget": {"usd": 9}, "agents": agents}).run()
    assert (result.reason, result.steps) == ("budget", 1) and "is not known" in result.detail


def test_a_resumed_map_knows_what_it_cost_in_all(tmp_path):
    path = tmp_path / "rows.jsonl"

    def label(**options):
        agent, frame = (
            Auggie(model=one, prices=DIME, **options.pop("pace", {})),
            rows("bad", "a", "a", "b", "c"),
        )
        out = agent.map(frame, "{n}", int, concurrency=1, max_retries=0, checkpoint=path, **options)
        return len(agent.usage()), out.attrs["augury"]["usage"]["cost"]

    assert label(budget={"usd": 0.2}) == (2, pytest.approx(0.2))
    assert label(pace={"rpm": 9000}) == (3, pytest.approx(0.5))
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps({k: v for k, v in x.items() if k != "usage"}) + "\n" for x in lines))
    assert label() == (1, None)


def test_a_replay_shows_what_it_cost_when_it_was_recorded(tmp_path):
    def work(prices):
        agent = Auggie(model=one, prices=prices)
        agent.run("a", int, budget={"usd": 1})
        team = Team.from_dict({"task": "Go", "agents": [{"id": "a", "model": one, "prices": prices}]})
        return agent.usage(), team.run().usage

    try:
        replay("on", tmp_path / "runs.jsonl")
        assert labels.cost(work(DIME)[1]) == "$0.10"
        replay("only", tmp_path / "runs.jsonl")
        usage, total = work({"input": 1, "output": 1})
    finally:
        replay("off")
    assert usage.cost.tolist() == [pytest.approx(0.1)]
    assert labels.cost(total) == "$0.10 when recorded"


@pytest.mark.parametrize(
    ("system", "examples"), [("Be exact. " * 400, None), (None, [("a long one " * 400, "yes")])]
)
def test_a_token_budget_counts_all_that_is_sent_to_a_model_that_counts_nothing(system, examples):
    agent = Auggie(model=lambda request: "yes", system=system)
    rows = agent.map([*"abcde"], "{value}", str, examples=examples, budget={"tokens": 1500}, concurrency=1)
    assert rows["result"].notna().sum() == 2
