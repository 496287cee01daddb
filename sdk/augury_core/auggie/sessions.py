"""Named conversations with one agent."""

import asyncio
import threading
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from augury_core.agent.conversation import Conversation, size
from augury_core.backend import Entry, Prompt


class NamedConversation:
    """Runs take turns in it, from whichever thread or loop they come."""

    def __init__(self) -> None:
        self.conversation = Conversation()
        self.starts: list[tuple[list[Entry], int]] = []
        """For each run, the history that it began on and its length then. Compaction makes a new list."""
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
                self._end_turn(history, start)
        finally:
            ahead.add_done_callback(lambda _: mine.set_result(None))

    def _end_turn(self, earlier: list[Entry], start: int) -> None:
        conversation = self.conversation
        history = conversation.history
        # Left in place, a question that got no reply would be answered along with the next one.
        while history and isinstance(history[-1], Prompt):
            conversation.chars -= size(history.pop())
        if history and not (start and history[-1] is earlier[start - 1]):
            self.starts.append((earlier, start))
        elif history is not earlier:  # It was shortened for nothing.
            self.conversation = Conversation(earlier[:start])

    def rewind(self, runs: int) -> None:
        history, start = self.starts[runs]
        self.conversation = Conversation(history[:start])
        del self.starts[runs:]
