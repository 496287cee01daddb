"""Named conversations with one agent."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from augury_core.agent.conversation import Conversation
from augury_core.backend import Prompt


class NamedConversation:
    """Runs take turns in it, from whichever thread or loop they come."""

    def __init__(self) -> None:
        self.conversation = Conversation()
        self.starts: list[int] = []
        """Where in the history each run begins."""
        self._line = threading.Lock()
        self._last_in_line: Future[None] = Future()
        self._last_in_line.set_result(None)

    @property
    def busy(self) -> bool:
        return not self._last_in_line.done()

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[Conversation]:
        mine: Future[None] = Future()
        with self._line:
            ahead, self._last_in_line = self._last_in_line, mine
        try:
            if not ahead.done():
                await asyncio.shield(asyncio.wrap_future(ahead))
            history = self.conversation.history
            start = len(history)
            try:
                yield self.conversation
            finally:
                # Left in place, a question that got no reply would be answered along with the next one.
                while len(history) > start and isinstance(history[-1], Prompt):
                    self.conversation.chars -= len(history.pop().text)
                if len(history) > start:
                    self.starts.append(start)
        finally:
            ahead.add_done_callback(lambda _: mine.set_result(None))

    def rewind(self, runs: int) -> None:
        self.conversation = Conversation(self.conversation.history[: self.starts[runs]])
        del self.starts[runs:]
