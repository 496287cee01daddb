"""Requests in OpenAI's Chat Completions format, which most servers speak."""

from collections.abc import Set
from typing import ClassVar

from augury_core.backend import Answer, Entry, Exchange, Reply, ToolResult, ToolSpec
from augury_core.events import ToolCall
from augury_core.models.answers import Dialect, strict_schema
from augury_core.models.fields import JSON
from augury_core.models.history import identifier, well_formed
from augury_core.models.http_backend import SCHEMA_REFUSAL, HTTPBackend
from augury_core.models.openai_reply import OpenAIDraft

_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
_STRICT = Dialect(frozenset(_BOUNDS), optional_fields=False, recursion=True)


class OpenAIBackend(HTTPBackend):
    """A model on an OpenAI-compatible server.

    >>> backend = OpenAIBackend("local", "smol", Endpoint("http://127.0.0.1:8080/v1", Key("secret")))
    >>> await backend.complete(exchange, caller)

    For an exchange with no ``answer``, the model reads the system prompt and the history and nothing else.
    """

    path = "/chat/completions"
    draft = OpenAIDraft
    own_hosts = (".api.openai.com", ".openai.azure.com")
    refusals: ClassVar = {
        "usage": "stream_options|include_usage",
        "reasoning": "reasoning(_content|_details)?.{0,80}(unsupported|not (permitted|allowed|supported))",
        "schema": SCHEMA_REFUSAL,
        "stream": r"\bstream(ing)?\b",
    }

    def request(self, exchange: Exchange, params: JSON, without: Set[str]) -> tuple[JSON, set[str]]:
        body: JSON = {"model": self.model}
        used = set()
        enforce = self.may_enforce(exchange, without) and "response_format" not in params
        if enforce and exchange.answer and exchange.answer.object_schema:
            body["response_format"] = _response_format(exchange.answer)
            used.add("schema")
        system = self.system(exchange, enforced="schema" in used)
        body["messages"] = [{"role": "system", "content": system}] if system else []
        for entry in well_formed(exchange.history):
            message = _message(entry)
            if isinstance(entry, Reply) and "openai" in entry.extra and "reasoning" not in without:
                message |= entry.extra["openai"]
                used.add("reasoning")
            body["messages"].append(message)
        if exchange.tools:
            body["tools"] = [_tool(tool) for tool in exchange.tools]
        if params.get("stream", exchange.stream and "stream" not in without):
            body["stream"] = True
            used |= {"stream"} - without
            if "usage" not in without:
                body["stream_options"] = {"include_usage": True}
                used.add("usage")
        return body, used


def _response_format(answer: Answer) -> JSON:
    strict = strict_schema(answer, _STRICT)
    schema = {"name": "answer", "strict": strict is not None, "schema": strict or answer.object_schema}
    return {"type": "json_schema", "json_schema": schema}


def _tool(tool: ToolSpec) -> JSON:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _message(entry: Entry) -> JSON:
    # Not a match statement, which is slower, since this runs for each entry at every step.
    if isinstance(entry, ToolResult):
        return {"role": "tool", "tool_call_id": entry.call_id, "content": entry.text or "(no output)"}
    if isinstance(entry, Reply):
        if not entry.tool_calls:
            return {"role": "assistant", "content": entry.text}
        return {
            "role": "assistant",
            "content": entry.text or None,
            "tool_calls": [*map(_call, entry.tool_calls)],
        }
    if not entry.images:
        return {"role": "user", "content": entry.text}
    urls = (f"data:{image.media_type};base64,{image.base64}" for image in entry.images)
    pictures = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return {"role": "user", "content": [{"type": "text", "text": entry.text}, *pictures]}


def _call(call: ToolCall) -> JSON:
    function = {"name": identifier(call.name), "arguments": call.arguments_json}
    plain = {"id": call.id, "type": "function", "function": function}
    if not call.extra:
        return plain
    return call.extra | plain | {"function": call.extra.get("function", {}) | function}
