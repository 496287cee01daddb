"""The back end for ``model="local"``."""

import asyncio
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any, Literal, cast

from augury_core.errors import ContextOverflowError, ValidationError
from augury_core.events import Usage
from augury_core.models.backend import Entry, ModelRequest, ModelSettings, Prompt, Reply, StreamSink
from augury_core.models.embedded.cache import locate
from augury_core.models.embedded.prompt import (
    AnswerStream,
    Form,
    SmallModelPrompt,
    after_thought,
    in_prose,
    messages,
    question,
    read,
    system_prompt,
)
from augury_core.models.embedded.server import CONTEXT, EmbeddedServer, shared_server
from augury_core.models.thinking import asks_to_reason
from augury_core.runtime import loop

_THOUGHT_TOKENS = 768
# A model's own thinking takes many minutes on a processor, so ``think`` has it write plain prose.
_DEFAULTS = {"temperature": 0, "max_tokens": 1024, "chat_template_kwargs": {"enable_thinking": False}}


class EmbeddedBackend:
    """A GGUF model on this machine, held to a grammar wherever a value, a call or a move is asked for."""

    def __init__(self, model: str, settings: ModelSettings) -> None:
        self.name = model
        self._params = _DEFAULTS | dict(settings.params)
        self._thought_tokens = settings.params.get("max_tokens", _THOUGHT_TOKENS)
        self._lock = threading.RLock()
        self._server: EmbeddedServer | None = None
        self._leave: Callable[[], object] = lambda: None

    async def complete(self, request: ModelRequest, sink: StreamSink) -> Reply:
        request = request.without_tool_images()
        if request.history and isinstance(last := request.history[-1], Prompt) and last.images:
            raise ValidationError(f"{self.name} takes no images or PDFs. Use a model that does.")
        relay = _AnswerSink(sink)
        # On a loop of its own, a call cannot keep its turn, and so block all others, while a cell is busy.
        call = self._answer(self._join(), request, relay)
        try:
            return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, loop.background()))
        except ContextOverflowError as error:
            raise ContextOverflowError(
                f"Too much for {self.name}, which reads at most {CONTEXT.value:,} tokens. Shorten the input, "
                f"or use a model with a larger context (for a GGUF, also raise {CONTEXT.variable}).",
                status_code=error.status_code,
            ) from None
        finally:
            relay.open = False

    async def _answer(self, server: EmbeddedServer, request: ModelRequest, relay: "_AnswerSink") -> Reply:
        asked, system = question(request), system_prompt(request)
        thinks = request.think and asked.form not in ("text", "move") and not asks_to_reason(self._params)

        async def write(asked: SmallModelPrompt, history: Iterable[Entry], **more: Any) -> Reply:
            plain = replace(
                request, system=system, history=list(history), tools=(), answer=None, moves=(), think=False
            )
            params = dict(self._params)
            if asked.schema:
                params["response_format"] = {"type": "json_schema", "json_schema": {"schema": asked.schema}}
            elif thinks:
                params["max_tokens"] = self._thought_tokens
            if request.sample and not params.get("temperature"):
                params.setdefault("seed", 0)  # So that a rerun draws the same samples.
            relay.begin("thought" if thinks and not asked.schema else asked.form)
            reply = await server.complete(self.name, replace(plain, **more), cast(StreamSink, relay), params)
            # The server names its file by the whole path, which must not go into a shared notebook.
            return replace(reply, served_model=Path(reply.served_model).name)

        tries = count()

        async def work() -> Reply:
            used, offered = Usage(), request
            if next(tries):
                relay.restart()
            if not thinks or (request.tools and not request.moves):
                # In prose, a model would make up what its functions tell. So first it may call them.
                reply = read(await write(asked, messages(request.history, asked)), asked, request)
                if not thinks or reply.tool_calls:
                    return reply
                used, offered = reply.usage, replace(request, tools=())
                relay.restart()
            first, then = in_prose(request, question(offered))
            history = list(messages(request.history, first))
            prose = await write(first, history, logprobs=False)
            thought = prose.text.strip() + " ..." * prose.truncated
            was = {"lead": first.lead, "instruction": first.instruction, "then": then.instruction}
            written = await write(then, [*history, *after_thought(thought, then.instruction)], sample=0)
            usage = used + prose.usage + written.usage
            return read(replace(written, thought=thought, usage=usage, extra=was), then, offered)

        prompt = "".join([system, asked.lead, asked.instruction, *(entry.text for entry in request.history)])
        return await server.in_turn(
            work, len(prompt.encode(errors="replace")), writes=thinks or not asked.schema
        )

    def forget(self, conversation: str) -> None:
        """The server drops old prefixes by itself."""

    def close(self) -> None:
        with self._lock:
            leave, self._server = self._leave, None
        leave()

    def _join(self) -> EmbeddedServer:
        with self._lock:
            if self._server is None:
                self._server = shared_server(locate(self.name))
                self._leave = self._server.join(self)
            return self._server


class _AnswerSink:
    """The part of ``StreamSink`` that an HTTP call uses, passed from the background loop to the step's."""

    def __init__(self, sink: StreamSink) -> None:
        self.open = True
        self._caller = sink
        self._loop = asyncio.get_running_loop()
        self.begin("text")

    def begin(self, form: Form | Literal["thought"]) -> None:
        self._form, self._answer = form, AnswerStream()

    def text(self, chunk: str, *, thought: bool = False) -> None:
        thought = thought or self._form == "thought"
        if not thought and self._form not in ("text", "value"):
            chunk = self._answer.feed(chunk) if self._form == "answer" else ""
        if chunk:
            self._post(self._caller.text, chunk, thought=thought)

    def restart(self) -> None:
        self._answer = AnswerStream()
        self._post(self._caller.restart)

    def notice(self, text: str, *, warning: bool = False, progress: float | None = None) -> None:
        self._post(self._caller.notice, text, warning=warning, progress=progress)

    def _post(self, method: Callable[..., None], *arguments: Any, **keywords: Any) -> None:
        def deliver() -> None:
            if self.open:
                method(*arguments, **keywords)

        loop.post(self._loop, deliver)
