"""What makes two runs the same question, for recordings and checkpoints alike."""

import hashlib
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from sys import implementation
from typing import Any

from augury_core import secrets

Place = Mapping[str, str]
"""Facts that differ between machines. A fact is one or more digests, each a way to spell it."""


@dataclass(frozen=True)
class Server:
    """Where a model is asked."""

    digest: str
    named: bool
    """Whether the user gave its address."""
    has_key: bool


@dataclass(frozen=True, kw_only=True)
class Identity:
    """All that could change an answer. ``key`` is the same on every machine, and the rest may not be."""

    key: str
    old_key: str
    """The key that the first release gave the same inputs. It is looked up, and never written."""
    model: str | None = None
    """``None`` where the user named no model, so that a recording of any model matches."""
    servers: Mapping[str, Server] = field(default_factory=dict)
    folder: Path | None = None
    bytecode: str = ""
    """Of the criteria. It tells what their source may not, but only to the same version of Python."""

    def place(self, recording: Path) -> dict[str, str]:
        place = {name: server.digest for name, server in self.servers.items()}
        if self.bytecode:
            place[f"{implementation.cache_tag}"] = self.bytecode
        if self.folder:
            # A folder is the same where it was, and where it has moved along with the recording.
            spellings = [str(self.folder)]
            with suppress(ValueError):  # It is on another drive.
                spellings.append(Path(os.path.relpath(self.folder, recording.parent.resolve())).as_posix())
            place["folder"] = " ".join(digest(spelling)[:12] for spelling in spellings)
        return place

    def wanted_place(self, recording: Path, *, may_ask: bool) -> dict[str, str]:
        """``place`` without the servers that the user neither names nor would ask, like a keyless reader."""
        servers = self.servers.items()
        unknown = {name for name, server in servers if not (server.named or (server.has_key and may_ask))}
        return {name: fact for name, fact in self.place(recording).items() if name not in unknown}

    def local_key(self) -> str:
        """All of it in one digest, for a file that stays where it was written."""
        servers = {name: server.digest for name, server in self.servers.items()}
        return digest([self.key, servers, self.folder, self.bytecode])


def agree(one: Place, other: Place) -> bool:
    """Whether every fact that both state is the same."""
    return all(set(one[name].split()) & set(other[name].split()) for name in one.keys() & other.keys())


def digest(data: Any, *, masked: bool = True) -> str:
    """Of JSON data. Secrets are masked, so that a colleague's own key makes no difference."""
    text = json.dumps(data, sort_keys=True, default=str)
    text = secrets.mask(text, any_spelling=False) if masked else text  # As the first release's keys have it.
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def steady_schema(schema: Any, *, unordered: bool = False) -> Any:
    """A JSON Schema with its choices and defaults sorted, as a set gives them in any order."""
    if isinstance(schema, dict):
        return {
            key: steady_schema(part, unordered=unordered or key in ("enum", "default", "examples"))
            for key, part in schema.items()
        }
    if isinstance(schema, list | tuple):
        parts = [steady_schema(part, unordered=unordered) for part in schema]
        return sorted(parts, key=digest) if unordered else parts
    return schema
