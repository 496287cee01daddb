"""Requests in Anthropic's Messages format."""

from collections.abc import Set
from functools import cached_property
from typing import ClassVar

from augury_core.backend import Entry, Exchange, Prompt, Reply
from augury_core.models.answers import Dialect, strict_schema
from augury_core.models.anthropic_reply import AnthropicDraft
from augury_core.models.fields import JSON, count
from augury_core.models.history import identifier, well_formed
from augury_core.models.http_backend import SCHEMA_REFUSAL, HTTPBackend

VERSION_HEADER = {"anthropic-version": "2023-06-01"}
MAX_TOKENS = 16_000
"""The API demands a cap. A thinking budget comes on top of this one."""
_STRICT = Dialect(frozenset(["default"]), optional_fields=True, recursion=False)
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class AnthropicBackend(HTTPBackend):
    """A model behind the Messages API."""

    path = "/messages"
    draft = AnthropicDraft
    own_hosts = (".api.anthropic.com",)
    refusals: ClassVar = {
        "cache": "cache_control|prompt caching",
        "thinking": "signature|thinking.{0,3} block",
        "schema": SCHEMA_REFUSAL + "|output format",
    }

    @cached_property
    def _stale(self) -> dict[str, set[int]]:
        """By conversation, the thinking that the server refused because what came before it has changed."""
        return {}

    def forget(self, conversation: str) -> None:
        self._stale.pop(conversation, None)

    def request(self, exchange: Exchange, params: JSON, without: Set[str]) -> tuple[JSON, set[str]]:
        budget = count(params.get("thinking"), "budget_tokens") or 0
        body: JSON = {"model": self.model, "max_tokens": MAX_TOKENS + budget}
        used = set()
        enforce = self.may_enforce(exchange, without)
        if enforce and exchange.answer and (schema := strict_schema(exchange.answer, _STRICT)):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
            used.add("schema")
        if system := _text(self.system(exchange, enforced="schema" in used)):
            body["system"] = system
        if exchange.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in exchange.tools
            ]
        messages = body["messages"] = []
        for entry in well_formed(exchange.history):
            role, blocks = "assistant" if isinstance(entry, Reply) else "user", _blocks(entry)
            for position, block in entry.extra.get("anthropic", ()) if isinstance(entry, Reply) else ():
                signed = hash(block.get("signature") or block.get("data"))
                if "thinking" in without:
                    self._stale.setdefault(exchange.conversation, set()).add(signed)
                if signed not in self._stale.get(exchange.conversation, ()):
                    blocks.insert(position, block)
                    used.add("thinking")
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        if "cache" not in without and "cache_control" not in params:
            _mark_for_cache(body)
            used.add("cache")
        if exchange.stream:
            body["stream"] = True
        return body, used


def _mark_for_cache(body: JSON) -> None:
    """The API allows four marks: the tools, the system prompt, the last step's end, and this step's."""
    said = [message["content"] for message in body["messages"] if message["role"] == "user"]
    for blocks in (body.get("tools"), body.get("system"), *said[-2:]):
        if blocks:
            blocks[-1] |= _CACHE_MARK


def _blocks(entry: Entry) -> list[JSON]:
    match entry:
        case Prompt():
            sources = ({"type": "base64", "media_type": i.media_type, "data": i.base64} for i in entry.images)
            pictures: list[JSON] = [{"type": "image", "source": source} for source in sources]
            return pictures + _text(entry.text) or _text("(empty)")
        case Reply():
            return _text(entry.text) + [
                {"type": "tool_use", "id": identifier(c.id), "name": identifier(c.name), "input": c.arguments}
                for c in entry.tool_calls
            ]
        case _:
            content = entry.text if entry.text.strip() else "(no output)"
            result = {"tool_use_id": identifier(entry.call_id), "content": content, "is_error": entry.failed}
            return [{"type": "tool_result", **result}]


def _text(text: str) -> list[JSON]:
    """The API refuses a block of blank text."""
    return [{"type": "text", "text": text}] if text.strip() else []
