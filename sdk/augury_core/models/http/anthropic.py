"""Anthropic's Messages format."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar

from augury_core.events import Image, Usage
from augury_core.models.backend import JSON, Entry, ModelRequest, Prompt, Reply, StreamSink
from augury_core.models.http.backend import SCHEMA_REFUSAL, FeatureUse, HTTPBackend, identifier, well_formed
from augury_core.models.http.failures import garbled
from augury_core.models.http.reply import ReplyBuilder, count, member
from augury_core.models.http.schemas import Dialect, strict_schema
from augury_core.models.tool_calls import PartialCall, joined
from augury_core.results.schemas import OutputSchema

_COUNTS = ("input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens", "output_tokens")


@dataclass
class _ContentBlock:
    start: JSON
    pieces: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))

    def whole(self, name: str) -> str:
        return joined([member(self.start, name, str), *self.pieces[name]])

    def call(self) -> PartialCall:
        arguments = self.whole("partial_json").strip() or json.dumps(self.start.get("input"))
        return PartialCall(member(self.start, "id", str), member(self.start, "name", str), [arguments])


class AnthropicReplyBuilder(ReplyBuilder):
    def __init__(self, sink: StreamSink | None) -> None:
        super().__init__(sink)
        self._blocks: list[_ContentBlock] = []
        self._by_index: dict[int | None, _ContentBlock] = {}
        self._counts: dict[str, int] = {}
        self._begun = False

    def read(self, data: JSON) -> bool:
        match member(data, "type", str):
            case "message_start":
                self._read_message(member(data, "message", dict))
            case "content_block_start":
                block = self._start(member(data, "content_block", dict))
                self._by_index[count(data, "index")] = self._by_index[None] = block
            case "content_block_delta":
                self._read_delta(count(data, "index"), member(data, "delta", dict))
            case "message_delta":
                self._read_usage(data.get("usage"))
                self._reason = member(member(data, "delta", dict), "stop_reason", str) or self._reason
                self.finished = bool(self._reason)
            case "message" | "" if "content" in data:
                self._read_message(data)
                self.finished = True
            case "":
                raise garbled(str(data))
        return data.get("type") == "message_stop"

    def _calls(self) -> Sequence[PartialCall]:
        if not (self._begun or self._blocks):
            raise garbled("")
        return [block.call() for block in self._blocks if block.start.get("type") == "tool_use"]

    def _kept(self, text: str, thought: str, *, has_tools: bool) -> JSON:
        """Each signed block of thinking, with its place among the text and the calls, to go back as it is."""
        kept: list[list[Any]] = []
        others, has_text = 0, bool(text.strip())
        for block in self._blocks:
            kind = block.start.get("type")
            if kind == "thinking" and (signature := block.whole("signature")):
                whole = block.start | {"thinking": block.whole("thinking"), "signature": signature}
                kept.append([others + len(kept), whole])
            elif kind == "redacted_thinking":
                kept.append([others + len(kept), block.start])
            elif kind == "tool_use":
                others += 1
            elif kind == "text" and has_text:
                others, has_text = others + 1, False
        return {"anthropic": kept} if kept else {}

    def _read_message(self, message: JSON) -> None:
        self._begun = True
        self._read_model(message)
        self._read_usage(message.get("usage"))
        self._reason = member(message, "stop_reason", str)
        for block in member(message, "content", list):
            self._start(block)

    def _read_usage(self, usage: Any) -> None:
        details = usage.get("output_tokens_details") if isinstance(usage, dict) else None
        for name in (*_COUNTS, "thinking_tokens"):
            # Counts only grow, and some gateways put a zero where they mean no change.
            if (value := count(usage if name in _COUNTS else details, name)) is not None:
                self._counts[name] = value or self._counts.get(name, 0)
        fresh, stored, cached, written = map(self._counts.get, _COUNTS)
        read = None if fresh is None else fresh + (stored or 0) + (cached or 0)
        self.usage = Usage(read, cached, written, self._counts.get("thinking_tokens"), stored)

    def _start(self, start: Any) -> _ContentBlock:
        self.add_thought(member(start, "thinking", str))
        self.add_text(member(start, "text", str))
        self.charge(json.dumps(start | {"text": "", "thinking": ""}))
        self._blocks.append(_ContentBlock(start))
        return self._blocks[-1]

    def _read_delta(self, index: int | None, delta: JSON) -> None:
        self.add_text(member(delta, "text", str))
        for name in ("thinking", "signature", "partial_json"):
            if piece := member(delta, name, str):
                if index not in self._by_index:
                    raise garbled(str(delta))
                self._by_index[index].pieces[name].append(piece)
                (self.add_thought if name == "thinking" else self.charge)(piece)


MAX_TOKENS = 16_000
"""The API demands a cap. A thinking budget comes on top of this one."""
ROOM_TO_THINK = 64_000
"""The cap on Anthropic's own server, whose newer models think unasked, and do so within the cap."""
_STRICT = Dialect(frozenset(["default"]), optional_fields=True, recursion=False)
_CACHE_MARK = {"cache_control": {"type": "ephemeral"}}


class AnthropicBackend(HTTPBackend):
    """A model behind the Messages API."""

    path = "/messages"
    builder = AnthropicReplyBuilder
    own_hosts = (".api.anthropic.com",)
    headers: ClassVar = {"anthropic-version": "2023-06-01"}
    key_header = "x-api-key"
    own_reasoning: ClassVar = {
        "adaptive thinking": {"thinking": {"type": "adaptive", "display": "summarized"}},
        "thinking budget": {"thinking": {"type": "enabled", "budget_tokens": 4096}},
    }
    refusals: ClassVar = {
        "cache": "cache_control|prompt caching",
        "thinking": "signature|thinking.{0,3} block",
        "adaptive thinking": "thinking",
        "thinking budget": "thinking",
        "schema": SCHEMA_REFUSAL + "|output format",
        "room to think": "max_tokens",
    }

    @cached_property
    def _stale(self) -> dict[str, set[int]]:
        """By conversation, the thinking that the server refused because what came before it has changed."""
        return {}

    def forget(self, conversation: str) -> None:
        self._stale.pop(conversation, None)

    def answer_format(self, output: OutputSchema) -> JSON | None:
        return strict_schema(output, _STRICT)

    def body(self, request: ModelRequest, params: JSON, features: FeatureUse) -> JSON:
        budget = count(params.get("thinking"), "budget_tokens") or 0
        body: JSON = {"model": self.model, "max_tokens": MAX_TOKENS + budget}
        if self._is_own_host and "max_tokens" not in params and features.use("room to think"):
            body["max_tokens"] = max(body["max_tokens"], ROOM_TO_THINK)
        if schema := self.enforced(request, features):
            body["output_config"] = {"format": {"type": "json_schema", "schema": schema}}
        if system := _text(self.system(request, features)):
            body["system"] = system
        if request.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
                for tool in request.tools
            ]
        messages = body["messages"] = []
        for entry in well_formed(request.history):
            role, blocks = "assistant" if isinstance(entry, Reply) else "user", _blocks(entry)
            for position, block in entry.extra.get("anthropic", ()) if isinstance(entry, Reply) else ():
                signed = hash(block.get("signature") or block.get("data"))
                if signed not in self._stale.get(request.conversation, ()) and features.use("thinking"):
                    blocks.insert(position, block)
                else:
                    self._stale.setdefault(request.conversation, set()).add(signed)
            if messages and messages[-1]["role"] == role:
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        if "cache_control" not in params and features.use("cache"):
            _mark_for_cache(body)
        if request.stream:
            body["stream"] = True
        return body


def _mark_for_cache(body: JSON) -> None:
    """The API allows four marks: the tools, the system prompt, the last step's end, and this step's."""
    said = [message["content"] for message in body["messages"] if message["role"] == "user"]
    for blocks in (body.get("tools"), body.get("system"), *said[-2:]):
        if blocks:
            blocks[-1] |= _CACHE_MARK


def _blocks(entry: Entry) -> list[JSON]:
    match entry:
        case Prompt():
            return [*map(_attachment, entry.images), *_text(entry.text)] or _text("(empty)")
        case Reply():
            return _text(entry.text) + [
                {"type": "tool_use", "id": identifier(c.id), "name": identifier(c.name), "input": c.arguments}
                for c in entry.tool_calls
            ]
        case _:
            content = entry.text if entry.text.strip() else "(no output)"
            result = {"tool_use_id": identifier(entry.call_id), "content": content, "is_error": entry.failed}
            return [{"type": "tool_result", **result}]


def _attachment(file: Image) -> JSON:
    source = {"type": "base64", "media_type": file.media_type, "data": file.base64}
    return {"type": "document" if file.is_pdf else "image", "source": source}


def _text(text: str) -> list[JSON]:
    """The API refuses a block of blank text."""
    return [{"type": "text", "text": text}] if text.strip() else []
