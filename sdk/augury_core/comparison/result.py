"""The result of ``compare``: its figures, its tables, and how it is shown."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from augury_core.batch.engine import UNASKED, Batch
from augury_core.comparison import statistics
from augury_core.comparison.gold import Gold
from augury_core.errors import AugmentError, ValidationError, printable
from augury_core.events import Usage
from augury_core.results.labels import as_text
from augury_core.runtime.text import count, one_line
from augury_core.transcript import labels
from augury_core.transcript.safe_html import escaped, with_fallback

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FAILED = "(failed)"
_LEGEND = "Intervals are 95%. A gain is in points, on the same rows as the baseline."
_FIGURES = ["n", "failed", "accuracy", "low", "high", "gain", "gain_low", "gain_high", "kappa", "macro_f1"]


class SetupAnswers:
    """What one set-up gave for each row, one repeat after the other. At first, nothing."""

    def __init__(self, size: int) -> None:
        self.errors: list[str | None] = ["Not asked: the set-up did not start."] * size
        self.values: dict[int, dict[str, Any] | None] = {}
        """By field, for each row that was asked to its end. ``None`` where it failed."""
        self.scores = np.full(size, math.nan)
        self.unscored: list[AugmentError] = []
        """Why, for each answer that ``score`` could not judge."""
        self.columns = pd.DataFrame(index=range(size))
        self.model, self.ended_by, self.replayed, self.usage, self.seconds = "", "", 0, Usage(), math.nan

    def take(self, batch: Batch, labelled: pd.DataFrame, gold: Gold) -> None:
        progress, added = batch.progress, labelled.drop(columns=batch.columns.frame.columns)
        self.columns = added.rename(columns=lambda name: name.removeprefix(batch.options["prefix"]))
        self.errors = [None if pd.isna(error) else error for error in self.columns.pop("error")]
        self.model, self.usage, self.replayed = progress.model, progress.usage, progress.replayed
        self.seconds = math.nan if self.replayed else progress.seconds + progress.earlier_seconds
        for at, (value, error) in enumerate(zip(batch.values, batch.errors, strict=True)):
            if error is None:
                self.values[at] = answer = gold.answer(value)
                try:
                    self.scores[at] = gold.score(value, answer, at % len(gold.frame))
                except AugmentError as failure:  # Raising would lose every answer that was paid for.
                    self.unscored.append(failure)
            elif error and not error.startswith(UNASKED):
                self.values[at], self.scores[at] = None, 0


class Comparison:
    """Set-ups side by side. Its intervals are 95%."""

    def __init__(self, gold: Gold, setups: dict[str, SetupAnswers]) -> None:
        self._gold, self._setups, self._size = gold, setups, len(gold.frame)
        self.summary = self._figures(list(gold.labels), whole=True)
        """A row for each set-up. ``n`` counts rows, and ``failed`` and ``unasked`` count each repeat."""
        usage = [setup.usage for setup in setups.values()]
        self.summary["cost"] = np.array([each.cost for each in usage], dtype=float)
        self.summary["tokens"] = pd.array([each.total_tokens for each in usage], dtype="Int64")
        self.summary["seconds"] = [setup.seconds for setup in setups.values()]
        self.summary["unasked"] = [len(setup.errors) - len(setup.values) for setup in setups.values()]
        self.notes = [*gold.notes, *(note for name in setups for note in self._gaps(name))]
        """What the figures leave out."""

    @property
    def manifests(self) -> dict[str, Any]:
        """What was run: ``attrs["augury"]`` of the map of each set-up that started."""
        return {name: s.columns.attrs["augury"] for name, s in self._setups.items() if s.columns.attrs}

    @property
    def fields(self) -> pd.DataFrame:
        """The figures of ``summary`` for each set-up and each field that has gold labels."""
        each = {field: self._figures([field]) for field in self._labelled()}
        return pd.concat(each, names=["field"]).swaplevel().loc[list(self._setups)]

    @property
    def rows(self) -> pd.DataFrame:
        """Each answer: ``setup``, ``repeat``, the frame's columns, those of ``map``, and ``correct``."""
        setups = self._setups.values()
        answers = pd.concat([setup.columns for setup in setups], ignore_index=True)
        answers["error"] = pd.array([error for setup in setups for error in setup.errors], dtype="string")
        scores = pd.Series(np.concatenate([setup.scores for setup in setups]), dtype="Float64")
        answers["correct"] = scores.astype("boolean") if scores.dropna().isin([0, 1]).all() else scores
        repeats = len(answers) // len(setups) // self._size
        which = pd.MultiIndex.from_product([list(self._setups), range(repeats)], names=["setup", "repeat"])
        own = self._own([*answers, *which.names]).iloc[np.tile(np.arange(self._size), len(which))]
        parts = [which.repeat(self._size).to_frame(index=False), own.reset_index(drop=True), answers]
        return pd.concat(parts, axis=1).set_axis(own.index)

    def confusion(self, setup: str, field: str | None = None) -> pd.DataFrame:
        """How often each gold label (a row) got each answer (a column). Each repeat counts."""
        if setup not in self._setups:
            raise ValidationError(f"There is no set-up {setup!r}. Choose from {list(self._setups)}.")
        names = self._labelled()
        if (field := names[0] if field is None and len(names) == 1 else field) not in names:
            raise ValidationError(f"Give field= one of {names}.")
        spec, answers = self._gold.fields[field], filter(None, self._setups[setup].values.values())
        occurring = [*(each[field] for each in answers), *self._gold.labels[field].values()]
        seen = {spec.key(label): label for label in occurring}
        order = [*map(spec.key, spec.choices), *sorted(seen)]
        shown = {(key,): _hashable(seen[key]) for key in order if key in seen}
        counts = Counter(self._pairs(setup, [field]).values())
        given: dict[Any, Any] = shown | ({None: _FAILED} if any(b is None for _, b in counts) else {})
        index = pd.Index(list(shown.values()), name="gold", dtype=object)
        columns = pd.Index(list(given.values()), name=setup, dtype=object)
        return pd.DataFrame([[counts[a, b] for b in given] for a in shown], index, columns)

    def disagreements(self) -> pd.DataFrame:
        """The rows on which set-ups differ, with a column of each one's commonest answer."""
        fields, columns = self._gold.fields, dict[str, list[Any]]()
        names = list(self._gold.labels) or list(fields)
        seen: list[set[tuple[str, str | None]]] = [set() for _ in range(self._size)]
        for name, setup in self._setups.items():
            for field in names:
                cells = columns[name if len(names) == 1 else f"{name}.{field}"] = [None] * self._size
                for row in range(self._size):
                    repeats = range(row, len(setup.errors), self._size)
                    given = [setup.values[at] for at in repeats if at in setup.values]
                    if keys := [each and fields[field].key(each[field]) for each in given]:
                        answer = given[keys.index(key := max(keys, key=keys.count))]
                        cells[row] = answer[field] if answer else _FAILED
                        seen[row].add((field, key or None))
        table = self._own(list(columns)).copy()
        for column, cells in columns.items():
            table[column] = pd.Series(cells, dtype=object).array
        return table[[len(keys) > len(names) for keys in seen]]

    def plot(self) -> "Figure":
        """Accuracy with its interval against cost, or against tokens or seconds where a cost is unknown."""
        from augury_core.comparison.plot import plot

        return plot(self.summary)

    def _labelled(self) -> list[str]:
        if not self._gold.labels:
            raise ValidationError("This needs gold labels. Give compare gold=.")
        return list(self._gold.labels)

    def _own(self, taken: Sequence[Any]) -> pd.DataFrame:
        return self._gold.frame.rename(columns=lambda name: f"{name}_given" if name in taken else name)

    def _pairs(self, setup: str, names: list[str]) -> dict[int, tuple[Any, Any]]:
        """The keys of the gold label and of the answer, which is ``None`` where that failed."""
        gold, pairs = self._gold, {}
        for at, answer in self._setups[setup].values.items():
            right = {n: gold.labels[n][at % self._size] for n in names if at % self._size in gold.labels[n]}
            if right:
                given = answer and tuple(gold.fields[n].key(answer[n]) for n in right)
                pairs[at] = tuple(gold.fields[n].key(label) for n, label in right.items()), given
        return pairs

    def _figures(self, names: list[str], *, whole: bool = False) -> pd.DataFrame:
        figures, first = [], None
        for name, setup in self._setups.items():
            pairs = self._pairs(name, names)
            scores = setup.scores if whole else np.full_like(setup.scores, math.nan)
            if not whole:
                scores[list(pairs)] = [right == given for right, given in pairs.values()]
            table = scores.reshape(-1, self._size).T
            first = table if first is None else first
            gain = statistics.paired_gain(table, first)
            rows = np.isfinite(table).any(axis=1).sum()
            failed = sum(setup.values[at] is None for at in np.flatnonzero(np.isfinite(scores)).tolist())
            right, given = [a for a, _ in pairs.values()], [b for _, b in pairs.values()]
            agreement = statistics.kappa(right, given), statistics.macro_f1(right, given)
            gains = [gain.value] * 3 if table is first else gain
            figures.append([rows, failed, *statistics.accuracy(table), *gains, *agreement])
        return pd.DataFrame(figures, pd.Index(list(self._setups), name="setup"), _FIGURES)

    def _gaps(self, name: str) -> list[str]:
        setup = self._setups[name]
        whys = [str(error) for at, error in enumerate(setup.errors) if at not in setup.values]
        lacks = f"{name} lacks {len(whys):,} of {count(len(setup.errors), 'answer')}, which are not scored."
        gaps = [f"{lacks} {setup.ended_by or whys[-1]}"] if whys else []
        unscored = f"{name} has {count(len(setup.unscored), 'answer')} that could not be scored."
        return gaps + [f"{unscored} {failure}" for failure in setup.unscored[:1]]

    def _remarks(self) -> list[str]:
        remarks = list(self.notes)
        for name, setup in self._setups.items():
            if failures := [str(setup.errors[at]) for at, answer in setup.values.items() if answer is None]:
                cause = one_line(Counter(failures).most_common(1)[0][0])
                remarks.append(f"{name} failed {count(len(failures), 'time')}, counted as wrong. {cause}")
            if setup.replayed:
                remarks.append(f"{name}: {count(setup.replayed, 'answer')} replayed from a recording.")
        return remarks

    def _shown(self, figures: pd.DataFrame) -> pd.DataFrame:
        def spelled(pattern: str, *columns: str) -> list[str]:
            rows = figures[list(columns)].astype(float).to_numpy()
            return ["–" if np.isnan(row[0]) else pattern.format(*row) for row in rows]

        is_first = figures.index.get_level_values("setup") == next(iter(self._setups))
        gains = spelled("{:+.1%} ({:+.1%} to {:+.1%})", "gain", "gain_low", "gain_high")
        shown = figures[["n", "failed"]].assign(
            accuracy=spelled("{:.1%} ({:.1%} to {:.1%})", "accuracy", "low", "high"),
            gain=np.where(is_first, "baseline", gains),
            kappa=spelled("{:.2f}", "kappa"),
            macro_f1=spelled("{:.2f}", "macro_f1"),
        )
        if "cost" in figures:
            shown["cost"] = [labels.cost(setup.usage) or "unknown" for setup in self._setups.values()]
            shown["tokens"], shown["seconds"] = spelled("{:,.0f}", "tokens"), spelled("{:,.1f}", "seconds")
        return shown

    def __repr__(self) -> str:
        table = self._shown(self.summary).drop(columns="seconds").to_string(index_names=False)
        return printable("\n".join([table, *self._remarks()]))

    def _repr_html_(self) -> str:
        tables = [self._shown(self.summary)]
        tables += [self._shown(self.fields)] if len(self._gold.labels) > 1 else []
        tables[0].insert(0, "model", [setup.model for setup in self._setups.values()])
        page = "".join(table.reset_index().to_html(index=False, border=0) for table in tables)
        page += "".join(f"<div>{escaped(remark)}</div>" for remark in self._remarks())
        page = (
            "<style>.aug-comparison table.dataframe{margin:0 0 8px} .aug-comparison td{white-space:nowrap}"
            ".aug-comparison>div{font-size:12px}</style>"
            f'<div class="aug-comparison mathjax_ignore tex2jax_ignore">{page}<div style="opacity:.7">'
            f"{_LEGEND}</div></div>"
        )
        return with_fallback(page, f"{self!r}\n{_LEGEND}")


def _hashable(label: Any) -> Any:
    return as_text(label) if isinstance(label, list | dict) else label
