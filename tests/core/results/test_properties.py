"""Generated types and values, through every spelling of a reply."""

import dataclasses
import datetime as dt
import enum
import json
from decimal import Decimal
from typing import Literal, TypedDict

import pydantic
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator as Schema

from augury_core import AugmentParseError
from augury_core.results.result_type import result_type

seeded = settings(derandomize=True, deadline=None, max_examples=120, suppress_health_check=list(HealthCheck))

OPEN, CLOSE = "<augment-agent-result>", "</augment-agent-result>"
TRAPS = [
    OPEN,
    CLOSE,
    "<augment-agent-message>",
    "</think>",
    "```",
    '{"result": 1}',
    *"\"'\\[]{}(),:\n",
    "true",
]
texts = st.lists(st.sampled_from(TRAPS) | st.text(max_size=4), max_size=4).map("".join)
Colour = enum.Enum("Colour", {"RED": "red", "DARK": "dark blue"})

# Each is a type, and the strategy for its values.
LEAVES = [
    (int, st.integers()),
    (float, st.floats(allow_nan=False, allow_infinity=False)),
    (bool, st.booleans()),
    (str, texts),
    (Colour, st.sampled_from(Colour)),
    (Literal["a", 2], st.sampled_from(["a", 2])),
    (dt.date, st.dates()),
    (dt.datetime, st.datetimes().map(lambda moment: moment.replace(fold=0))),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
]


def record(kind, fields):
    hints = {name: annotation for name, (annotation, _) in fields.items()}
    if kind == "dataclass":
        cls = dataclasses.make_dataclass("Record", hints.items())
    elif kind == "model":
        try:
            cls = pydantic.create_model("Model", **{name: (hint, ...) for name, hint in hints.items()})
        except pydantic.PydanticUserError as error:
            # Before Python 3.12, nobody can define a model that holds a typing.TypedDict.
            assert error.code == "typed-dict-version"
            return record("dataclass", fields)
    else:
        cls = TypedDict("Typed", hints)
    values = st.fixed_dictionaries({name: values for name, (_, values) in fields.items()})
    return cls, values.map(lambda arguments: cls(**{name: arguments[name] for name in hints}))


def around(inner):
    fields = st.dictionaries(st.sampled_from(["a", "b", "result"]), inner, min_size=1)
    return st.one_of(
        inner.map(lambda t: (list[t[0]], st.lists(t[1], max_size=3))),
        inner.map(lambda t: (dict[str, t[0]], st.dictionaries(texts, t[1], max_size=3))),
        inner.map(lambda t: (t[0] | None, st.none() | t[1])),
        st.builds(lambda a, b: (tuple[a[0], b[0]], st.tuples(a[1], b[1])), inner, inner),
        st.builds(record, st.sampled_from(["dataclass", "model", "typed"]), fields),
    )


types = st.recursive(st.sampled_from(LEAVES), around, max_leaves=6)
typed_values = types.flatmap(lambda t: st.tuples(st.just(t[0]), t[1]))


def spellings(wanted, data):
    """As a back end asks: in tags the value itself, and else the object of ``object_schema``."""
    asked = data if wanted.answer.object_schema is wanted.answer.schema else {"result": data}
    Schema(wanted.answer.object_schema).validate(asked)
    for spell in (json.dumps, repr, lambda part: json.dumps(part, indent=2, ensure_ascii=False)):
        yield spell(asked)
        yield f"```json\n{spell(asked)}\n```"
        yield f"Here it is:\n{spell(asked)}\nThat's all."
        yield f"Sure.\n```\n{spell(asked)}\n```\nAnything else?"
        yield f'<think>Perhaps {{"result": 0}}?</think>\n{spell(asked)}'
        if wanted.annotation is not str:
            yield f"<augment-agent-message>Done.</augment-agent-message>\n{OPEN}\n{spell(data)}\n{CLOSE}"
            yield f"Well: {OPEN}```json\n{spell(data)}\n```{CLOSE} Bye."
        if not isinstance(data, dict):
            yield spell(data)


@seeded
@given(typed_values)
def test_a_value_comes_back_equal_through_every_spelling(typed_value):
    annotation, value = typed_value
    wanted = result_type(annotation)
    for reply in spellings(wanted, wanted.dump(value)):
        parsed = wanted.read(reply)
        assert repr(parsed.value) == repr(value), reply
        assert wanted.load(parsed.data) == value


@seeded
@given(typed_values, st.randoms(use_true_random=False))
def test_a_mangled_reply_gives_a_valid_value_or_a_parse_error(typed_value, random):
    annotation, value = typed_value
    wanted = result_type(annotation)
    for reply in spellings(wanted, wanted.dump(value)):
        start = random.randint(0, len(reply))
        end = random.choice([start, start + 1, len(reply)])
        mangled = reply[:start] + random.choice([*TRAPS, "", "\x00", "\ud800", "1e999", "-"]) + reply[end:]
        for reader in (wanted, result_type(None)):
            try:
                parsed = reader.read(mangled)
            except AugmentParseError as error:
                assert 0 < len(str(error)) <= 1800
            else:
                if reader is wanted:
                    Schema(wanted.answer.schema).validate(wanted.dump(parsed.value))
                else:
                    assert type(parsed.value) in (int, float, bool, str, list, dict)
