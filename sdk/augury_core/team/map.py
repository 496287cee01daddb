"""``Team.map``: the batch engine, with a session for each row."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from augury_core import events as ev
from augury_core.batch.engine import Batch, MapPlan, RowAnswer, RowPrompt
from augury_core.batch.manifest import model_facts
from augury_core.errors import AugmentError, ValidationError, warn
from augury_core.events.codec import masked
from augury_core.models.budget import Charged
from augury_core.models.prices import Prices
from augury_core.results.result_type import result_type
from augury_core.runtime import frontend
from augury_core.store.identity import digest
from augury_core.store.log import Memory
from augury_core.store.recordings import RECORDER
from augury_core.store.sessions import new_id
from augury_core.team.answers import AnswerType
from augury_core.team.engine.agents import SessionSetup, function_tools
from augury_core.team.engine.mcp_servers import SharedServers
from augury_core.team.engine.replay import TurnRecorder
from augury_core.team.engine.store import SessionStore
from augury_core.team.session import new_session
from augury_core.team.snapshot import REPLAYED
from augury_core.tools.mcp.servers import McpOwner, McpServers

if TYPE_CHECKING:
    from augury_core.team.file.load import TeamFile
    from augury_core.team.team import Team

_NO_PART_OF_AN_ANSWER = ("task", "max_steps", "budget", "session", "mirror", "bots", "slack", "surfaces")
_NO_HUMAN = (
    "This team waits for a human at a gate, and none is here, so no row could finish. "
    "Map it in a notebook, pass on_request=, or take human_approval out of the team file."
)


class TeamRows(MapPlan):
    """``given`` has the arguments of ``Team.map``."""

    def __init__(self, team: "Team", given: Mapping[str, Any]) -> None:
        self._file, self._demo = _for_rows(team.file), team.demo
        self._wanted, config = result_type(given["return_type"]), team.config
        self._tools = function_tools(config, given["functions"])
        self._setup = SessionSetup(AnswerType.of(given["return_type"]), self._tools, given["on_request"])
        protocol = config.protocol
        panel = protocol if config.is_panel else None
        notes = ["agreement"] * bool(panel) + ["session", "reason"]
        params = {a.id: a.backend.params if a.backend else {} for a in config.agents}
        self._agents = [
            {"id": a.id, **model_facts(a.model_name, config.role_prompt(a), params[a.id])}
            for a in config.agents
        ]
        models = ", ".join(dict.fromkeys(agent["model"] for agent in self._agents))
        model = f"team of {len(config.agents)} on {models}"
        self.batch = Batch(given["frame"], given["prompt"], self._wanted, given, model, notes)
        if any(prompt.files for prompt in self.batch.waiting):
            raise ValidationError("A team's task cannot hold a picture. Have agent.map describe it first.")
        tools = sorted({tool.spec.name for tools in self._tools.values() for tool in tools})
        self.batch.about |= {"agents": self._agents, "protocol": protocol.mode if protocol else "free-form"}
        self.batch.options |= {"functions": tools, "rounds": panel and panel.rounds}
        is_gated = protocol and any(protocol.human_approval.get(phase) for phase in protocol.phases)
        self._lacks_human = is_gated and not (given["on_request"] or frontend.current().has_human())

    async def run(self) -> None:
        if self._lacks_human and RECORDER.mode == "on":
            warn(f"{_NO_HUMAN} Only the rows in the recording will have a value.")
        own = McpServers.of(self._file.config.mcp_servers, Path.cwd())
        self._setup, owner = replace(self._setup, shared=SharedServers(own)), McpOwner()
        owner.hold([own, *(tool for tools in self._tools.values() for tool in tools)])
        try:
            await self.batch.run(self._ask, self._keys)
        finally:
            owner.close()
            RECORDER.tidy()

    @cached_property
    def _identity(self) -> str:
        """Without the caps, so that raising one pays only for the rows that ran into it."""
        raw = {key: part for key, part in self._file.raw.items() if key not in _NO_PART_OF_AN_ANSWER}
        start = ev.SessionStarted(seq=1, id="map", team=raw, folder=str(Path.cwd()))
        recorder = TurnRecorder(SessionStore(start, self._file.config, Memory([start])), self._setup)
        return digest([recorder.identity(("map",)).local_key(), self._agents])

    def _keys(self, prompt: RowPrompt) -> tuple[str, str]:
        return digest([self._identity, masked(prompt.text), prompt.repeat], masked=False), ""

    def _check(self) -> None:
        """Only a row that the checkpoint or the recording lacks needs a human and a price."""
        if self._lacks_human and RECORDER.mode not in ("on", "only"):
            raise ValidationError(_NO_HUMAN)
        needs_prices = self.batch.budget.in_dollars and RECORDER.mode != "only"
        for agent in self._file.config.agents:
            if needs_prices and not agent.scripted:
                Prices(agent.model_settings(), agent.choice).require()

    async def _ask(self, prompt: RowPrompt) -> RowAnswer:
        self._check()
        batch, progress, row = self.batch, self.batch.progress, prompt.rows[0]
        session = new_session(self._file, self._setup, f"{new_id()}-row{row}", self._demo)
        home, ended, replayed = asyncio.get_running_loop(), asyncio.Event(), False
        queues = not self._setup.on_request

        def hear(event: ev.Event) -> None:
            nonlocal replayed
            if isinstance(event, Charged):
                batch.count(event, row, replayed=replayed)
            elif isinstance(event, ev.TurnStarted):
                replayed = event.replayed
                progress.called_model |= not replayed
            elif isinstance(event, ev.TurnEnded):
                ended.set()
            if queues and isinstance(event, ev.RequestOpened | ev.RequestSettled | ev.TurnEnded):
                progress.wait_for(row, prompt.text, [] if ended.is_set() else session.pending)

        # The human answers from another thread, and the batch is counted on this one.
        unfollow = session.log.follow(lambda event: home.call_soon_threadsafe(hear, event), reads_text=False)
        try:
            session.send(prompt.text)
            await ended.wait()
        finally:
            await session.aclose()
            unfollow()
            result = session.result
            stored = session.id if self._file.config.session.checkpoint.enabled else None
            notes = {"session": stored, "reason": (result.reason if result else ev.Reason.ERROR).value}
            batch.note(prompt, notes)
        assert result
        if not result.has_value:
            error = AugmentError(f"The team ended with no value ({result.reason}). {result.detail}".strip())
            error.fault = "server" if result.reason is ev.Reason.ERROR else "request"
            raise error
        if replayed:
            progress.replayed_from = ", ".join(dict.fromkeys(a.model for a in session.snapshot().agents))
        data = self._wanted.read(result.text).data if self._setup.answer.reader else result.value
        more = {"agreement": result.agreement, "doubts": [d for d in result.doubts if d != REPLAYED] or None}
        return RowAnswer(result.value, data, replayed, notes | more)


def _for_rows(file: "TeamFile") -> "TeamFile":
    """Rows are not posted to chat, and a demo's are stored too, so that they can be opened."""
    session = file.config.session
    # A demo is stored only where the key was set, and this sets it.
    stored = session.checkpoint.model_copy(update={"enabled": session.checkpoint.enabled})
    session = session.model_copy(update={"checkpoint": stored})
    changes = {"mirror": None, "bots": (), "slack": None, "session": session}
    return replace(file, config=file.config.model_copy(update=changes))
