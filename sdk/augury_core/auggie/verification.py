"""Success criteria: the verdict, and what the agent is told before and after it."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from augury_core.auggie.job import Criterion, Job
from augury_core.errors import AugmentParseError
from augury_core.tools.functions import outcome


@dataclass
class VerificationResult:
    """A verdict on success criteria, which are numbered from 1."""

    all_criteria_met: bool
    unmet_criteria: list[int]
    issues: list[str]
    overall_assessment: str


Judge = Callable[[str], Awaitable[VerificationResult]]


async def verify(job: Job, value: Any, judge: Judge) -> VerificationResult:
    """Functions are given ``value``. Sentences go to ``judge``, whose verdict cannot overrule a function."""
    sentences = {n: c for n, c in enumerate(job.criteria, 1) if isinstance(c, str)}
    verdict = await _judged(sentences, judge) if sentences else VerificationResult(True, [], [], "")
    unmet, issues = verdict.unmet_criteria, verdict.issues
    for number, check in enumerate(job.criteria, 1):
        if not isinstance(check, str) and (issue := await _failure(partial(check, value), job.inline)):
            unmet.append(number)
            issues.append(f"Criterion {number}: {issue}")
    return VerificationResult(not unmet, sorted(unmet), issues, verdict.overall_assessment)


async def _judged(sentences: dict[int, str], judge: Judge) -> VerificationResult:
    listed = "\n".join(f"{number}. {sentence}" for number, sentence in sentences.items())
    try:
        verdict = await judge(
            f"Now verify your work against these success criteria. Change nothing.\n{listed}\n"
            "Give your verdict. unmet_criteria holds the number of each criterion that is not met, and "
            "issues says what is wrong with it. Both are empty if all_criteria_met is true."
        )
    except AugmentParseError:
        return VerificationResult(False, list(sentences), ["The verdict could not be read."], "")
    if verdict.all_criteria_met and not verdict.unmet_criteria:
        return VerificationResult(True, [], [], verdict.overall_assessment)
    unmet = [number for number in sentences if number in verdict.unmet_criteria] or list(sentences)
    return VerificationResult(False, unmet, verdict.issues, verdict.overall_assessment)


async def _failure(check: Callable[[], object], inline: bool) -> str | None:
    try:
        returned = await outcome(check, inline=inline)
        return None if returned else f"the check returned {returned!r:.80}."
    except Exception as error:
        return f"the check raised {type(error).__name__}: {error!s:.1000}"


def unmet(criteria: Sequence[Criterion], verdict: VerificationResult) -> str:
    """The unmet criteria and the issues, a line each."""
    lines = [f"{number}. {wording(criteria[number - 1])}" for number in verdict.unmet_criteria]
    return "\n".join(lines + [f"- {issue}" for issue in verdict.issues])


def wording(criterion: Criterion) -> str:
    """What a model is told of a criterion. For a function: its docstring, source or name."""
    if isinstance(criterion, str):
        return criterion
    name = getattr(criterion, "__name__", None)
    if name == "<lambda>":
        try:
            return f"The value passes this check: {inspect.getsource(criterion).strip()[:300]}"
        except (OSError, SyntaxError):
            name = None
    doc = inspect.getdoc(criterion) if name else None
    return doc.partition("\n\n")[0] if doc else f"The value passes the check {name or 'in the program'}."
