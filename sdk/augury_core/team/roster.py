"""Who runs: at the start, and after the plan is agreed."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from augury_core.team.signals import MARKS

_LINE = re.compile(rf"{MARKS}(ASSIGN|SUBMITTER|SPLIT)\b([^:]*):[ \t*_`@]*(.*)", re.IGNORECASE | re.ASCII)


@dataclass(frozen=True)
class Split:
    active: tuple[str, ...]
    submitter: str
    skips_to_submit: bool


def leading_id(text: str, ids: Sequence[str]) -> str | None:
    """The id with which ``text`` begins, whole and in any letter case: ``agent-10`` is not ``agent-1``."""
    for name in sorted(ids, key=len, reverse=True):
        rest = text[len(name) : len(name) + 2]
        if text[: len(name)].casefold() == name.casefold() and not re.match(r"[-._]?[^\W_]", rest):
            return name
    return None


def split(plan: str, pool: Sequence[str], active: Sequence[str], most: int) -> Split:
    """What the lines of an agreed plan decide. Past ``most``, the submitter and the first named stay."""
    assigned: list[str] = []
    submitter, no_split = "", False
    ids = {name.casefold(): name for name in pool}
    for match in filter(None, map(_LINE.match, re.split(r"[\r\n;]", plan))):
        keyword, before, after = match[1].upper(), match[2].strip(" \t*_`"), match[3]
        if keyword == "ASSIGN":
            names = [name.strip(" \t*`@").casefold() for name in before.split(",")]
            assigned += [ids[name] for name in names if name in ids]
        elif keyword == "SPLIT" and not before:
            no_split = no_split or bool(leading_id(after, ["none"]))
        elif not before:
            submitter = leading_id(after, pool) or submitter
    named = [submitter] if submitter and no_split else [submitter, *assigned] if submitter else assigned
    chosen = list(dict.fromkeys(named))[:most]
    return Split(tuple(name for name in pool if name in chosen) or tuple(active), submitter, no_split)
