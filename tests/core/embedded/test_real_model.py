"""The default model, with its real weights."""

from dataclasses import dataclass
from typing import Literal

import pytest

from augury_core import Auggie
from tests.support.embedded import need_model

# The first test may have to download and convert the model.
pytestmark = [pytest.mark.embedded, pytest.mark.timeout(900)]


@pytest.fixture(scope="module")
def agent():
    need_model()
    with Auggie(model="local") as agent:
        yield agent


@dataclass
class Order:
    customer: str
    item: str
    quantity: int
    shipping: Literal["standard", "express"]


def test_text_becomes_a_dataclass(agent):
    order = agent.run("Extract the order: Maria wants 12 candles, sent by express.", return_type=Order)
    assert order == Order("Maria", "candles", 12, "express")
    assert agent.usage().iloc[-1].output_tokens > 0


def test_a_type_is_inferred(agent):
    assert agent.run("What is 15 + 27?") == 42


def test_the_answer_comes_from_a_function(agent):
    asked = []

    def stock(item: str) -> int:
        """How many of an item are in the warehouse."""
        asked.append(item)
        return 417

    assert agent.run("How many bolts are in the warehouse?", return_type=int, functions=[stock]) == 417
    assert "bolt" in asked[0]


def test_a_session_remembers_and_is_not_read_again(agent):
    with agent.session() as session:
        session.run("My locker's number is 731. What is its number?", return_type=int)
        assert session.run("What is the capital of France?", return_type=str) == "Paris"
        assert session.run("Which locker is mine?", return_type=int) == 731
    usage = agent.usage()
    assert usage.cached_tokens.iloc[-1] >= usage.input_tokens.iloc[-2]


def test_a_success_criterion_is_verified(agent):
    fruits = agent.run(
        "List three fruits.", return_type=list[str], success_criteria=["There are three fruits."]
    )
    assert len(fruits) == 3
    assert '"passed": true' in agent.events().query("event == 'Verified'").data.iloc[-1]
