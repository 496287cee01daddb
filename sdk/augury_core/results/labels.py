"""Labels: the columns in which ``map`` puts a value, and the way back from them as people keep them."""

import json
import re
import unicodedata
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pandas as pd
from pydantic_core import to_jsonable_python

from augury_core.errors import ValidationError
from augury_core.results import reading, schemas
from augury_core.results.frames import pandas_if_table
from augury_core.results.result_type import ResultType
from augury_core.results.schemas import Schema
from augury_core.results.validator import frame_rows

NUMBER_NOTES = ("agreement", "confidence")
NOTES = (*NUMBER_NOTES, "reasoning", "session", "reason")
"""The columns that ``map`` may add between those of the value and ``error``."""
POINT_OR_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")
_SAME = {"true": "1", "yes": "1", "false": "0", "no": "0", "null": "none"}


class LabelField:
    """One field of an answer, or all of an answer that has none. Its values are JSON data."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        options = list(schemas.branches(schema, schema))
        self.choices = [choice for option in options for choice in _choices(option)]
        self.is_open = not all(map(_choices, options))
        """Whether it takes other values than its ``choices``."""
        self.is_text = all(map(schemas.is_free_text, schemas.not_null(schema, schema)))
        self._known: dict[str, Any] = {}

    def read(self, cell: Any, *, strict: bool = True) -> Any:
        """The value that ``cell`` spells. If the type has none such, an error, or else the cell itself."""
        if (spelling := repr(data := as_data(cell))) not in self._known:
            try:
                self._known[spelling] = _read(data, self._schema, self._schema)
            except ValueError:
                if not strict:
                    return data
                given = "A blank" if data is None else f"{data!r:.80}"
                raise ValidationError(f"{given} is not {schemas.sketch(self._schema):.400}") from None
        return self._known[spelling]

    def key(self, value: Any) -> str:
        """The same for equal values. Free text is compared without letter case and spacing."""
        return _loose(value) if not self._schema else _folded(value) if self.is_open else repr(value)


def counted(fields: Mapping[str, LabelField]) -> list[str]:
    """The fields that make a record right or wrong. Its free text does only if it has nothing else."""
    return [name for name, field in fields.items() if not field.is_text] or list(fields)


def value_columns(wanted: ResultType, prefix: str = "") -> dict[str, tuple[str | None, Schema]]:
    """By its name, each column's field and schema. A type without fields has the one column ``result``."""
    fields, renamed = wanted.fields(), "result_error"
    while renamed in fields:
        renamed = f"result_{renamed}"
    return {
        f"{prefix}{renamed if field == 'error' else field}": (field, schema)
        for field, schema in fields.items()
    } or {f"{prefix}result": (None, wanted.answer.schema or {})}


def field_of(value: Any, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)


def as_data(cell: Any) -> Any:
    """A cell as JSON data, and ``None`` for a blank one."""
    if not cell.strip() if isinstance(cell, str) else pd.api.types.is_scalar(cell) and pd.isna(cell):
        return None
    if isinstance(cell, str):
        return cell.value if hasattr(cell, "value") else str(cell)
    return to_jsonable_python(cell, fallback=_unknown, bytes_mode="base64")


def as_text(data: Any) -> str:
    """JSON data as a person would type it."""
    if isinstance(data, float) and data.is_integer():
        data = int(data)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False, sort_keys=True)


def _unknown(cell: Any) -> Any:
    if isinstance(table := pandas_if_table(cell), pd.DataFrame):
        return [dict(zip(table.columns, row, strict=True)) for row in frame_rows(table)]
    if hasattr(cell, "tolist"):
        return cell.tolist()
    return cell.tobytes() if hasattr(cell, "tobytes") else str(cell)


def _choices(option: Schema) -> list[Any]:
    whole: dict[str, list[Any]] = {"boolean": [True, False], "null": [None]}
    return schemas.choices(option) or whole.get(str(option.get("type")), [])


def _folded(data: Any) -> str:
    return " ".join(unicodedata.normalize("NFC", as_text(data)).casefold().split())


def _loose(data: Any) -> str:
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", _folded(data))
    return _SAME.get(text, text)


def _read(data: Any, schema: Any, root: Schema) -> Any:
    options = list(schemas.branches(schema, root))
    listed = [choice for option in options for choice in _choices(option)]
    for spell in (repr, lambda each: as_text(each).strip(), _folded, _loose):
        found = [choice for choice in listed if spell(choice) == spell(data)]
        if len(found) == 1 and (data is not None or found[0] is None):
            return found[0]
    for option in options:
        if not _choices(option) and (data is not None or not option):
            from jsonschema import Draft202012Validator

            with suppress(ValueError, ArithmeticError):
                value = _converted(data, option, root)
                if Draft202012Validator({**option, "$defs": root.get("$defs", {})}).is_valid(value):
                    return value
    raise ValueError


def _converted(data: Any, option: Schema, root: Schema) -> Any:
    kind, form = option.get("type"), option.get("format")
    if kind in ("array", "object") and isinstance(data, str):
        data = reading.parse(data.strip())
    if isinstance(data, list):
        items = [_read(item, option.get("items"), root) for item in data]
        return sorted(items, key=_folded) if option.get("uniqueItems") else items
    if isinstance(data, dict):
        return {key: _read(part, option.get("properties", {}).get(key), root) for key, part in data.items()}
    if kind in ("integer", "number"):
        if kind == "integer" and isinstance(data, str) and POINT_OR_THOUSANDS.fullmatch(data):
            raise ValueError
        number = Decimal(_loose(data).replace("\u2212", "-"))
        return int(number) if number.adjusted() < 100 and number == int(number) else float(number)
    if form in ("date", "date-time"):
        moment = pd.to_datetime(as_text(data).strip(), format="ISO8601")
        moment = moment.tz_convert("UTC") if moment.tz and form == "date-time" else moment
        return moment.date().isoformat() if form == "date" else moment.isoformat()
    return as_text(data).strip() if kind == "string" else data
