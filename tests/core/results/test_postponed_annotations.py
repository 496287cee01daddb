from __future__ import annotations

import datetime as dt
import enum
from dataclasses import dataclass

import pydantic

from augury_core.results.result_type import result_type
from augury_core.tools.functions import function_to_schema


def test_classes_made_in_a_function_may_name_each_other():
    class Colour(enum.Enum):
        RED = "red"

    @dataclass
    class Inner:
        colour: Colour
        on: dt.date

    class Outer(pydantic.BaseModel):
        inner: list[Inner]

    def paint(inner: Inner) -> None: ...

    value = result_type(Outer).read('{"inner": [{"colour": "red", "on": "2024-01-02"}]}').value
    assert value.inner == [Inner(Colour.RED, dt.date(2024, 1, 2))]
    assert function_to_schema(paint)["parameters"]["$defs"]["Colour"]["enum"] == ["red"]


def test_classes_made_in_a_cell_work_and_may_be_made_again():
    cell = """
from __future__ import annotations
@dataclass
class Inner:
    n: KIND
@dataclass
class Outer:
    inner: Inner
value = result_type(list[Outer]).read('[{"inner": {"n": 1}}]').value
"""
    namespace = {"__name__": "__main__", "dataclass": dataclass, "result_type": result_type}
    for kind in (int, float):
        exec(cell.replace("KIND", kind.__name__), namespace)
        inner = namespace["value"][0].inner
        assert type(inner) is namespace["Inner"]
        assert type(inner.n) is kind
