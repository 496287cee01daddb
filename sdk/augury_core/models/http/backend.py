"""What every wire format shares: one call, the features that it can do without, and a sound history."""

import json
import re
from abc import abstractmethod
from collections.abc import Awaitable, Mapping, Sequence, Set
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, cast

from augury_core.errors import ValidationError
from augury_core.events import Image, ToolCall
from augury_core.models.backend import (
    JSON,
    Backend,
    Entry,
    ModelRequest,
    Prompt,
    Reply,
    StreamSink,
    ToolResult,
    is_example,
)
from augury_core.models.http.endpoint import Endpoint, encode, receive
from augury_core.models.http.failures import Broken, Failure
from augury_core.models.http.reply import ReplyBuilder
from augury_core.models.http.retries import BOTCHED_TRIES, Attempts, reached
from augury_core.models.http.schemas import instruction
from augury_core.models.pacing import Rates
from augury_core.models.thinking import (
    SAMPLE_TEMPERATURE,
    ThoughtStream,
    asks_to_reason,
    thought_apart,
    with_room_to_think,
)
from augury_core.results.reading import unfenced
from augury_core.results.schemas import OutputSchema, with_items
from augury_core.tools.tool import ToolSpec

if TYPE_CHECKING:
    from aiohttp import ClientResponse

SCHEMA_REFUSAL = r"response.?format|output_(config|format)|schema|strict|structured|grammar|json mode"
_refused: dict[tuple[str, str], set[str]] = {}
"""The features that a model at an address has refused, for as long as the process lives."""
_REFUSED_BY_FAILING = ("schema", "system role", "prompt after result")
"""Routers and small servers also refuse these as "not found", or with an error of their chat template."""
_IN_A_FIELD = "reasoning field"
_SAMPLING = {"temperature", "top_p", "top_k"}
_NOT_WITH_REASONING = _SAMPLING | {"max_tokens", "max_output_tokens", "reasoning", "thinking"}


class FeatureUse:
    """What one request does without, because its server refuses it, and what it uses."""

    def __init__(self, refused: Set[str]) -> None:
        self._refused = refused
        self.used: set[str] = set()

    def use(self, name: str) -> bool:
        """Whether the request may have this feature. If so, it must."""
        if name not in self._refused:
            self.used.add(name)
        return name in self.used


class HTTPBackend(Backend):
    """A model behind an HTTP API. A subclass spells the request and reads the reply."""

    name: str = ""
    path: ClassVar[str]
    builder: ClassVar[type[ReplyBuilder]]
    refusals: ClassVar[Mapping[str, str]]
    """For each feature that a call can do without, what a server's refusal of it says."""
    own_reasoning: ClassVar[Mapping[str, JSON]] = {}
    """The ways in which its own hosts switch a model's reasoning on, best first. Each is in ``refusals``."""
    own_hosts: ClassVar[tuple[str, ...]]
    """Servers known to show the model an enforced schema, and to let it call tools beside one."""
    headers: ClassVar[Mapping[str, str]] = {}
    key_header: ClassVar[str] = "authorization"

    def __init__(self, name: str, model: str, endpoint: Endpoint, params: JSON, rates: Rates = (None, None)):
        self.name, self.model, self.endpoint = name, model, endpoint
        self._params, self._rates = params, rates
        self._refused = _refused.setdefault((endpoint.address, model), set())
        self._has_answered = False
        self._tools: tuple[Sequence[ToolSpec], Sequence[ToolSpec]] = (), ()
        """The last request's, as given and as sent."""
        self._is_own_host = f".{endpoint.host}".endswith(self.own_hosts)
        try:
            json.dumps(self._params, allow_nan=False)
        except (TypeError, ValueError) as error:
            raise ValidationError(f"params= must be JSON data: {error}.") from None

    async def complete(self, request: ModelRequest, sink: StreamSink) -> Reply:
        # Providers count their limits by these. Keys that functions give cannot be told apart.
        address, key = self.endpoint.address, self.endpoint.key.identity
        account = address, self.model, key if isinstance(key, str) else None
        call = Attempts(account, self.name, request, sink, self._rates)
        if request.tools:
            request = replace(request, tools=self._as_sent(request.tools))
        try:
            return await call.deadline.guard(self._negotiate(request, sink, call))
        except Failure as failure:
            files = [each for e in request.history if isinstance(e, Prompt) for each in e.images]
            if failure.refuses_images and files:
                kinds = {"PDFs" if each.is_pdf else "images" for each in files}
                raise ValidationError(
                    f"{self.name} takes no {' or no '.join(sorted(kinds))}. Leave them out, or use a model "
                    f"that does. The server said: {failure.text}",
                    failure.status,
                ) from None
            error = failure.error(self.name, address, self.endpoint.key.advice, self._has_answered)
            error.usage = call.billed
            raise error from None

    @abstractmethod
    def body(self, request: ModelRequest, params: JSON, features: FeatureUse) -> JSON:
        """The body before ``params`` are merged in. It may take out of them what it spells in another way."""

    @abstractmethod
    def answer_format(self, output: OutputSchema) -> JSON | None:
        """The schema as this format sends it, if it can."""

    def enforced(self, request: ModelRequest, features: FeatureUse) -> JSON | None:
        """The ``answer_format`` to send. Local servers enforce one so that no tool can be called."""
        output = request.answer if self._is_own_host or not request.tools else None
        wanted = output and self.answer_format(output)
        return wanted if wanted and features.use("schema") else None

    def system(self, request: ModelRequest, features: FeatureUse) -> str:
        """The system prompt. Many servers ignore a schema, or enforce it without showing it to the model."""
        if request.answer is None or ("schema" in features.used and self._is_own_host):
            return request.system
        return f"{request.system}\n\n{instruction(request.answer)}".lstrip()

    def _as_sent(self, tools: Sequence[ToolSpec]) -> Sequence[ToolSpec]:
        given, sent = self._tools
        if given is not tools:
            sent = [replace(tool, parameters=with_items(tool.parameters)) for tool in tools]
            self._tools = tuple(tools), sent
        return sent

    async def _negotiate(self, request: ModelRequest, sink: StreamSink, call: Attempts) -> Reply:
        """Send the request until there is a reply: again after a slip, a refused feature or a pause."""
        without = set(self._refused)
        while True:
            body, used = self.encoded(_after(call.botched, request), without)
            await call.turn()
            try:
                if _IN_A_FIELD in used and request.schema is not None:
                    shown = ThoughtStream(sink)
                    reply = await self._send(body, request, cast(StreamSink, shown), call)
                    shown.end(reply := thought_apart(reply, request.answer))
                else:
                    reply = await self._send(body, request, sink, call)
                break
            except Failure as failure:
                plain = request.without_tool_images()
                if failure.botched and len(call.botched) + 1 < BOTCHED_TRIES:
                    call.botched += (failure,)
                elif not failure.botched and (feature := self._refused_feature(failure, used)):
                    without.add(feature)
                elif (failure.status in (400, 413, 422) or failure.refuses_images) and plain is not request:
                    # Whatever the server has against a tool's picture, it would refuse every later step too.
                    request, without = plain, set(self._refused)
                    sink.notice(f"{self.name} refused a request. It is resent without the tools' pictures.")
                else:
                    await call.pause_after(failure, self.endpoint.address)
                    without = set(self._refused)
        # Stale reasoning is a fault of one history, and says nothing about the server.
        self._refused |= without - {"thinking"}
        self._has_answered = True
        reached.add(self.endpoint.address)
        if call.sent > 1:
            usage = call.billed + reply.usage if call.billed else reply.usage
            reply = replace(reply, usage=usage, retries=call.sent - 1)
        call.finished(reply)
        return reply

    def encoded(self, request: ModelRequest, without: Set[str]) -> tuple[bytes, set[str]]:
        """As bytes, so that the garbage collector has no history to go over while the model works."""
        params, features, output = dict(self._params), FeatureUse(without), request.answer
        if output and any(map(is_example, request.history)):
            request = replace(request, history=[_as_asked(entry, output) for entry in request.history])
        if request.think and not asks_to_reason(params):
            # Such models refuse settings of the sampling, and spend a cap on their reasoning.
            may_switch = self._is_own_host and not (params.keys() & _NOT_WITH_REASONING or request.logprobs)
            if may_switch and (way := next(filter(features.use, self.own_reasoning), None)):
                params = self.own_reasoning[way] | params
            elif features.use(_IN_A_FIELD):
                request = with_room_to_think(request)
        if request.sample and not params.get("temperature"):
            params.pop("temperature", None)
            if not self._is_own_host and features.use("temperature"):  # Theirs is 1 by default.
                params["temperature"] = SAMPLE_TEMPERATURE
        if request.sample and isinstance(params.get("seed"), int):
            params["seed"] += request.sample
        body = self.body(request, params, features)
        return encode(_merged(body, params) if params else body), features.used

    def _refused_feature(self, failure: Failure, used: Set[str]) -> str | None:
        for feature, said in (*self.refusals.items(), ("temperature", "temperature")):
            statuses = (400, 422, 404, 500, 501) if feature in _REFUSED_BY_FAILING else (400, 422)
            if feature in used and failure.status in statuses and failure.mentions(said):
                return None if failure.overflow else feature
        return None

    async def _send(self, body: bytes, request: ModelRequest, sink: StreamSink, call: Attempts) -> Reply:
        def read(response: "ClientResponse") -> Awaitable[None]:
            call.answered(response.status, response.headers)
            return receive(builder.read, response)

        builder = self.builder(sink if request.stream else None)
        builder.alternatives = self._params.get("n") not in (None, 1)
        call.sent += 1
        try:
            try:
                await self.endpoint.request(self.path, read, body)
            except Broken:
                if not builder.finished:  # What may follow the reason for the end is only the usage.
                    raise
            reply = builder.reply(request.tools)
        except Failure:
            if builder.usage.total_tokens:
                call.billed = call.billed + builder.usage if call.billed else builder.usage
            if builder.shown:
                sink.restart()
            raise
        if (builder.from_ollama or self.name.startswith("ollama:")) and _read_in_part(request, reply):
            sink.notice(f"{self.name} {_READ_IN_PART}", warning=True)
        if reply.thought and request.answer and _answered_in_thought(reply):
            reply = replace(reply, text=reply.thought, thought="")
            if builder.shown:
                sink.restart()
                sink.text(reply.text)
        return reply


def _as_asked(entry: Entry, output: OutputSchema) -> Entry:
    """An example's value in the form that the model is to reply in."""
    if not is_example(entry) or (output.object_schema is output.schema and not entry.text.startswith('"')):
        return entry
    return Reply(json.loads(entry.text) if output.schema is None else f'{{"result": {entry.text}}}')


def _after(botched: Sequence[Failure], request: ModelRequest) -> ModelRequest:
    """``request`` with a word on the model's last slip. Asked just the same, it may well repeat it."""
    if not botched:
        return request
    note = Prompt(f"Your reply was rejected, and nothing in it was run. Try again. {botched[-1].text}")
    return replace(request, history=(*request.history, note))


def _answered_in_thought(reply: Reply) -> bool:
    """Whether all that the model wrote is one JSON value, which its server took for reasoning."""
    with suppress(ValueError, RecursionError):
        json.loads(unfenced(reply.thought))
        return not (reply.text.strip() or reply.tool_calls or reply.truncated)
    return False


_READ_IN_PART = (
    "read only a part of its prompt, because Ollama drops what does not fit its context. "
    "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or shorten the input."
)
# Three CJK characters, a word, three digits, or the marks before a space: each is a token or more.
_AT_LEAST_A_TOKEN = r"[\u3040-\ud7af]{1,3}|[^\W\d_]+|\d{1,3}|[^\w\s]\s"


def _read_in_part(request: ModelRequest, reply: Reply) -> bool:
    """Whether the server counted fewer tokens than the prompt must have. It gives no other sign."""
    text = "\n".join([request.system, *(entry.text for entry in request.history)])
    least, read = len(re.findall(_AT_LEAST_A_TOKEN, text)), reply.usage.input_tokens
    # No context is as small as 1,000 tokens.
    return bool(read and least > max(1000, 1.05 * read))


def _merged(body: JSON, params: Mapping[str, Any]) -> JSON:
    """``params`` over ``body``. ``None`` takes a field out, and a provider's own tools join the agent's."""
    merged = dict(body)
    for name, value in params.items():
        if value is None:
            merged.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            merged[name] = body[name] | value
        elif name == "tools" and isinstance(value, list):
            merged[name] = body.get(name, []) + value
        else:
            merged[name] = value
    return merged


def well_formed(history: Sequence[Entry]) -> list[Entry]:
    """Each call followed by its result, no result without a call, no empty reply, no two prompts in a row.

    One such flaw makes a provider refuse every later step of the conversation.
    """
    entries: list[Entry] = []
    waiting: dict[str, ToolCall] = {}
    pictures: tuple[Image, ...] = ()

    def close_calls() -> None:
        entries.extend(ToolResult(c.id, c.name, "The outcome is unknown.", True) for c in waiting.values())
        waiting.clear()

    for entry in history:
        if isinstance(entry, ToolResult):
            if waiting.pop(entry.call_id, None):
                entries.append(entry)
                pictures += entry.images
                if pictures and not waiting:  # Few APIs take them inside a result, and none between two.
                    entries.append(Prompt("The pictures of these results:", pictures))
                    pictures = ()
                continue
            entry = Prompt(f"An earlier call of {entry.name} gave: {entry.text}")
        if waiting:
            close_calls()
        if isinstance(entry, Reply):
            for call in entry.tool_calls:
                waiting[call.id] = call
            if entry.text.strip() or entry.tool_calls:
                entries.append(entry)
        elif entries and isinstance(last := entries[-1], Prompt):
            entries[-1] = Prompt(f"{last.text}\n\n{entry.text}", last.images + entry.images)
        else:
            entries.append(entry)
    close_calls()
    return entries


@lru_cache(maxsize=256)
def identifier(text: str) -> str:
    """``text`` in the characters that a tool's name may have. A model can make up any name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", text) or "unnamed"
