"""OpenAI's Chat Completions format, with the liberties that compatible servers take in replies."""

import json
from collections.abc import Sequence
from typing import Any, ClassVar

from augury_core.events import ToolCall, Usage
from augury_core.models.backend import JSON, Entry, ModelRequest, Prompt, Reply, StreamSink, ToolResult
from augury_core.models.http.backend import SCHEMA_REFUSAL, FeatureUse, HTTPBackend, identifier, well_formed
from augury_core.models.http.failures import Broken, from_body, garbled
from augury_core.models.http.reply import ReplyBuilder, count, member
from augury_core.models.http.schemas import Dialect, strict_schema
from augury_core.models.tool_calls import PartialCall, joined
from augury_core.results.schemas import OutputSchema, with_items
from augury_core.tools.tool import ToolSpec

_DETAIL_TEXT = {"reasoning.text": "text", "reasoning.summary": "summary"}
_BESIDE_TEXT = ("reasoning_content", "reasoning", "reasoning_details", "refusal", "tool_calls")


def _only_text(choice: Any) -> str | None:
    """Nearly every event of a stream is a piece of text and nothing else, so those get a short way."""
    delta = choice.get("delta") if isinstance(choice, dict) else None
    if isinstance(delta, dict) and len(delta) == 1 and isinstance(piece := delta.get("content"), str):
        return piece if sum(map(bool, choice.values())) == 1 else None
    return None


class OpenAIReplyBuilder(ReplyBuilder):
    _reasoning_field = ""
    _first: JSON | None = None
    _has_choice = False

    def __init__(self, sink: StreamSink | None) -> None:
        super().__init__(sink)
        self._partial: list[PartialCall] = []
        self._by_index: dict[int | None, PartialCall] = {}
        self._by_id: dict[tuple[int | None, str], PartialCall] = {}
        self._reasoning_details: list[tuple[JSON, list[str]]] = []

    def read(self, data: JSON) -> bool:
        self._first = self._first or data
        if not self._served_model:
            self._read_model(data)
            self.from_ollama |= data.get("system_fingerprint") == "fp_ollama"
        if usage := data.get("usage"):
            self._read_usage(usage)
        for position, choice in enumerate(member(data, "choices", list)):
            if (piece := _only_text(choice)) is not None:
                self._has_choice = True
                self.add_text(piece)
                continue
            whole = member(choice, "message", dict)
            if choice.get("index") or (position and "delta" not in choice):
                if not self.alternatives:
                    self._read_later_choice(choice, whole if data is self._first else {})
                continue
            if choice.get("error"):
                raise from_body(choice)
            if isinstance(logprobs := choice.get("logprobs"), dict):
                self._read_logprobs(member(logprobs, "content", list))
            delta = member(choice, "delta", dict)
            # A stream may close with a copy of all that it has already sent.
            if "delta" in choice or (whole and not self._has_choice):
                self._read_message(delta or ({} if self._has_choice else whole), whole=not delta)
                self._has_choice = True
            self._reason = member(choice, "finish_reason", str) or self._reason
            if self._reason == "error":
                raise Broken("the server ended it with an error")
            self.finished |= bool(self._reason or (whole and "delta" not in choice))
        return False

    def _calls(self) -> Sequence[PartialCall]:
        if not (self._has_choice or self._partial):
            raise garbled(str(self._first or ""))
        return self._partial

    def _kept(self, text: str, thought: str, *, has_tools: bool) -> JSON:
        """Where there are tools, reasoning models refuse to go on unless they get their reasoning back."""
        if self._partial and self._reasoning_details:
            details = [
                block | {_DETAIL_TEXT[block["type"]]: joined(pieces)} if pieces else block
                for block, pieces in self._reasoning_details
            ]
            return {"openai": {"reasoning_details": details}}
        is_wanted = (self._partial or has_tools) and self._reasoning_field
        return {"openai": {self._reasoning_field: thought}} if is_wanted else {}

    def _read_later_choice(self, choice: JSON, whole: JSON) -> None:
        """GitHub Copilot gives the text as one choice, and each call as another."""
        delta = member(choice, "delta", dict)
        for piece in member(delta or whole, "tool_calls", list):
            self._read_call(piece, whole=not delta)
        if self._partial and not self._truncated:
            self._reason = member(choice, "finish_reason", str) or self._reason

    def _read_usage(self, usage: Any) -> None:
        read, written = count(usage, "prompt_tokens"), count(usage, "completion_tokens")
        if read is None and written is None:
            return
        details = usage.get("prompt_tokens_details")
        cached = count(details, "cached_tokens")
        cached = count(usage, "prompt_cache_hit_tokens") if cached is None else cached
        reasoning = count(usage.get("completion_tokens_details"), "reasoning_tokens")
        # Gemini and xAI charge for thinking as output, but count it only in the total.
        if read is not None and (rest := (count(usage, "total_tokens") or 0) - read) > (written or 0):
            written, reasoning = rest, reasoning or rest - (written or 0)
        self.usage = Usage(read, cached, written, reasoning, count(details, "cache_write_tokens"))

    def _read_message(self, message: JSON, *, whole: bool) -> None:
        if isinstance(text := message.get("content"), str) and not any(map(message.get, _BESIDE_TEXT)):
            self.add_text(text)
            return
        for field in ("reasoning_content", "reasoning"):
            if isinstance(thought := message.get(field), str) and thought:
                self._reasoning_field = field
                self.add_thought(thought)
                break
        if isinstance(parts := message.get("content"), list):
            for part in parts:
                for inner in member(part, "thinking", list):
                    self.add_thought(member(inner, "text", str))
                self.add_text(member(part, "text", str))
        else:
            self.add_text(member(message, "content", str))
        if refusal := member(message, "refusal", str):
            self._refusal.append(self.charge(refusal))
        for detail in member(message, "reasoning_details", list):
            self._read_detail(detail)
        for piece in member(message, "tool_calls", list):
            self._read_call(piece, whole=whole)

    def _read_detail(self, detail: Any) -> None:
        """A stream cuts a block of reasoning into pieces, and its signature holds only for the whole."""
        kind = member(detail, "type", str)
        self.charge(json.dumps(list(detail.values())))
        field = _DETAIL_TEXT.get(kind)
        last = self._reasoning_details[-1][0] if self._reasoning_details else {}
        if not field or (last.get("type"), last.get("index")) != (kind, detail.get("index")):
            self._reasoning_details.append((dict(detail), []))
        block, pieces = self._reasoning_details[-1]
        block |= {name: value for name, value in detail.items() if value}
        if field:
            pieces.append(member(detail, field, str))

    def _read_call(self, piece: Any, *, whole: bool) -> None:
        function = member(piece, "function", dict)
        id, name = str(piece.get("id") or ""), member(function, "name", str)
        arguments = function.get("arguments")
        if not isinstance(arguments, str):
            arguments = "" if arguments is None else json.dumps(arguments)
        index = count(piece, "index")
        call = self._by_id.get((index, id)) or self._by_index.get(index)
        if call and call.id and not (whole or id or call.pieces) and name not in ("", call.name):
            call.name += self.charge(name)
        elif whole or call is None or _starts_another(call, id, name, arguments):
            call = PartialCall(self.charge(id))
            self._partial.append(call)
            self.charge("{}")
        call.id, call.name = call.id or id, call.name or self.charge(name)
        self._by_index[index] = self._by_index[None] = call
        if id:
            self._by_id[index, id] = self._by_id[None, id] = call
        if arguments.strip() and call.pieces == ["{}"]:
            call.pieces.clear()
        if arguments:
            call.pieces.append(self.charge(arguments))
        extra = _others(piece, "index", "id", "type", "function")
        if inner := _others(function, "name", "arguments"):
            extra["function"] = inner
        if extra:
            self.charge(json.dumps(extra))
            call.extra |= extra


def _starts_another(call: PartialCall, id: str, name: str, arguments: str) -> bool:
    """Whether a piece that lands on ``call`` by its index, or its lack of one, is really the next call."""
    if not name or not call.name:
        return False
    if name != call.name or (id and call.id and id != call.id):
        return True
    # The same name again: some servers repeat it on every piece, and some call one tool twice.
    opens = arguments.lstrip().startswith("{") or not (arguments or id)
    if not opens or not call.pieces or not call.pieces[-1].rstrip().endswith("}"):
        return False
    try:
        return isinstance(json.loads("".join(call.pieces), strict=False), dict)
    except (ValueError, RecursionError):
        return False


def _others(data: JSON, *known: str) -> JSON:
    return {name: value for name, value in data.items() if name not in known and value is not None}


_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minItems", "maxItems")
_STRICT = Dialect(frozenset(_BOUNDS), optional_fields=False, recursion=True)


class OpenAIBackend(HTTPBackend):
    """A model on an OpenAI-compatible server.

    For a request with no ``answer``, the model reads the system prompt and the history and nothing else.
    """

    path = "/chat/completions"
    builder: ClassVar[type[ReplyBuilder]] = OpenAIReplyBuilder
    own_hosts = (".api.openai.com", ".openai.azure.com")
    refusals: ClassVar = {
        "usage": "stream_options|include_usage",
        "reasoning": "reasoning(_content|_details)?.{0,80}(unsupported|not (permitted|allowed|supported))",
        "reply without reasoning": "reasoning_content.{0,60}(passed back|missing)|missing .?reasoning",
        "logprobs": "log.?prob",
        "max_tokens": "max_completion_tokens",
        "prompt after result": "role .?user.? after role .?tool|roles must alternate",
        "system role": (
            r"(system (role|message|prompt)|developer instruction)s? (is |are )?not (support|enabled|allowed)"
            r"|(not support|unsupported role|got)\W+(the )?system|roles must alternate"
            "|only user and assistant roles"
        ),
        "schema": SCHEMA_REFUSAL,
        "stream": r"\bstream(ing)?\b",
    }

    def body(self, request: ModelRequest, params: JSON, features: FeatureUse) -> JSON:
        body: JSON = {"model": self.model}
        if "response_format" not in params and (wanted := self.enforced(request, features)):
            body["response_format"] = {"type": "json_schema", "json_schema": wanted}
        body["messages"] = _messages(self.system(request, features), request, features)
        if request.logprobs and features.use("logprobs"):
            body["logprobs"] = True
        if params.get("max_tokens") and not features.use("max_tokens"):
            body["max_completion_tokens"] = params.pop("max_tokens")
        if request.tools:
            body["tools"] = [{"type": "function", "function": function(tool)} for tool in request.tools]
        if params.get("stream", request.stream) and (features.use("stream") or "stream" in params):
            body["stream"] = True
            if features.use("usage"):
                body["stream_options"] = {"include_usage": True}
        return body

    def answer_format(self, output: OutputSchema) -> JSON | None:
        if not output.object_schema:
            return None
        strict = strict_schema(output, _STRICT)
        # Given ``items``, llama.cpp would not hold each part of a tuple to its own type.
        wanted = strict or (with_items(output.object_schema) if self._is_own_host else output.object_schema)
        return {"name": "answer", "strict": strict is not None, "schema": wanted}


def _messages(system: str, request: ModelRequest, features: FeatureUse) -> list[JSON]:
    history, messages = request.history, []
    if system and features.use("system role"):
        messages.append({"role": "system", "content": system})
    elif system:
        history = [Prompt(system), *history]
    last: Entry | None = None
    for entry in well_formed(history):
        follows_result = isinstance(entry, Prompt) and isinstance(last, ToolResult)
        if follows_result and not features.use("prompt after result"):
            messages.append({"role": "assistant", "content": "Noted."})
        message, last = _message(entry), entry
        if isinstance(entry, Reply) and (request.tools or entry.tool_calls):
            if "openai" in entry.extra and features.use("reasoning"):
                message |= entry.extra["openai"]
            if not features.use("reply without reasoning"):
                message.setdefault("reasoning_content", entry.thought)
        messages.append(message)
    return messages


def function(tool: ToolSpec) -> JSON:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}


def _message(entry: Entry) -> JSON:
    # Not a match statement, which is slower, since this runs for each entry at every step.
    if isinstance(entry, ToolResult):
        return {"role": "tool", "tool_call_id": entry.call_id, "content": entry.text or "(no output)"}
    if isinstance(entry, Reply):
        calls = {"tool_calls": [*map(_call, entry.tool_calls)]} if entry.tool_calls else {}
        return {"role": "assistant", "content": entry.text or None, **calls}
    if not entry.images:
        return {"role": "user", "content": entry.text}
    pictures = [
        {"type": "file", "file": {"filename": f"file-{number}.pdf", "file_data": file.url}}
        if file.is_pdf
        else {"type": "image_url", "image_url": {"url": file.url}}
        for number, file in enumerate(entry.images, 1)
    ]
    return {"role": "user", "content": [{"type": "text", "text": entry.text}, *pictures]}


def _call(call: ToolCall) -> JSON:
    called = {"name": identifier(call.name), "arguments": call.arguments_json}
    plain = {"id": call.id, "type": "function", "function": called}
    return call.extra | plain | {"function": call.extra.get("function", {}) | called} if call.extra else plain
