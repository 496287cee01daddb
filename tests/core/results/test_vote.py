from dataclasses import dataclass
from typing import Literal

import pytest

from augury_core.results.result_type import result_type
from augury_core.results.vote import tally


@dataclass
class Label:
    topic: Literal["card", "loan"]
    reason: str | None
    quotes: list[str]


@dataclass
class Person:
    name: str
    summary: str


@dataclass
class Invoice:
    amount: int
    currency: Literal["EUR", "USD"]


def count(values, annotation):
    return tally(values, result_type(annotation))


@pytest.mark.parametrize(
    ("annotation", "values", "camps"),
    [
        (int, [1, 2, 2], [[1, 2], [0]]),
        (str, ["Paris.", "Lyon", " paris"], [[0, 2], [1]]),
        (None, [1, True, 1.0, "A", "a"], [[0, 2], [3, 4], [1]]),
        (Literal["a", "A"], ["a", "A"], [[0], [1]]),
        (int | None, [None, 3, None], [[0, 2], [1]]),
        (list[str], [["a", "b"], ["c"], ["A", "B"]], [[0, 2], [1]]),
        (set[int], [{1, 9}, {2}, {9, 1}], [[0, 2], [1]]),
        (dict[str, int], [{"a": 1}, {"a": 2}, {"a": 1}], [[0, 2], [1]]),
        (Label, [Label("loan", "x", []), Label("card", "y", ["q"]), Label("card", None, [])], [[1, 2], [0]]),
        (list[Label], [[Label("card", "x", [])], [], [Label("card", "y", [])]], [[0, 2], [1]]),
        (Person, [Person("Bo", "x"), Person("Ada", "y"), Person("ada", "z")], [[1, 2], [0]]),
        (Person, [Person("Bo", "x"), Person("Ada", "y")], [[0], [1]]),
        (list[Person], [[Person("Bo", "x")], [Person("Ada", "y")]], [[0], [1]]),
        (Invoice, [Invoice(1, "EUR"), Invoice(2, "EUR"), Invoice(3, "EUR")], [[0], [1], [2]]),
    ],
)
def test_answers_that_say_the_same_are_one_camp(annotation, values, camps):
    assert count(values, annotation).camps == camps


def test_the_winner_is_the_most_typical_of_its_camp():
    vote = count([Label("card", "odd", []), Label("card", "lost", []), Label("card", "lost", [])], Label)
    assert (vote.winner, len(vote.camps), vote.lead) == (1, 1, 3)


def test_a_tie_has_no_lead_and_the_earliest_answer_stands():
    vote = count([5, 7, 7, 5], int)
    assert (vote.winner, len(vote.camps), vote.lead) == (0, 2, 0)
