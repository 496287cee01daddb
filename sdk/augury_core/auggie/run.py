"""One run: its inputs, and the work until a value fits the type and meets the success criteria."""

import inspect
import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn

from augury_core.errors import (
    AugmentParseError,
    AugmentVerificationError,
    BudgetExceededError,
    ContextOverflowError,
    PermissionDeniedError,
    ValidationError,
)
from augury_core.events import Image, Notice, Replied, ReplyRefused, Verified
from augury_core.events.codec import unmasked
from augury_core.models.backend import Reply
from augury_core.models.budget import Budget
from augury_core.results.result_type import (
    CUT_SHORT,
    UNUSABLE,
    Parsed,
    ResultType,
    ask_again,
    read_masked,
    result_type,
)
from augury_core.runtime.limits import FUNCTION_ROUNDS, at_least, check_timeout
from augury_core.runtime.text import count
from augury_core.secrets import MASK, mask
from augury_core.step.conversation import size
from augury_core.step.step import Agent
from augury_core.tools.functions import outcome
from augury_core.tools.tool import Refusal, Tool

_VERDICT_RETRIES = 2
_SHORTENED = "The start of this conversation was too long to keep."
Criterion = str | Callable[..., object]


def new_id() -> str:
    return os.urandom(6).hex()


@dataclass(kw_only=True, slots=True)
class Job:
    """The inputs of one run, which ``check`` judges before any call."""

    instruction: str
    result_type: ResultType
    timeout: float
    max_retries: int
    functions: Mapping[str, Tool]
    criteria: tuple[Criterion, ...]
    max_verification_rounds: int
    max_function_rounds: int | None
    system: str
    think: bool | None
    samples: int
    inline: bool
    """Whether plain functions and criteria run on the loop's thread, which is then the caller's."""
    images: tuple[Image, ...] = ()
    budget: Budget | None = None
    confidence: bool = False
    examples: tuple[tuple[str, str], ...] = ()
    """As in ``Prompted``."""
    needs_price: bool = False
    """Whether it has a cap in dollars, or is a row of a map that has."""
    session: str = ""
    row: int | None = None
    """The position of the row, under ``map``."""
    cells: Any = None
    """The row itself, where a criterion takes it."""
    repeat: int = 0
    """How many rows before it have the same prompt, where each is asked."""
    id: str = field(default_factory=new_id)

    def check(self, *, in_map: bool = False) -> None:
        if self.instruction is not None and not isinstance(self.instruction, str):
            raise ValidationError(f"The instruction must be a str, not {type(self.instruction).__name__}.")
        if not self.instruction or self.instruction.isspace():
            raise ValidationError("Instruction cannot be empty or whitespace. Say what the agent should do.")
        check_timeout(self.timeout)
        at_least(0, "max_retries", self.max_retries)
        at_least(1, "samples", self.samples)
        if self.think not in (None, True, False):
            raise ValidationError(f"think must be True, False or None, not {self.think!r:.80}.")
        if self.max_function_rounds is not None:
            at_least(1, "max_function_rounds", self.max_function_rounds)
        if self.criteria:
            at_least(1, "max_verification_rounds", self.max_verification_rounds)
        for each in self.criteria:
            if not (callable(each) or (isinstance(each, str) and each.strip())):
                raise ValidationError(f"A success criterion is a sentence or a function, not {each!r:.80}.")
            if callable(each) and (why := misfit(each, 1)) and not (in_map and takes_row(each)):
                raise ValidationError(
                    f"The success criterion {why}. Give it one parameter, or under map (value, row), and "
                    "bind any others with functools.partial."
                )

    def for_row(self, row: int, **parts: Any) -> "Job":
        """The run for one row of a ``map``. Its id begins with this one's."""
        return replace(self, row=row, id=f"{self.id}-{row}", **parts)


def takes_row(criterion: Criterion) -> bool:
    """Whether it needs ``(value, row)``."""
    return callable(criterion) and bool(misfit(criterion, 1)) and not misfit(criterion, 2)


def misfit(function: Callable[..., object], arguments: int) -> str:
    """Why it cannot be given a value, or with 2 a value and its row. Empty if it can."""
    try:
        # A decorator may supply arguments of its own, so only the outermost signature says what is needed.
        signature = inspect.signature(function, follow_wrapped=False)
    except (TypeError, ValueError):  # Some built-ins have none.
        return ""
    try:
        signature.bind(*[None] * arguments)
    except TypeError as error:
        name = getattr(function, "__name__", type(function).__name__)
        given = "the value alone" if arguments == 1 else "a value and its row"
        return f"{name}({', '.join(signature.parameters)}) cannot be called with {given}: {error}"
    return ""


@dataclass
class VerificationResult:
    """A verdict on success criteria, which are numbered from 1."""

    all_criteria_met: bool
    unmet_criteria: list[int]
    issues: list[str]
    overall_assessment: str


class TypedRun:
    """The work of one job, in a conversation that the log's fold keeps up to date."""

    def __init__(self, job: Job, agent: Agent) -> None:
        self._job, self._agent = job, agent
        self._rounds_of_calls = 0
        self._earlier = len(agent.conversation.history)
        """How many entries of the history belong to the session's earlier runs."""

    async def result(self) -> Parsed:
        """The value and explanation hold real secrets. ``data`` is for storing, and holds their masks."""
        job, agent = self._job, self._agent
        if agent.prices and job.needs_price:
            agent.prices.require()
        agent.tell(job.instruction, job.images, job.examples)
        parsed = await self._value(job.result_type, job.max_retries)
        for number in range(1, job.max_verification_rounds + 1 if job.criteria else 0):
            unmet, issues = await self._verdict(parsed.value)
            verdict: Any = {"passed": not unmet, "unmet_criteria": tuple(unmet), "issues": tuple(issues)}
            agent.log.append(Verified(agent=agent.name, run=agent.run, round=number, **verdict))
            if not unmet:
                break
            lines = [f"{n}. {wording(job.criteria[n - 1])}" for n in unmet]
            listed = "\n".join(lines + [f"- {issue}" for issue in issues])
            if number == job.max_verification_rounds:
                problem = f"Success criteria not fully met after {count(number, 'round')}:\n{listed}"
                fix = "Raise max_verification_rounds=, or use a stronger model."
                raise AugmentVerificationError(f"{problem}\n{fix}", unmet, issues, number)
            agent.tell(
                f"These success criteria are not met yet:\n{listed}\n"
                "Fix that, and give your whole answer to the task again."
            )
            parsed = await self._value(job.result_type, job.max_retries)
        return parsed

    async def _verdict(self, value: Any) -> tuple[list[int], list[str]]:
        """The numbers of the unmet criteria, and the issues. The model cannot overrule a function."""
        job = self._job
        sentences = {n: c for n, c in enumerate(job.criteria, 1) if isinstance(c, str)}
        unmet, issues = await self._judged(sentences) if sentences else ([], [])
        for number, check in enumerate(job.criteria, 1):
            given = (value, job.cells.copy()) if job.cells is not None and takes_row(check) else (value,)
            if not isinstance(check, str) and (issue := await _failure(partial(check, *given), job.inline)):
                unmet.append(number)
                issues.append(f"Criterion {number}: {issue}")
        return sorted(unmet), issues

    async def _judged(self, sentences: dict[int, str]) -> tuple[list[int], list[str]]:
        listed = "\n".join(f"{number}. {sentence}" for number, sentence in sentences.items())
        self._agent.tell(
            f"Now verify your work against these success criteria. Change nothing.\n{listed}\n"
            "Give your verdict. unmet_criteria holds the number of each criterion that is not met, and "
            "issues says what is wrong with it. Both are empty if all_criteria_met is true."
        )
        try:
            verdict = (await self._value(result_type(VerificationResult), _VERDICT_RETRIES)).value
        except AugmentParseError:
            return list(sentences), ["The verdict could not be read."]
        if verdict.all_criteria_met and not verdict.unmet_criteria:
            return [], []
        return [n for n in sentences if n in verdict.unmet_criteria] or list(sentences), verdict.issues

    async def _value(self, wanted: ResultType, retries: int) -> Parsed:
        agent, tries = self._agent, 0
        while True:
            reply = await self._reply(wanted)
            try:
                if not reply.truncated:
                    parsed = self._read(wanted, reply.text)
                    said = parsed.explanation or (readable(reply.thought) if agent.think else "") or None
                    return Parsed(parsed.value, said, parsed.data, confidence=reply.confidence)
                problem = CUT_SHORT
            except AugmentParseError as error:
                problem = error.message[:1800]
            agent.log.append(ReplyRefused(agent=agent.name, run=agent.run, step=reply.step, problem=problem))
            tries += 1
            if tries > retries:
                fix = 'Raise the limit, as with params={"max_tokens": ...}.\n' * reply.truncated
                raise AugmentParseError(
                    f"Could not parse the reply as {wanted.name or 'a value'} in {tries} "
                    f"{'try' if tries == 1 else 'tries'}. {problem}\n{fix}Last reply: {_ends(reply.text)}",
                    reply=reply.text,
                )
            agent.tell(ask_again(problem))

    def _read(self, wanted: ResultType, text: str) -> Parsed:
        """The value in a logged reply, with the secrets put back."""
        # Augury's own word on a damaged mask spells one out, and must not make that pass for the user's text.
        told = (entry.text for entry in self._agent.conversation.history if not isinstance(entry, Reply))
        given = "\n".join(t for t in told if not t.startswith(UNUSABLE)) if MASK in text else ""
        return read_masked(wanted, text, given)

    async def _reply(self, wanted: ResultType) -> Replied:
        """The first reply that calls no function."""
        agent = self._agent
        while True:
            made = self._rounds_of_calls
            spent = made and made >= (self._job.max_function_rounds or FUNCTION_ROUNDS.value)
            if spent:
                agent.tools = {name: replace(tool, prepare=_refuse) for name, tool in agent.tools.items()}
            try:
                reply = await self._step(wanted)
            except ContextOverflowError:
                if await self._shorten():
                    continue
                raise
            if not reply.tool_calls:
                if agent.conversation.denied and not reply.text.strip():
                    raise PermissionDeniedError(
                        f"The agent gave no answer after {agent.conversation.denied} was denied. "
                        'Approve the request, or pass on_request= or approval="off".'
                    )
                return reply
            if spent:
                raise AugmentParseError(
                    f"The run is past the limit of {made:,} rounds of function calls. Raise it with "
                    "max_function_rounds= (--rounds in a magic), "
                    f"or its default with {FUNCTION_ROUNDS.variable}.",
                    reply=reply.text,
                )
            self._rounds_of_calls += 1

    async def _step(self, wanted: ResultType) -> Replied:
        agent, budget = self._agent, self._job.budget
        if budget and budget.spent:
            raise BudgetExceededError(f"The run has no value, because {budget.spent}. Change budget=.")
        reply = await agent.step(wanted.answer)
        if budget:
            budget.count(reply)
        return reply

    async def _shorten(self) -> bool:
        """Halve what earlier runs have left in the conversation. This run's own part stays whole."""
        from augury_core.step.compaction import compact

        agent, conversation = self._agent, self._agent.conversation
        own = conversation.history[self._earlier :]
        chars = (conversation.chars + sum(map(size, own))) // 2
        if not await compact(agent, _SHORTENED, chars=chars, entries=len(conversation.history)):
            return False
        self._earlier = len(conversation.history) - len(own)
        text = f"The session {self._job.session!r} outgrew the model, so its oldest part was shortened."
        agent.log.append(Notice(text=text, run=agent.run, warning=True))
        return True


def _refuse(arguments: dict[str, Any]) -> NoReturn:
    raise Refusal("This call did not run, because the run had used up its rounds of function calls.")


def readable(reasoning: Any) -> Any:
    """With its secrets put back if that can be done, since the value does not depend on it."""
    with suppress(ValueError):
        return unmasked(reasoning)
    return reasoning


def _ends(text: str) -> str:
    return repr(text if len(text) <= 600 else f"{text[:400]} ... {text[-200:]}")


async def _failure(check: Callable[[], object], inline: bool) -> str | None:
    try:
        returned = await outcome(check, inline=inline)
        return None if returned else f"the check returned {returned!r:.80}."
    except Exception as error:
        return f"the check raised {type(error).__name__}: {mask(str(error)):.1000}"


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
