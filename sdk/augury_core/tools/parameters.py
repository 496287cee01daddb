"""What a Python function takes, read from its hints and its docstring."""

import functools
import inspect
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any, get_type_hints

from augury_core.backend import ToolSpec
from augury_core.errors import AugmentParseError, ValidationError
from augury_core.results import literals
from augury_core.tools.tool import ToolError


class Parameters:
    """``spec`` describes the function to a model, and ``bind`` checks and converts the arguments sent."""

    def __init__(self, function: Callable[..., Any]) -> None:
        import docstring_parser

        if not callable(function):
            raise ValidationError(f"functions= takes functions, not {function!r:.80}. Leave out the ().")
        self._function = inner = function
        fixed: set[str] = set()
        while isinstance(inner, functools.partial):
            fixed, inner = fixed | inner.keywords.keys(), inner.func
        name = re.sub(r"[^\w-]", "", getattr(inner, "__name__", type(inner).__name__), flags=re.A)[:64]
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
        parameters = self._schema({p.arg_name: p.description for p in doc.params if p.description})
        description = (doc.description or "").strip() or f"Call the {name} function"
        self.spec = ToolSpec(name or "function", description, parameters)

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
        by_position = [p for p in self._parameters.values() if p.kind is p.POSITIONAL_ONLY]
        leading = [values.pop(p.name, p.default) for p in by_position]
        return functools.partial(self._function, *leading, **values)

    def _convert(self, key: str, data: Any) -> Any:
        validator, parameter = self._validators[key], self._parameters[key]
        try:
            return validator.load(data)
        except ValueError:
            if data is None and parameter.default is not parameter.empty:
                return parameter.default
            if isinstance(data, str):  # Some servers send an array or an object as a string.
                with suppress(ValueError, AugmentParseError):
                    return validator.load(literals.parse(data))
            raise


def _validator(parameter: inspect.Parameter, function: Callable[..., Any], name: str) -> Any:
    from augury_core.results.validator import names_in_scope, validator_for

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
        return validator_for(hint)
    except TypeError as error:
        if parameter.default is not parameter.empty:
            return validator_for(None)
        raise ValidationError(
            f"A model cannot fill the parameter {parameter.name!r} of {name}: {error}. "
            "Give it a type that JSON can spell, or bind it with functools.partial."
        ) from None
