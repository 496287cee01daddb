"""What a type from a notebook needs, to mean the same in a Dask worker's process."""

import copyreg
import dataclasses
import pkgutil
import re
from collections.abc import Iterable
from typing import Any, ForwardRef, get_args, get_origin

from augury_core.results.validator import names_in_scope


def keep_dataclass_fields_required() -> None:
    """A class from a cell travels by value, and a copy of ``MISSING`` would be a default for each field."""
    copyreg.pickle(type(dataclasses.MISSING), lambda _: (pkgutil.resolve_name, ("dataclasses:MISSING",)))


def names_used_by(subjects: Iterable[Any]) -> dict[str, Any]:
    """What the postponed annotations of these types and functions refer to, at any depth."""
    scope, used = names_in_scope(), {}
    waiting, seen = list(subjects), set()
    for subject in waiting:
        if id(subject) in seen:
            continue
        seen.add(id(subject))
        waiting += [*get_args(subject), get_origin(subject), getattr(subject, "func", None)]
        for owner in getattr(subject, "__mro__", [subject]):
            for hint in dict(getattr(owner, "__annotations__", {})).values() if callable(owner) else ():
                waiting.append(hint)
                spelled = hint if isinstance(hint, str) else " ".join(_quoted(hint))
                for name in re.findall(r"(?<![\w.])[^\W\d]\w*", spelled):
                    if name in scope and _is_type_like(scope[name]):
                        used[name] = scope[name]
                        waiting.append(scope[name])
    return used


def _quoted(hint: Any) -> list[str]:
    if isinstance(hint, ForwardRef):
        return [hint.__forward_arg__]
    return [hint] if isinstance(hint, str) else [text for part in get_args(hint) for text in _quoted(part)]


def _is_type_like(value: Any) -> bool:
    """A word in a ``Literal`` may also name one of the user's variables, which must stay at home."""
    return callable(value) or get_origin(value) is not None or type(value).__name__ in ("module", "TypeVar")
