"""``compare``: each set-up's map over the same rows."""

import inspect
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import pandas as pd

from augury_core.batch.engine import MapPlan
from augury_core.comparison.gold import Gold, Score
from augury_core.comparison.result import Comparison, SetupAnswers
from augury_core.errors import AugmentError, ValidationError, warn
from augury_core.prompts.row_template import place_of
from augury_core.results.frames import as_table
from augury_core.results.labels import NOTES
from augury_core.results.result_type import result_type
from augury_core.runtime import loop
from augury_core.runtime.limits import at_least, options_of

_SHARED = ("frame", "return_type", "checkpoint", "explode")
Options = dict[str, Any]


class _Study:
    def __init__(
        self, setups: Mapping[str, Any], frame: Any, prompt: str, return_type: Any = None, *,
        gold: str | Mapping[str, str] | None = None, score: Score | None = None, repeats: int = 1,
        checkpoint: str | os.PathLike[str] | None = None, concurrency: int | None = None,
    ) -> None:  # fmt: skip
        if not (isinstance(setups, Mapping) and setups and all(isinstance(n, str) and n for n in setups)):
            raise ValidationError('Give the set-ups by name, as in {"small": agent, "large": other}.')
        at_least(1, "repeats", repeats)
        self._gold = Gold(as_table(frame), result_type(return_type), gold, score)
        self._rows, self._repeats = pd.concat([self._gold.frame] * repeats), repeats
        defaults = {"prompt": prompt} | ({} if concurrency is None else {"concurrency": concurrency})
        shared = {"return_type": return_type, "checkpoint": checkpoint}
        shared |= {"dedupe": False} if repeats > 1 else {}
        self._plans = {name: self._plan(name, each, defaults, shared) for name, each in setups.items()}
        self._answers = {name: SetupAnswers(len(self._rows)) for name in setups}

    def _plan(self, name: str, setup: Any, defaults: Options, shared: Options) -> tuple[Any, MapPlan]:
        """Making one checks every option, so that a mistake in any set-up shows before a call."""
        options = defaults | (dict(setup) if isinstance(setup, Mapping) else {"agent": setup})
        if not hasattr(agent := options.pop("agent", None), "_map"):
            raise ValidationError(f'The set-up {name!r} must be an agent, a team or {{"agent": ...}}.')
        allowed = [key for key in inspect.signature(agent.map).parameters if key not in _SHARED]
        if unknown := [key for key in options if key not in allowed]:
            raise ValidationError(f"The set-up {name!r} cannot have {unknown[0]!r}. It takes {allowed}.")
        prompt = str(options["prompt"])
        if shown := [column for column in self._gold.columns if place_of(column, prompt) >= 0]:
            raise ValidationError(
                f"The prompt of the set-up {name!r} has {{{shown[0]}}}, which would show the model the right "
                "answers. Take it out, or copy that column if you mean this."
            )
        # A gold column may well have the name of the field that it is for.
        added = (*self._gold.fields, *NOTES, "error", "result_error")
        columns = [f"{options.get('prefix') or ''}{column}" for column in added]
        unused = [column for column in columns if place_of(column, prompt) < 0]
        try:
            plan = agent._map(self._rows.drop(columns=unused, errors="ignore"), **options | shared)
        except ValidationError as error:
            raise ValidationError(f"In the set-up {name!r}: {error.message}") from None
        plan.batch.progress.name = name
        plan.batch.options |= {"repeats": self._repeats} if self._repeats > 1 else {}
        return agent, plan

    async def run(self) -> None:
        for name, (agent, plan) in self._plans.items():
            batch = plan.batch
            try:
                await plan.finished(agent)
            except AugmentError as error:
                if None not in batch.errors and not any(each.values for each in self._answers.values()):
                    raise  # Later on, raising would lose answers that were paid for.
                self._answers[name].ended_by = str(error)
            finally:
                if batch.progress.reason:
                    self._answers[name].take(batch, agent.last_map, self._gold)
            unscored = [failure for each in self._answers.values() for failure in each.unscored]
            answers = [value for each in self._answers.values() for value in each.values.values() if value]
            if unscored and len(unscored) == len(answers):
                raise unscored[0]  # The score itself is wrong, so no other set-up is paid for.
            if batch.progress.reason == "stopped":
                return

    def result(self) -> Comparison:
        result = Comparison(self._gold, self._answers)
        for note in result.notes:
            warn(note)
        return result


@options_of(_Study)
def compare(*arguments: Any, **options: Any) -> Comparison:
    """Run each set-up on the same rows, and score it against the right answers.

    >>> setups = {"plain": agent, "brief": {"agent": agent, "prompt": "In a word: {text}"}}
    >>> known = tickets.assign(truth=["bug", "praise"])
    >>> result = compare(setups, known, "Topic: {text}", Label, gold="truth")
    >>> result.summary[["accuracy", "low", "high", "gain"]]

    A row that fails counts as wrong. Stop or an interrupt returns what is done.

    Args:
        setups: By name, an agent, a team, or a dict with ``agent`` and any of ``prompt`` and ``map``'s
            options. Gains are against the first.
        gold: The column of right answers, or ``{field: column}`` for a record.
        score: ``f(value, row)`` in place of equality. It gives True or False, or a number from 0 to 1.
        repeats: How often each set-up answers each row.
        checkpoint: One file for all set-ups. A rerun asks only for what it lacks.
        concurrency: How many rows run at once, for a set-up that does not say.
    """
    study = _Study(*arguments, **options)
    with suppress(KeyboardInterrupt):
        loop.block(study.run())
    return study.result()


@options_of(_Study)
async def acompare(*arguments: Any, **options: Any) -> Comparison:
    """``compare`` for async code, with the same options.

    >>> await acompare({"plain": agent}, tickets.assign(truth="bug"), "Topic: {text}", Label, gold="truth")
    """
    study = _Study(*arguments, **options)
    await study.run()
    return study.result()
