"""Which of several typed answers wins, for ``samples=`` and for a panel."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from augury_core.results.result_type import ResultType
from augury_core.results.schemas import Schema, branches, is_free_text, is_text


@dataclass(frozen=True)
class Tally:
    camps: list[list[int]]
    """The positions of the answers that agree. The largest camp is first, and of equal ones the earliest."""
    winner: int
    """The answer of the first camp that has most in common with the rest of it."""

    @property
    def lead(self) -> int:
        """By how many votes the first camp is ahead. 0 is a tie, and more than are to come is final."""
        return len(self.camps[0]) - (len(self.camps[1]) if self.camps[1:] else 0)


def tally(values: Sequence[Any], wanted: ResultType) -> Tally:
    """Count at least one value of the type ``wanted``. Text is compared without letter case and spacing.

    A record's free text would split every vote, so only its other fields count. Where it has no others,
    those count on which some two answers agree.

    >>> from augury_core.results.result_type import result_type
    >>> vote = tally(["Paris", "Lyon", " paris"], result_type(str))
    >>> vote.camps, vote.lead
    ([[0, 2], [1]], 1)
    """
    schema = wanted.answer.schema or {}
    answers = [wanted.dump(value) for value in values]
    leaves = [{k: _plain(v) for k, v in data.items()} if isinstance(data, dict) else {} for data in answers]
    ballots = [_ballot(data, schema, schema) for data in answers]
    seen = Counter(leaf for fields in leaves for leaf in fields.items())
    repeated = {name for (name, _), times in seen.items() if times > 1}
    by_ballot: dict[Hashable, list[int]] = {}
    for at, ballot in enumerate(ballots):
        if ballot is _ONLY_TEXT:
            ballot = frozenset(leaf for leaf in leaves[at].items() if leaf[0] in repeated or not repeated)
        by_ballot.setdefault(ballot, []).append(at)
    camps = sorted(by_ballot.values(), key=len, reverse=True)
    return Tally(camps, max(camps[0], key=lambda at: sum(seen[leaf] for leaf in leaves[at].items())))


_ONLY_TEXT = object()


def _ballot(data: Any, schema: Schema, root: Schema) -> Hashable:
    """``data`` without the free text of its records, or ``_ONLY_TEXT`` for a record that has nothing else."""
    options = list(branches(schema, root))
    if isinstance(data, list):
        items = {"anyOf": [option["items"] for option in options if "items" in option]}
        ballots = [_ballot(item, items, root) for item in data]
        if any(option.get("uniqueItems") for option in options):
            return frozenset(ballots)
        return tuple(_plain(item) if b is _ONLY_TEXT else b for item, b in zip(data, ballots, strict=True))
    if isinstance(data, str) and any(option.get("type") == "number" for option in options):
        with suppress(ArithmeticError):  # A Decimal is dumped as text, in which 2.50 is not 2.5.
            return Decimal(data)
    records = [option["properties"] for option in options if "properties" in option]
    if not (isinstance(data, dict) and records):
        return _plain(data, exact=bool(schema) and not any(map(is_free_text, options)))
    fields = {name: {"anyOf": [record[name] for record in records if name in record]} for name in data}
    ballots_by_name = {name: _ballot(data[name], part, root) for name, part in fields.items()}
    counted = frozenset(
        (name, ballot)
        for name, ballot in ballots_by_name.items()
        if ballot is not _ONLY_TEXT and not is_text(fields[name], root)
    )
    return counted or _ONLY_TEXT


def _plain(data: Any, *, exact: bool = False) -> Hashable:
    if isinstance(data, Mapping):
        return frozenset((name, _plain(part, exact=exact)) for name, part in data.items())
    if isinstance(data, list):
        return tuple(_plain(part, exact=exact) for part in data)
    if isinstance(data, str) and not exact:
        return " ".join(data.casefold().split()).rstrip(".")
    return isinstance(data, bool), data
