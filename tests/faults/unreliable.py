"""A scripted model that stalls, drops, rate-limits and sends garbage, and otherwise answers correctly."""

import json
import random
import re
import threading
from collections import Counter

from tests.support.mock_model import Raw, Say, all_text, error

_NEVER = threading.Event()
_HALF_AN_EVENT = 'data: {"choices": [{"delta": {"content": "{\\"res'
_WRONG_SHAPES = [[], {}, {"choices": 7}, {"choices": [None]}, {"type": "content_block_delta", "index": "x"}]
_WRONG_TEXTS = ["", "one or two", '{"result": [[[', "<augment-agent-result>", "\x1b[2J\x00", "[" * 5000]
FAULTS = {
    "stall": lambda chance: Say("late", gate=_NEVER),
    "stall in mid-stream": lambda chance: Say("The first piece, and no more", midway=_NEVER),
    "drop": lambda chance: Raw(cut=True),
    "drop in mid-stream": lambda chance: Raw(chunks=[_HALF_AN_EVENT], cut=True),
    "rate limit": lambda chance: error(429, "Slow down.", chance.choice([{}, {"retry-after": "0.1"}])),
    "server error": lambda chance: error(chance.choice([400, 500, 503, 529]), "Something broke."),
    "random bytes": lambda chance: Raw(chance.randbytes(300), chance.choice([200, 502])),
    "random stream": lambda chance: Raw(chunks=[b"data: " + chance.randbytes(300) + b"\n\n"]),
    "wrong shape": lambda chance: Raw(chunks=[chance.choice(_WRONG_SHAPES), "data: [DONE]\n\n"]),
    "wrong text": lambda chance: Say(chance.choice(_WRONG_TEXTS)),
    "cut short": lambda chance: Say('{"result": 1', truncated=True),
    "wrong call": lambda chance: Say(calls=[(chance.choice(["double", "send_message", "nothing"]), [None])]),
}


class Unreliable:
    """A ``reply`` for ``MockModel``. It answers "Double N", alone or as a member of a team."""

    def __init__(self, seed, rate=0.25):
        self.chance, self.rate, self.sent = random.Random(seed), rate, Counter()

    def __call__(self, body):
        fault = self.chance.choice(list(FAULTS)) if self.chance.random() < self.rate else None
        self.sent[fault or "sound"] += 1
        return FAULTS[fault](self.chance) if fault else _sound(body)


def _sound(body):
    text, tools = all_text(body), json.dumps(body.get("tools"))
    number = int(re.search(r"Double (\d+)", text)[1])
    if "send_message" in tools:
        moves = text.rpartition("(augury)")[2]
        signal = next((word for word in ("READY:", "APPROVE:", "FINAL:") if word in moves), None)
        message = {"thread": "submission", "content": f"{signal} {2 * number}"}
        return Say(calls=[("send_message", message)]) if signal else "I am waiting."
    if "double" in tools and not any(message["role"] == "assistant" for message in body["messages"]):
        return Say(calls=[("double", {"number": number})])
    return Say(json.dumps({"result": 2 * number}), thought="Twice as much.")
