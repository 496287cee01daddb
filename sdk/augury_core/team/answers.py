"""The type of a team's answer, also where a session was opened without its ``return_type``."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from augury_core import secrets
from augury_core.errors import AugmentParseError
from augury_core.events import FINISHED, Reason, TurnEnded
from augury_core.events.codec import masked
from augury_core.results import schemas
from augury_core.results.result_type import Parsed, ResultType, read_masked, restored, result_type
from augury_core.results.vote import Tally, tally
from augury_core.team.rules.state import ASIDE, State
from augury_core.team.snapshot import REPLAYED, SCRIPTED, Result
from augury_core.tools.tool import Refusal


@dataclass(frozen=True)
class AnswerType:
    reader: ResultType | None
    schema: dict[str, Any] | None
    asked: ResultType
    """What an agent that answers alone is asked for."""

    @classmethod
    def of(cls, return_type: Any, stored_schema: dict[str, Any] | None = None) -> "AnswerType":
        reader = result_type(return_type)
        if reader.answer.schema is None or return_type is str:
            return cls(None, stored_schema, _Stored(stored_schema) if stored_schema else reader)
        return cls(reader, reader.answer.schema, reader)

    @property
    def sketch(self) -> str:
        return schemas.sketch(self.schema) if self.schema else ""

    @property
    def object_schema(self) -> dict[str, Any] | None:
        if self.reader:
            return self.reader.answer.object_schema
        return self.schema if self.schema and self.schema.get("type") == "object" else None

    @property
    def is_exact(self) -> bool:
        """Whether it is a number, a truth value or a choice, which has just one right spelling."""
        options = schemas.branches(self.schema, self.schema or {})
        return self.reader is not None and all(
            schemas.choices(each) or schemas.kinds(each) <= {"number", "boolean", "null"} for each in options
        )

    def same(self, draft: str, other: str) -> bool:
        try:
            return len(self.tally([draft, other]).camps) == 1
        except AugmentParseError:
            return False

    def check(self, draft: str) -> None:
        """Refuse a ``FINAL:`` that is no valid value, so that votes are on one that is."""
        try:
            self._value(draft)
        except AugmentParseError as error:
            form = self.sketch and f"after FINAL: must come JSON of the form {self.sketch}. "
            raise Refusal(f"Not sent: {form}{error}") from None

    def spelled(self, reply: str) -> tuple[str, str]:
        """The answer in ``reply``, as a draft spells it, and the words around it."""
        parsed = read_masked(self.asked, reply)
        is_text = not self.schema and isinstance(parsed.data, str)
        answer = parsed.data.strip() if is_text else json.dumps(parsed.data, ensure_ascii=False)
        if not answer:
            raise AugmentParseError("The reply is empty.")
        self._value(answer)
        return answer, secrets.mask(parsed.explanation or "")

    def tally(self, answers: Sequence[str]) -> Tally:
        return tally([self._value(answer) for answer in answers], self.asked)

    def result(self, state: State, ended: TurnEnded, session_id: str) -> Result[Any]:
        value, doubts = None, [*state.all_doubts]
        failed = {member.id: member.error for member in state.members.values() if member.error}
        # An aside that fits a type is a value, but any aside would pass for text.
        is_flawed = state.last_said_flaw and not (state.last_said_flaw == ASIDE and self.schema)
        if ended.reason is Reason.IDLE and is_flawed:
            detail = f"The team's last word {state.last_said_flaw}, so there is no value."
        else:
            detail = ended.detail
            try:
                value = self._value(ended.text) if ended.reason in FINISHED else None
            except AugmentParseError as error:
                detail = f"The team's last word does not fit the return type, so there is no value. {error}"
        is_decided = state.is_panel and ended.reason is Reason.COMPLETED
        doubts += [SCRIPTED] * bool(state.scripted)
        doubts += [REPLAYED] * state.replayed
        return Result(
            value,
            secrets.replace_masks(ended.text, lambda mask: secrets.behind(mask) or mask),
            ended.reason,
            state.usage,
            detail,
            session_id,
            agents=tuple(member.id for member in state.members.values() if member.replies),
            failed=failed,
            steps=state.steps,
            seconds=state.seconds,
            doubts=tuple(doubts),
            agreement=len(state.ballots.backers) / len(state.active) if is_decided else None,
        )

    def _value(self, text: str) -> Any:
        if self.reader:
            return read_masked(self.reader, text).value
        return _check_against(self.schema, text) if self.schema else restored(text) or None


class _Stored(ResultType):
    """A type that is known only by its stored schema."""

    def __init__(self, schema: dict[str, Any]) -> None:
        self._schema, self._is_number = schema, schema.get("type") in ("integer", "number")
        self.answer = schemas.OutputSchema(schema, schema if schema.get("type") == "object" else None)

    def read(self, text: str) -> Parsed:
        data = _check_against(self._schema, text)
        return Parsed(data, data=masked(data))


def _check_against(schema: dict[str, Any], text: str) -> Any:
    """The JSON data in ``text``, for a session whose type is known only by its stored schema."""
    from jsonschema import Draft202012Validator

    validator = Draft202012Validator(schema)
    data = read_masked(result_type(dict if schema.get("type") == "object" else None), text).value
    if isinstance(data, dict) and data.keys() == {"result"} and not validator.is_valid(data):
        data = data["result"]
    if problem := next(validator.iter_errors(data), None):
        raise AugmentParseError(f"{problem.json_path}: {problem.message[:500]}")
    return data
