"""The right answers of a comparison."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from augury_core.auggie.run import misfit
from augury_core.errors import ValidationError
from augury_core.results.frames import row_at
from augury_core.results.labels import LabelField, as_data, counted, field_of
from augury_core.results.result_type import ResultType
from augury_core.runtime.plugins import foreign_code
from augury_core.runtime.text import count

Score = Callable[[Any, "pd.Series[Any]"], float]
GoldColumns = str | Mapping[str, str]


class Gold:
    """Making one reads every label, so that one which the type cannot produce is known before any call."""

    def __init__(self, frame: Any, wanted: ResultType, gold: GoldColumns | None, score: Score | None) -> None:
        if not (callable(score) or (score is None and gold is not None)):
            raise ValidationError("Give gold=, the column of right answers, or score=f(value, row).")
        if score and (why := misfit(score, 2)):
            raise ValidationError(f"The score {why}. Give it the parameters (value, row).")
        self._score, self._is_record = score, bool(wanted.fields())
        schemas = wanted.fields() or {"result": wanted.answer.schema or {}}
        self.fields = {name: LabelField(schema) for name, schema in schemas.items()}
        self.notes: list[str] = []
        cells = {} if gold is None else self._cells(frame, gold)
        self.columns = [column.name for column in cells.values()]
        labels = {name: self._read(name, column) for name, column in cells.items()}
        rows = [at for at in range(len(frame)) if not labels or any(at in each for each in labels.values())]
        if not rows:
            raise ValidationError(f"Every gold label in {gold!r} is blank. Fill some in.")
        self.frame: pd.DataFrame = frame.iloc[rows]
        self.frame.attrs = {}  # Those of an earlier map do not describe this one.
        self.labels = {
            name: {row: each[at] for row, at in enumerate(rows) if at in each}
            for name, each in labels.items()
        }
        """By field, and then by position in ``frame``. A row has no entry where its label is blank."""

    def answer(self, value: Any) -> dict[str, Any]:
        """The fields of ``value``, spelled as the labels are."""
        names = self.labels or self.fields
        parts = {name: field_of(value, name) if self._is_record else value for name in names}
        return {name: self.fields[name].read(part, strict=False) for name, part in parts.items()}

    def score(self, value: Any, answer: dict[str, Any], row: int) -> float:
        if self._score is None:
            pairs = ((self.fields[n], answer[n], gold[row]) for n, gold in self.labels.items() if row in gold)
            return all(field.key(given) == field.key(right) for field, given, right in pairs)
        with foreign_code("score=", ValidationError):
            score = self._score(value, row_at(self.frame, row))
        if not isinstance(score, Real | np.bool_) or not 0 <= float(score) <= 1:
            raise ValidationError(
                f"score= gave {score!r:.80} for row {self.frame.index[row]}. "
                "Return True or False, or a number from 0 to 1."
            )
        return float(score)

    def _cells(self, frame: pd.DataFrame, gold: GoldColumns) -> "dict[str, pd.Series[Any]]":
        for column in gold.values() if isinstance(gold, Mapping) and gold else [gold]:
            if not isinstance(column, str | int) or column not in frame.columns:
                what = repr(column) if isinstance(column, str | int) else f"a {type(column).__name__}"
                raise ValidationError(f"gold= has {what}, which is not a column's name: {list(frame)}.")
        if isinstance(gold, Mapping):
            if unknown := [name for name in gold if name not in self.fields]:
                raise ValidationError(f"gold= has the field {unknown[0]!r}. The type has {[*self.fields]}.")
            return {name: frame[column] for name, column in gold.items()}
        cells, names = frame[gold], [gold] if gold in self.fields else counted(self.fields)
        may_hold_records = self._is_record and gold not in self.fields
        if may_hold_records and any(isinstance(as_data(cell), dict) for cell in cells):
            parts = {name: [field_of(cell, name) for cell in cells] for name in names}
            return {name: pd.Series(part, frame.index, object, gold) for name, part in parts.items()}
        if len(names) > 1:
            fix = f"Say which of them {gold!r} holds: gold={{{names[0]!r}: {gold!r}}}."
            raise ValidationError(f"The type has the fields {names}. {fix}")
        return {names[0]: cells}

    def _read(self, name: str, column: "pd.Series[Any]") -> dict[int, Any]:
        field, labels, blank = self.fields[name], {}, 0
        problems: dict[str, str] = {}
        for at, (index, cell) in enumerate(column.items()):
            blank += (is_blank := as_data(cell) is None)
            try:
                if not is_blank or None in field.choices:
                    labels[at] = field.read(cell, strict=self._score is None)
            except ValidationError as error:
                problems.setdefault(f"{as_data(cell)!r:.80}", f"Row {index}: {error}.")
        if problems:
            first, *others = problems
            raise ValidationError(
                f"Gold {column.name!r} has a label that the type cannot produce. {problems[first]} "
                + f"Others that do not fit: {', '.join(others[:10])}. " * bool(others)
                + "Correct the label, blank it, or widen the type."
            )
        if blank:
            meaning = "read as None, which the type allows" if None in field.choices else "not scored"
            self.notes.append(f"Gold {column.name!r} is blank in {count(blank, 'row')}: {meaning}.")
        return labels
