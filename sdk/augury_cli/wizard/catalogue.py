"""The model that plans a team, and the models that it may give to agents."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from augury_cli.questions import at_terminal
from augury_cli.wizard.sources import Source, ask_model, ask_source
from augury_core.agent.choice import resolve
from augury_core.backend import ModelSettings
from augury_core.errors import TeamFileError
from augury_core.team.file.load import UnfinishedPlanError, from_path

_MOST_OF_ONE_SOURCE = 100
_Pick = tuple[str, Source, str | None]
"""A source's label, the source, and the model that was named for it, if one was."""


@dataclass(frozen=True)
class Catalogue:
    planner: ModelSettings
    entries: dict[str, dict[str, Any]]
    """Each model's name for the planner, and the keys that give an agent that model."""


def read_base(path: Path) -> dict[str, Any]:
    try:
        return from_path(path).raw
    except UnfinishedPlanError as unfinished:
        return unfinished.raw


def catalogue(base: dict[str, Any], model: str | None) -> Catalogue:
    """From ``model``, else the providers of ``base``, else its agents, else by asking."""
    if model:
        picks = [_from_string(model)]
    elif "planner" in base:
        picks = _from_planner(base)
    elif agents := [a for a in base.get("agents", ()) if (a.get("backend") or {}).get("type") != "fake"]:
        picks = [_from_agent(agent) for agent in agents]
    elif os.environ.get("AUGURY_MODEL") or not at_terminal():
        picks = [_from_string(None)]
    else:
        source = ask_source()
        picks = [(source.prefix, source, ask_model(source))]

    entries: dict[str, dict[str, Any]] = {}
    listed: list[Source] = []
    for label, source, name in picks:
        names = [] if name is None else [name]
        if source not in listed:
            listed.append(source)
            names += source.names[:_MOST_OF_ONE_SOURCE]
        for one in names:
            entries.setdefault(f"{label}:{one}" if one else label, source.entry(one))
    _, source, name = picks[0]
    return Catalogue(source.settings(name or ""), entries)


def _from_string(model: str | None) -> _Pick:
    prefix, _, name = resolve(ModelSettings(model=model)).model.partition(":")
    return prefix, Source(prefix), name


def _from_agent(agent: dict[str, Any]) -> _Pick:
    if not agent.get("backend"):
        return _from_string(agent.get("model"))
    backend = dict(agent["backend"])
    name = str(backend.pop("model", None) or "")
    return backend["type"], Source(backend["type"], backend), name


def _from_planner(base: dict[str, Any]) -> list[_Pick]:
    try:
        first, name = base["planner"]["provider"], str(base["planner"]["model"])
        sources = {label: Source(backend["type"], backend) for label, backend in base["providers"].items()}
        return [(first, sources.pop(first), name), *((label, one, None) for label, one in sources.items())]
    except (KeyError, TypeError, AttributeError):
        raise TeamFileError(
            "The team file's 'planner' needs a 'model' and one of its 'providers'. Fix it, or give --model."
        ) from None
