"""A value in prose counts only where the reply gives it as the answer. The replies are model-written."""

import datetime as dt
import enum
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

import pytest

from augury_core import Auggie, AugmentParseError
from augury_core.results.result_type import result_type
from tests.support.mock_model import MockModel, last_text

Mood = Literal["positive", "neutral", "negative"]


class Priority(enum.Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Point:
    x: int


@dataclass
class Contact:
    email: str | None = None


ANSWERS = [
    (int, "The answer is 42.", 42),
    (int, "The answer is **42**.", 42),
    (int, "The answer is 1. Anything else?", 1),
    (int, "The answer is 42, let me know if you need more.", 42),
    (int, "The answer is 42 because the rest are not files.", 42),
    (int, "The answer is $42$.", 42),
    (int, "After some thought, 42 is my answer.", 42),
    (int, "Answer: 42", 42),
    (int, "**Result:** `42`", 42),
    (int, "Sure! 42", 42),
    (int, "Sure, 42.", 42),
    (int, "42.", 42),
    (int, "42. Hope that helps!", 42),
    (int, "Here you go:\n\n42\n\nAnything else?", 42),
    (int, "I counted them all.\n```\n42\n```", 42),
    (int, "Six times seven is 42.", 42),
    (int, "It's 42.", 42),
    (int, "There are 42 files in the folder.", 42),
    (int, "I found 3 errors.", 3),
    (int, "The total comes to $42.", 42),
    (int, "I apologize for the error. The answer is 42.", 42),
    (int, "Sorry about that: 42", 42),
    (int, 'I cannot be brief about it. {"result": 42}', 42),
    (float, "Pi is approximately 3.14.", 3.14),
    (float, "It is 21.5 °C.", 21.5),
    (Decimal, "The price is 19.99 euros.", Decimal("19.99")),
    (bool, "True.", True),
    (bool, "Yes, that is true.", True),
    (bool, "No, that's false.", False),
    (bool, "False. There is no such rule in the text.", False),
    (bool, "True, because it has no other divisor.", True),
    (Priority, 'The priority is "high".', Priority.HIGH),
    (Mood, "I would classify it as 'negative'.", "negative"),
    (int | None, "The text gives no age, so the answer is null.", None),
    (str | None, 'The title is "Not Found".', "Not Found"),
    (dt.date, 'It is due on this day: "2027-03-01".', dt.date(2027, 3, 1)),
    (list[int], "The primes [2, 3, 5] are what you want.", [2, 3, 5]),
    (list[int], "Sure! [1, 2] Let me know if that's not right.", [1, 2]),
    (list[int], "The list is [7].", [7]),
    (list[int], "Nothing matches, so the result is [].", []),
    (list[str], 'These failed: ["a", "b"]', ["a", "b"]),
    (tuple[int, int], "The point is (1, 2).", (1, 2)),
    (Point, 'Here it is in JSON format: {"x": 1}', Point(1)),
    (Point, 'The login failed with an error, and I could not see why.\n{"x": 1}', Point(1)),
    (Point, 'Sorry for the error:\n```json\n{"x": 1}\n```', Point(1)),
    (Contact, "{}", Contact()),
    (Contact, '{"email": null, "note": "none given"}', Contact()),
    (int, '{"result": 42, "error": null}', 42),
]

MENTIONS = {
    int: [
        "Error 404",
        "Error: 404",
        "404 Not Found",
        "404: page missing",
        "404. That's an error.",
        "HTTP 503",
        "Status: 500",
        "The command's exit code is 1.",
        "Something went wrong. Code: 7",
        "Rate limit reached. The wait is 30 seconds.",
        "Please try again in 20 seconds.",
        "I can't answer that in 1 step.",
        "In 1 step, I can\u2019t answer that.",
        "I don't know. The last count was 12.",
        "My knowledge ends in 2023.",
        "Let me check the 3 files first.",
        "Step 1: read the file.",
        "1. Open the file.",
        "See section 4.",
        "Section 4 is the answer.",
        "Do you mean Python 3?",
        "So it is 42?",
        "There are 2 ways to read this.",
        "There are 2 readings. Which do you mean?",
        "It is more than 100.",
        "It is at least 5.",
        "If the list is sorted, the answer is 3.",
        "It might be 7.",
        "It is 3 or four.",
        "It is 2 and a half.",
        "It is 5 squared.",
        "It was 3, and now it is four.",
        "42 is not the answer.",
        "For example: 42",
        "<augment-agent-result>Error 404</augment-agent-result>",
        '{"result": 0, "error": "The file is missing."}',
    ],
    float: ["I run on version 3.5.", "The request timed out after 30.0 s.", "Timeout: 2.5"],
    Decimal: ["Your balance is below 0.01, so add credit."],
    bool: [
        "True story: the file is gone.",
        "False positives are common here.",
        "Whether that is true, nobody knows.",
        "I doubt that it is true.",
        "Is it true?",
        "It is true that I have no data.",
        "That is true only for primes.",
        "The flag is true, so the answer is no.",
        "Set verbose to true and run it again.",
        "Error: stream=false",
    ],
    Priority: [
        'You wrote "high". It is low.',
        'The ticket is "high", and I would make it low.',
        'What does "high" mean here?',
        'The word "high" appears twice.',
    ],
    Mood: ['I am unable to tell. The usual label is "neutral".', '"positive" would be wrong.'],
    Literal[1, 2, 3]: ["I need 1 more detail."],
    int | None: ["None shall pass.", "Cannot read properties of null", "TypeError: None"],
    str | None: ['He said "hello" and left.', 'The file "notes.txt" is missing.'],
    dt.date: ['Write dates like "2024-01-31".'],
    list[int]: [
        "Nobody knows [1].",
        "As [3] shows, it is open.",
        "The range (0, 1) has no integers.",
        "I can't open the file, so here is [1, 2].",
        "I cannot open the file. The result is [].",
        "It is not [1, 2].",
        "[1, 2] is wrong.",
        "Give me some numbers, e.g. [1, 2, 3].",
    ],
    dict: [
        'API Error: 529 {"type": "overloaded"}',
        'Error 429\n{"message": "Slow down."}',
        'The request failed with {"status": 500}',
        'Status: 500 {"detail": "Down."}',
        "Use {} for an empty one.",
    ],
    Point: [
        'I have no data. An example:\n```json\n{"x": 1}\n```',
        'It would look like {"x": 1}.',
        'Send it in this format: {"x": 0}',
    ],
    Contact: ['{"error": "Rate limit reached."}', '{"mail": "a@example.com"}'],
    str: ['I cannot reply with {"result": "text"} here.'],
}


@pytest.mark.parametrize(("annotation", "reply", "expected"), ANSWERS)
def test_a_value_that_is_given_as_the_answer_is_read(annotation, reply, expected):
    value = result_type(annotation).read(reply).value
    assert value == expected
    assert type(value) is type(expected)


@pytest.mark.parametrize(
    ("annotation", "reply"),
    [(kind, reply) for kind, replies in MENTIONS.items() for reply in replies],
)
def test_a_value_that_is_only_mentioned_is_refused(annotation, reply):
    with pytest.raises(AugmentParseError):
        result_type(annotation).read(reply)


def test_a_run_asks_again_after_a_mention():
    with MockModel() as mock, Auggie(**mock.options()) as agent:
        mock.queue("Error 404", "The answer is 42.")
        assert agent.run("How many?", int) == 42
        assert "mentions 404" in last_text(mock.requests[1].body)


@pytest.mark.parametrize("piece", ["a", "a ", " ", "\n", ":", ": ", ".", "is ", "sorry for ", "no ", "I "])
def test_a_huge_reply_around_one_number_ends(piece):
    # At this size, anything quadratic runs into the suite's time-out.
    filler = piece * (200_000 // len(piece))
    with pytest.raises(AugmentParseError):
        result_type(int).read(f"x{filler} page 7 of{filler}x")
