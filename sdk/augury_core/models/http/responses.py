"""OpenAI's Responses format. The server stores nothing, so its reasoning travels with the history."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from augury_core.events import ToolCall, Usage
from augury_core.models.backend import JSON, Entry, ModelRequest, Prompt, Reply, StreamSink, ToolResult
from augury_core.models.http.backend import SCHEMA_REFUSAL, FeatureUse, identifier, well_formed
from augury_core.models.http.failures import from_body, garbled
from augury_core.models.http.openai import OpenAIBackend, function
from augury_core.models.http.reply import ReplyBuilder, count, member
from augury_core.models.tool_calls import PartialCall

_CHAT_ONLY = {
    *("audio", "frequency_penalty", "function_call", "functions", "logit_bias", "logprobs", "messages"),
    *("modalities", "n", "prediction", "presence_penalty", "response_format", "seed", "stop"),
    *("stream_options", "web_search_options"),
}
_LEAST_CAP = 16
"""OpenAI refuses a lower ``max_output_tokens``."""


def needs_chat(model: str, params: Mapping[str, Any]) -> bool:
    """Whether only Chat Completions has this model, or can say what ``params`` say."""
    tools = params.get("tools")
    choices = [params.get("tool_choice"), *(tools if isinstance(tools, list) else ())]
    caps = (count(dict(params), name) for name in ("max_tokens", "max_completion_tokens"))
    return bool(
        params.keys() & _CHAT_ONLY
        or any(isinstance(one, dict) and one.keys() & {"function", "allowed_tools"} for one in choices)
        or any(cap is not None and cap < _LEAST_CAP for cap in caps)
        or {"search", "audio"} & set(model.split("-"))
    )


def translated(params: Mapping[str, Any]) -> JSON:
    """``params``, with each Chat Completions field that has a counterpart under that one's name."""
    result = dict(params)
    for name in result.keys() & {"max_tokens", "max_completion_tokens"}:
        result.setdefault("max_output_tokens", result.pop(name))
    for name, group in (("reasoning_effort", "reasoning"), ("verbosity", "text")):
        if (value := result.pop(name, None)) is not None and isinstance(rest := result.get(group, {}), dict):
            result[group] = {name.removeprefix(f"{group}_"): value} | rest
    return result


class ResponsesReplyBuilder(ReplyBuilder):
    """A stream's pieces are shown as they come. All else is read from the whole items at its end."""

    _is_commentary = _had_text = _had_thought = False

    def __init__(self, sink: StreamSink | None) -> None:
        super().__init__(sink)
        self._items: list[JSON] = []

    def read(self, data: JSON) -> bool:
        match data.get("type"):
            case "response.output_text.delta":
                self._had_text = True
                (self.add_thought if self._is_commentary else self.add_text)(member(data, "delta", str))
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._had_thought = True
                self.add_thought(member(data, "delta", str))
            case "response.reasoning_summary_part.added" if self._had_thought:
                self.add_thought("\n\n")
            case "response.function_call_arguments.delta":
                self.charge(member(data, "delta", str))
            case "response.output_item.added":
                self._is_commentary = member(data, "item", dict).get("phase") == "commentary"
            case "response.output_item.done":
                self._items.append(member(data, "item", dict))
            case "response.completed" | "response.incomplete" | "response.failed":
                self._end(member(data, "response", dict))
            case None:
                self._end(data)
        return self.finished

    def _end(self, response: JSON) -> None:
        if response.get("error") or response.get("status") == "failed":
            raise from_body(response.get("error") or "the response failed")
        if "output" not in response:
            raise garbled(str(response))
        self._items = member(response, "output", list) or self._items
        self._read_model(response)
        self.finished = True
        if (status := member(response, "status", str)) != "completed":
            self._reason = member(member(response, "incomplete_details", dict), "reason", str) or status
        usage = member(response, "usage", dict)
        read, written = usage.get("input_tokens_details"), usage.get("output_tokens_details")
        self.usage = Usage(
            count(usage, "input_tokens"),
            count(read, "cached_tokens"),
            count(usage, "output_tokens"),
            count(written, "reasoning_tokens"),
            count(read, "cache_write_tokens"),
        )

    def _calls(self) -> Sequence[PartialCall]:
        calls = []
        for item in self._items:
            match member(item, "type", str):
                case "function_call":
                    id, name, arguments = (member(item, key, str) for key in ("call_id", "name", "arguments"))
                    calls.append(PartialCall(id, name, [arguments]))
                case "reasoning" if not self._had_thought:
                    for part in member(item, "summary", list) + member(item, "content", list):
                        self.add_thought(member(part, "text", str) + "\n\n")
                case "message":
                    self._read_message(item)
        return calls

    def _kept(self, text: str, thought: str, *, has_tools: bool) -> JSON:
        is_final = any(item.get("phase") == "final_answer" for item in self._items)
        kept: JSON = {"phase": "final_answer"} if is_final else {}
        # A server that stores nothing cannot take back reasoning that is only an id.
        reasoning = (item for item in self._items if item.get("type") == "reasoning")
        has_calls = any(item.get("type") == "function_call" for item in self._items)
        if has_calls and all(item.get("encrypted_content") or item.get("content") for item in reasoning):
            kept["items"] = [item | {"arguments": ""} if "call_id" in item else item for item in self._items]
            self.charge(json.dumps([item.get("encrypted_content") for item in self._items]))
        return {"responses": kept} if kept else {}

    def _read_message(self, item: JSON) -> None:
        """What a model says on its way to the answer is a thought, or it would spoil a typed value."""
        add = self.add_thought if item.get("phase") == "commentary" else self.add_text
        for part in member(item, "content", list):
            if refusal := member(part, "refusal", str):
                self._refusal.append(refusal)
            if add == self.add_text:
                self._read_logprobs(member(part, "logprobs", list))
            if not self._had_text:
                add(member(part, "text", str))


class ResponsesBackend(OpenAIBackend):
    """A model behind the Responses API."""

    path = "/responses"
    builder = ResponsesReplyBuilder
    own_reasoning: ClassVar = {
        "reasoning summary": {"reasoning": {"effort": "medium", "summary": "auto"}},
        "reasoning effort": {"reasoning": {"effort": "medium"}},
    }
    refusals: ClassVar = {
        "logprobs": "log.?prob",
        "include": r"encrypted content is not supported|\binclude\b",
        "thinking": r"encrypted.content|\brs_|reasoning.{0,3} item",
        "reasoning summary": r"\breasoning\b",
        "reasoning effort": r"\breasoning\b",
        "schema": rf"text\.format|{SCHEMA_REFUSAL}",
        "stream": r"\bstream(ing)?\b",
    }

    async def complete(self, request: ModelRequest, sink: StreamSink) -> Reply:
        reply = await super().complete(request, sink)
        # llama.cpp calls a reply complete even where it has cut it at the cap.
        cap = count(self._params, "max_output_tokens")
        return replace(reply, truncated=True) if cap and reply.usage.output_tokens == cap else reply

    def body(self, request: ModelRequest, params: JSON, features: FeatureUse) -> JSON:
        body: JSON = {"model": self.model, "store": False, "input": []}
        if wanted := self.enforced(request, features):
            body["text"] = {"format": {"type": "json_schema"} | wanted}
        if system := self.system(request, features):
            body["instructions"] = system
        for entry in well_formed(request.history):
            own = isinstance(entry, Reply) and _as_it_came(entry)
            body["input"] += own if own and features.use("thinking") else _items(entry)
        if request.tools:
            # Left unsaid, a tool is strict, which makes every optional parameter a required one.
            body["tools"] = [{"type": "function", "strict": False} | function(tool) for tool in request.tools]
            if features.use("include"):
                body["include"] = ["reasoning.encrypted_content"]
        if request.logprobs and features.use("logprobs"):
            body["include"] = [*body.get("include", ()), "message.output_text.logprobs"]
        if params.get("stream", request.stream) and (features.use("stream") or "stream" in params):
            body["stream"] = True
        return body


def _as_it_came(reply: Reply) -> list[JSON]:
    """The server's own items, since reasoning is taken back only with all that followed it."""
    items = reply.extra.get("responses", {}).get("items", ())
    calls = {call.id: _call(call) for call in reply.tool_calls}
    if [item.get("call_id") for item in items if item.get("type") == "function_call"] != list(calls):
        return []
    return [item | calls.get(item.get("call_id"), {}) for item in items]


def _items(entry: Entry) -> Iterator[JSON]:
    if isinstance(entry, ToolResult):
        output = entry.text or "(no output)"
        yield {"type": "function_call_output", "call_id": entry.call_id, "output": output}
    elif isinstance(entry, Prompt):
        pictures = [
            {"type": "input_file", "filename": f"file-{number}.pdf", "file_data": file.url}
            if file.is_pdf
            else {"type": "input_image", "image_url": file.url, "detail": "auto"}
            for number, file in enumerate(entry.images, 1)
        ]
        content = [{"type": "input_text", "text": entry.text}, *pictures] if pictures else entry.text
        yield {"role": "user", "content": content}
    else:
        if entry.text:
            message = {"type": "message", "role": "assistant", "content": entry.text}
            phase = entry.extra.get("responses", {}).get("phase")
            yield message | {"phase": phase} if phase else message
        yield from map(_call, entry.tool_calls)


def _call(call: ToolCall) -> JSON:
    name = identifier(call.name)
    return {"type": "function_call", "call_id": call.id, "name": name, "arguments": call.arguments_json}
