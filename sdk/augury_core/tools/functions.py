"""A Python function as a tool: its parameters, calling it, and telling the model what it returned."""

import asyncio
import functools
import inspect
import json
import re
import sys
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, TypeVar, cast, get_type_hints

from augury_core import secrets
from augury_core.errors import AugmentParseError, ValidationError
from augury_core.events import Concern
from augury_core.events.codec import masked, text_of, unmasked
from augury_core.results import reading
from augury_core.results.result_type import built
from augury_core.results.schemas import with_items
from augury_core.runtime import limits, loop
from augury_core.tools.arguments import refuse_masks, refusing_masks
from augury_core.tools.tool import Action, Tool, ToolError, ToolSpec


@dataclass(frozen=True, slots=True)
class _FunctionSpec(ToolSpec):
    first: ToolSpec
    """As the first release described the function."""


def first_release_form(spec: ToolSpec) -> tuple[str, str, dict[str, Any]]:
    """What the keys of the first release's recordings and checkpoints hash of a function."""
    first = spec.first if isinstance(spec, _FunctionSpec) else spec
    return first.name, first.description, first.parameters


def _stripped(name: str) -> str:
    return re.sub(r"[^\w-]", "", name, flags=re.A)[:64]


def _legal(name: str) -> str:
    """A name that every server takes. Gemini's must begin with a letter or an underscore."""
    name = _stripped(name)
    return name if re.match("[A-Za-z_]", name) else f"function{name}"[:64]


class Parameters:
    """``spec`` describes the function to a model, and ``bind`` checks and converts the arguments sent."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import docstring_parser
        from pydantic.fields import FieldInfo

        if not callable(function):
            raise ValidationError(f"functions= takes functions, not {function!r:.80}. Leave out the ().")
        self._function = inner = function
        fixed: set[str] = set()
        self.needs_approval = getattr(function, _ASKS, False) is True
        while isinstance(inner, functools.partial):
            fixed, inner = fixed | inner.keywords.keys(), inner.func
            self.needs_approval |= getattr(inner, _ASKS, False) is True
        name = getattr(inner, "__name__", type(inner).__name__)
        try:
            everything = inspect.signature(function).parameters.values()
        except ValueError:
            raise ValidationError(f"{name} has no signature. Wrap it in a function with hints.") from None
        self._takes_any = any(p.kind is p.VAR_KEYWORD for p in everything)
        self._fixed = fixed
        self._parameters = {
            p.name: p
            for p in everything
            if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD) and p.name not in {*fixed, "self", "cls"}
        }
        self._validators = {key: _validator(p, inner, name) for key, p in self._parameters.items()}
        self._required = [key for key, p in self._parameters.items() if p.default is p.empty]
        doc = docstring_parser.parse(inspect.getdoc(inner) or "")
        descriptions = {p.arg_name: p.description for p in doc.params if p.description}
        summary, old = (doc.description or "").strip(), _stripped(name)
        first = ToolSpec(old or "function", summary or f"Call the {old} function", self._schema(descriptions))
        self._fields = {k: p.default for k, p in self._parameters.items() if isinstance(p.default, FieldInfo)}
        for key, field in self._fields.items():
            self._validators[key] = _validator(self._parameters[key], inner, name, field.metadata)
            if field.description:
                descriptions[key] = field.description
        self._required = [*self._required, *(k for k, field in self._fields.items() if field.is_required())]
        summary = summary or f"Call the {name.strip('<>')} function"
        self.spec = _FunctionSpec(_legal(name), summary, self._schema(descriptions), first)

    def _schema(self, descriptions: dict[str, str]) -> dict[str, Any]:
        properties: dict[str, Any] = {}
        definitions: dict[str, Any] = {}
        for key, validator in self._validators.items():
            properties[key] = dict(validator.schema)
            definitions |= properties[key].pop("$defs", {})
            if key in descriptions:
                properties[key]["description"] = " ".join(descriptions[key].split())
        optional = {"required": self._required, "$defs": definitions}
        return {"type": "object", "properties": properties} | {k: v for k, v in optional.items() if v}

    def bind(self, arguments: dict[str, Any]) -> Callable[[], Any]:
        problems = [f"{key}: missing" for key in self._required if key not in arguments]
        values = {}
        for key, data in arguments.items():
            if key in self._parameters:
                try:
                    values[key] = self._convert(key, data)
                except ValueError as error:
                    problems.append(f"{key}: {str(error).removeprefix('value: ')}")
            elif self._takes_any and key not in self._fixed:
                values[key] = data
            else:
                problems.append(f"{key}: no such parameter")
        if problems:
            account = "\n".join(problems)[:1700]
            raise ToolError(f"Bad arguments for {self.spec.name}({', '.join(self._parameters)}):\n{account}")
        values |= {key: self._default(key) for key in self._fields if key not in values}
        by_position = [p for p in self._parameters.values() if p.kind is p.POSITIONAL_ONLY]
        leading = [values.pop(p.name, p.default) for p in by_position]
        return functools.partial(self._function, *leading, **values)

    def _default(self, key: str) -> Any:
        field = self._fields.get(key)
        return field.get_default(call_default_factory=True) if field else self._parameters[key].default

    def _convert(self, key: str, data: Any) -> Any:
        validator = self._validators[key]
        try:
            return validator.load(data)
        except ValueError:
            if data is None and key not in self._required:
                return self._default(key)
            if isinstance(data, str):  # Some servers send an array or an object as a string.
                with suppress(ValueError, AugmentParseError):
                    return validator.load(reading.parse(data))
            raise


def _validator(
    parameter: inspect.Parameter, function: Callable[..., Any], name: str, bounds: Sequence[Any] = ()
) -> Any:
    from augury_core.results.validator import Validator, names_in_scope

    hint = Any if parameter.annotation is parameter.empty else parameter.annotation
    owner = inspect.unwrap(function)
    module = sys.modules.get(getattr(owner, "__module__", ""))
    scope = getattr(owner, "__globals__", vars(module) if module else {})
    holder = SimpleNamespace(__annotations__={"hint": hint})
    try:
        try:
            hint = get_type_hints(holder, scope, include_extras=True)["hint"]
        except NameError:
            hint = get_type_hints(holder, scope, names_in_scope(), include_extras=True)["hint"]
    except NameError:
        hint = Any  # It was imported only for the type checker.
    try:
        return built(Validator, Annotated[(hint, *bounds)] if bounds else hint)
    except TypeError as error:
        if parameter.default is not parameter.empty:
            return built(Validator, None)
        raise ValidationError(
            f"A model cannot fill the parameter {parameter.name!r} of {name}: {error}. "
            "Give it a type that JSON can spell, or bind it with functools.partial."
        ) from None


Function = Callable[..., Any]
_Callable = TypeVar("_Callable", bound=Function | Tool)
_ASKS = "_augury_needs_approval"


def function_tool(
    function: Function | Tool, *, inline: bool = False, on_result: Callable[[Any], object] | None = None
) -> Tool:
    """The tool that checks a model's arguments, converts them, and calls ``function``.

    A plain function runs in a thread, or with ``inline`` on the event loop's own.
    ``on_result`` is given what it returned, before that becomes text. A ``Tool`` is given no secret.
    """
    from augury_core.store.fingerprint import fingerprint

    source = functools.cache(lambda: fingerprint(function)[0])
    if isinstance(function, Tool):
        return refusing_masks(replace(function, prepare=partial(_prepared, function, inline, source)))
    parameters = Parameters(function)

    def prepare(arguments: dict[str, Any]) -> Action:
        refuse_masks(arguments, parameters.spec.name, _is_entrusted)
        if secrets.lost_tag(text_of(arguments)):
            raise ToolError(secrets.LOST_TAG)
        try:
            call = parameters.bind(unmasked(arguments))
        except ToolError:
            parameters.bind(arguments)  # Its account cuts values short, so it must be of the masks.
            raise ToolError(secrets.MISFIT) from None

        async def run() -> str:
            result = await outcome(call, inline=inline)
            if on_result:
                on_result(result)
            return _as_text(result)

        title, asks = f"Call {parameters.spec.name}", parameters.needs_approval
        return Action(run, call_concern(title, arguments, source()) if asks else None, writes=None)

    return Tool(parameters.spec, prepare, may_ask=parameters.needs_approval)


def needs_approval(function: _Callable) -> _Callable:
    """``function``, for which an agent must ask. Your own code can call it as before.

    >>> def deploy(version: str) -> str:
    ...     return f"Deployed {version}."
    >>> functions = [needs_approval(deploy)]
    """
    if isinstance(function, Tool):
        return cast(_Callable, replace(function, prepare=partial(_held_back, function), may_ask=True))
    if not callable(function):
        raise ValidationError(f"needs_approval takes a function, not {function!r:.80}. Leave out the ().")
    marked = functools.update_wrapper(partial(function), function)
    setattr(marked, _ASKS, True)
    return cast(_Callable, marked)


def _held_back(tool: Tool, arguments: dict[str, Any]) -> Action:
    """A tool may do its work as it is prepared, so that too waits for the yes."""

    async def run() -> str:
        prepared = _prepared(tool, False, str, arguments)
        return prepared if isinstance(prepared, str) else await prepared.run()

    return Action(run, call_concern(f"Call {tool.spec.name}", arguments))


def call_concern(title: str, arguments: dict[str, Any], source: str = "") -> Concern:
    """For a call of which only the arguments can be shown."""
    detail = json.dumps(arguments, indent=2, ensure_ascii=False)
    return Concern("other", False, title, detail, "json", source=source)


def named_apart(made: Iterable[tuple[Function | Tool, Tool]], taken: Iterable[str] = ()) -> dict[str, Tool]:
    """The tool made of each function, by a legal name of its own.

    Names that the user gave must differ. One that Augury made, as for a lambda, is numbered until it does.
    """
    pairs: list[tuple[Function | Tool, Tool]] = []
    for function, tool in made:
        if all(function != other for other, _ in pairs):
            pairs.append((function, tool))
    names, given = set(taken), []
    for function, tool in pairs:
        name = tool.spec.name
        given.append(
            name == _legal(name) and (isinstance(function, Tool) or name == getattr(function, "__name__", ""))
        )
        if given[-1]:
            if name in names:
                raise ValidationError(f"An agent would have two tools named {name!r}. Rename the function.")
            names.add(name)
    tools = {}
    for is_given, (_, tool) in zip(given, pairs, strict=True):
        name = stem = _legal(tool.spec.name)
        number = 1
        while name in names and not is_given:
            number += 1
            name = f"{stem[: 63 - len(str(number))]}_{number}"
        names.add(name)
        tools[name] = replace(tool, spec=replace(tool.spec, name=name))
    return tools


def _prepared(tool: Tool, inline: bool, source: Callable[[], str], arguments: dict[str, Any]) -> Action | str:
    """A user's tool may give what a function may: any value, from plain or async code."""
    prepared: object = tool.prepare(arguments)
    if inspect.iscoroutine(prepared):
        prepared.close()
        raise ToolError(f"{tool.spec.name} cannot be used: its prepare is async. Do such work in its Action.")
    if not isinstance(prepared, Action):
        return _as_text(prepared)
    work, concern = prepared.run, prepared.concern
    if concern and concern.category == "other" and not concern.source:
        concern = replace(concern, source=source())

    async def run() -> str:
        return _as_text(await outcome(work, inline=inline))

    return replace(prepared, run=run, concern=concern)


def _is_entrusted(mask: str) -> bool:
    """A function may send its arguments anywhere, so it gets no secret that the model merely came across."""
    return secrets.known_to_model(mask) or secrets.behind(mask) in secrets.held_by(secrets.ENTRUSTED.get())


async def outcome(call: Callable[[], Any], *, inline: bool) -> Any:
    """What a user's plain or async function returns. Unless ``inline``, a plain one runs in a thread."""
    if inline or inspect.iscoroutinefunction(call):
        with loop.user_code():
            result = call()
    else:
        result = await _in_thread(call)
    return await _awaited(result) if inspect.isawaitable(result) else result


def function_to_schema(func: Function) -> dict[str, Any]:
    """What a model is told about ``func``: its ``name``, ``description`` and ``parameters``.

    >>> def area(width: float, height: float = 1) -> float:
    ...     "The area of a rectangle."
    >>> function_to_schema(area)["parameters"]["required"]
    ['width']
    """
    spec = function_tool(func).spec
    return {"name": spec.name, "description": spec.description, "parameters": with_items(spec.parameters)}


async def _in_thread(call: Callable[[], Any]) -> Any:
    def work() -> Any:
        try:
            return call()
        except BaseException as error:
            # asyncio cannot carry StopIteration, and SystemExit would end the loop that others share.
            if isinstance(error, Exception) and not isinstance(error, StopIteration):
                raise
            raise RuntimeError(f"The function raised {error!r}.") from None

    return await asyncio.wrap_future(loop.in_thread(work))


async def _awaited(result: Awaitable[Any]) -> Any:
    """In a task of its own, since a function that awaits cancelled work must not pass for a stopped run."""
    task = asyncio.ensure_future(result)
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
        raise
    if task.cancelled():
        raise ToolError("The function was cancelled.")
    return task.result()


def _as_text(result: Any) -> str:
    from pydantic_core import to_json, to_jsonable_python

    try:
        if not isinstance(text := result, str):  # Masked before JSON escapes it, perhaps for a second time.
            text = to_json(masked(to_jsonable_python(result, fallback=_plain))).decode()
    except ValueError:
        text = repr(result)
    if len(text) > limits.MESSAGE_BYTES.value:
        raise ToolError(limits.MESSAGE_BYTES.refusal("The function ran, but its result"))
    return text


def _plain(value: Any) -> Any:
    """JSON's nearest to what pydantic does not know: frames, arrays, database rows."""
    from augury_core.results.validator import frame_rows

    if hasattr(type(value), "columns"):
        from augury_core.results.frames import pandas_if_table

        value = pandas_if_table(value)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(value, pandas.DataFrame):
        labelled = any(value.index.names) or not pandas.api.types.is_integer_dtype(value.index)
        frame = value.reset_index(allow_duplicates=True) if labelled else value
        return {"columns": frame.columns.tolist(), "rows": frame_rows(frame)}
    if pandas and isinstance(value, pandas.Series):
        return _plain(value.to_frame())
    for name in ("tolist", "to_list", "to_pylist"):
        if hasattr(value, name):
            return getattr(value, name)()
    if hasattr(value, "keys") and hasattr(value, "__getitem__"):
        return dict(value)
    return str(value)
