import datetime
import enum
import typing
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from augury_core.errors import ValidationError
from augury_core.results.result_type import result_type
from augury_core.results.type_expression import is_type, resolve_type
from augury_nb.magics.command import CRITERION, FUNCTION, KERNEL, MODEL, OUT, TYPE, parse

FLAGS = (TYPE, OUT, MODEL, FUNCTION, CRITERION, KERNEL)


@dataclass
class Incident:
    class Level(enum.Enum):
        LOW = 1


VARIABLES = {"Incident": Incident, "typing": typing, "datetime": datetime, "labels": ["a", "b"], "n": 3}
VARIABLES |= {"unordered": {"b", "a"}, "column": pd.Series([1, 2, 1]).unique()}


@pytest.mark.parametrize(
    "text",
    ['What\'s  "15" + 27 -t str?', "-5 + 3", "a # b $c \\d", "- a list item", "'quoted' start", "[ unclosed"],
)
def test_the_text_after_the_flags_is_taken_as_typed(text):
    arguments = parse(f"-t int -o n {text}", FLAGS)
    assert (arguments.one(TYPE), arguments.one(OUT), arguments.text) == ("int", "n", text)


@pytest.mark.parametrize(
    "spelling", ["dict[str, list[int]]", "int | None", "Literal['a b', \"c]\"]", "list[int]| str"]
)
def test_a_type_needs_no_quotes(spelling):
    arguments = parse(f"-t {spelling} Say it", FLAGS)
    assert (arguments.one(TYPE), arguments.text) == (spelling, "Say it")


def test_flags_repeat_take_quotes_and_have_long_names():
    arguments = parse(
        '-c "it\'s short" -c \'no "x"\' --model=acp:x --kernel df, config -- -v is a flag', FLAGS
    )
    assert arguments.all(CRITERION) == ["it's short", 'no "x"']
    assert (arguments.one(MODEL), arguments.one(KERNEL)) == ("acp:x", "df, config")
    assert arguments.text == "-v is a flag"


def test_an_operand_stands_before_or_after_the_flags():
    for line in ('"my team.yaml" -o s', '-o s "my team.yaml"'):
        assert parse(line, FLAGS, operand=True).operand == "my team.yaml"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--modle x", "Did you mean --model"),
        ("-t", "-t needs a TYPE"),
        ("-t -o x", "-t needs a TYPE"),
        ("-o a -o b", "twice"),
        ('-c "never closed', "not closed"),
    ],
)
def test_a_bad_line_names_its_fault(line, message):
    with pytest.raises(ValidationError, match=message):
        parse(line, FLAGS)


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.sampled_from([*"-=\"'[]|,# \t", "-t", "-c", "--", "--kernel", "x"])).map("".join) | st.text()
)
def test_any_line_gives_arguments_or_a_named_error(line):
    with suppress(ValidationError):
        assert line.strip().endswith(parse(line, FLAGS, operand=True).text)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("list[Incident]", list[Incident]),
        ("dict[str, tuple[int, ...]]", dict[str, tuple[int, ...]]),
        ("Incident.Level | None", Incident.Level | None),
        ("typing.Sequence[Decimal]", typing.Sequence[Decimal]),
        ("Literal['yes', -1]", typing.Literal["yes", -1]),
        ("Literal[labels]", typing.Literal["a", "b"]),
        ("Literal[unordered]", typing.Literal["a", "b"]),
        ("Literal[column]", typing.Literal[1, 2]),
        ("datetime.date", datetime.date),
        ("datetime", datetime.datetime),
    ],
)
def test_a_type_is_built_from_the_users_names(text, expected):
    assert resolve_type(text, VARIABLES) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("list[Incidnet]", "no type named Incidnet. Did you mean Incident"),
        ("Report", "Run the cell that defines"),
        ("n", "n is a value of type int"),
        ("Literal[yes]", "need quotes"),
        ("list[", "is not a type"),
    ],
)
def test_a_bad_type_names_its_fault(text, message):
    with pytest.raises(ValidationError, match=message):
        resolve_type(text, VARIABLES)


@pytest.mark.parametrize(
    "text", ["spy()", "list[spy()]", "spy.attribute", "spy[0]", "spy | int", "Literal[-spy]"]
)
def test_a_type_runs_no_code(text):
    touched = []

    class Spy:
        __call__ = __getitem__ = __or__ = __neg__ = lambda *arguments: touched.append(arguments)
        attribute = property(touched.append)

    with pytest.raises(ValidationError):
        resolve_type(text, {"spy": Spy()})
    assert touched == []


@settings(derandomize=True, deadline=None, max_examples=500)
@given(
    st.lists(st.sampled_from([*"[],|.'-1 ", "list", "Literal", "None", "...", *VARIABLES, "Level"])).map(
        "".join
    )
    | st.text()
)
def test_any_text_gives_a_type_or_a_named_error(text):
    with suppress(ValidationError):
        assert is_type(resolve_type(text, VARIABLES))


def test_a_type_nested_beyond_reason_is_a_named_error():
    for text in ("list[" * 5000 + "int" + "]" * 5000, "int|" * 5000 + "int"):
        with pytest.raises(ValidationError):
            resolve_type(text, {})


@pytest.mark.parametrize(
    "choices", ["df.topic", "df['the topic']", "df.typed", "seen", "distinct", "df.topic.values"]
)
def test_the_choices_of_a_literal_come_from_a_column_without_its_gaps(choices):
    cells = ["a.com", None, "b"]
    df = pd.DataFrame(
        {"topic": cells, "the topic": pd.array(cells, "string"), "typed": pd.Categorical(cells)}
    )
    variables = {"df": df, "seen": df["typed"].unique(), "distinct": {"b", float("nan"), np.str_("a.com")}}
    found = resolve_type(f"Literal[{choices}]", variables)
    assert result_type(found).name == "Literal['a.com', 'b']"


def test_a_literal_takes_a_column_of_any_name_or_library_and_nothing_else_of_a_table():
    df = pd.DataFrame({"size": ["S", "L"], "gaps": [None, None]})
    variables = {"df": df, "arrow": pa.Table.from_pandas(df), "polars": pl.DataFrame({"size": ["S", "L"]})}
    for column in ("df.size", "arrow['size']", "polars['size']"):
        assert resolve_type(f"Literal[{column}]", variables) == typing.Literal["S", "L"]
    for text, cause in (("df", "name one of its columns"), ("df.gaps", "holds no choice")):
        with pytest.raises(ValidationError, match=cause):
            resolve_type(f"Literal[{text}]", variables)
