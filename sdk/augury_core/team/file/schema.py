"""The JSON Schema of a team file, for editors. ``python -m augury_core.team.file.schema`` prints it."""

import json
from functools import cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from augury_core.team.file.config import TeamConfig

_VARIABLE = r"\$\{\w+\}"
_OFF = {"enum": [False, "off", "no", "none", "false"]}


class _AsTyped(GenerateJsonSchema):
    """Widens each kind of value to the spellings that the loader takes."""

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchemaValue:
        return {"type": ["string", "number", "boolean"]}

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return super().int_schema(schema) | _or_text("integer", r"-?[\d_]+")

    def float_schema(self, schema: core_schema.FloatSchema) -> JsonSchemaValue:
        return super().float_schema(schema) | _or_text("number", r"[\d_.]+")

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchemaValue:
        return _or_text("boolean", "on|off|yes|no")

    def literal_schema(self, schema: core_schema.LiteralSchema) -> JsonSchemaValue:
        return {"anyOf": [{"enum": schema["expected"]}, {"type": "string", "pattern": _VARIABLE}]}

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        section = super().model_schema(schema)
        section.pop("title", None)
        if (ignored := getattr(schema["cls"], "ignored", "(?!)")) != "(?!)":
            section["patternProperties"] = {f"^({ignored})$": {"description": "Accepted and ignored."}}
        for name, key in section["properties"].items():
            if name in section.get("required", ()):
                continue
            if "type" in key:
                key["type"] = [*([key["type"]] if isinstance(key["type"], str) else key["type"]), "null"]
            else:
                _allow(key, {"type": "null"})
        return section


def _or_text(kind: str, pattern: str) -> JsonSchemaValue:
    return {"type": [kind, "string"], "pattern": f"^({pattern})$|{_VARIABLE}"}


def _allow(key: dict[str, Any], spelling: dict[str, Any]) -> None:
    if "anyOf" not in key:
        kind = {name: key.pop(name) for name in list(key) if name not in {"description", "default"}}
        key["anyOf"] = [kind]
    if spelling not in key["anyOf"]:
        key["anyOf"] = [*key["anyOf"], spelling]


@cache
def team_schema() -> dict[str, Any]:
    schema = TeamConfig.model_json_schema(schema_generator=_AsTyped)
    for name in ("protocol", "gate", "mirror", "slack"):
        _allow(schema["properties"][name], _OFF)
    _allow(schema["$defs"]["ProtocolConfig"]["properties"]["mode"], _OFF)
    return {"$schema": _AsTyped.schema_dialect, "title": "Augury team file", **schema}


if __name__ == "__main__":
    print(json.dumps(team_schema(), indent=1))
