"""Teams in each runtime. A runtime gives a coroutine function that runs the team and lists what was sent."""

import asyncio
import json
import uuid
from collections import defaultdict
from contextlib import asynccontextmanager
from pathlib import Path

from tests.bench.contests.stopwatch import KEY, URL, play, stopwatch
from tests.bench.scripts import names, protocol_moves

TASK = "Find out why the service's memory grows, and say how to fix it."


def team_file(agents, **keys):
    """Augury and agent-augury read the same file, with their default tools and their stores on."""
    backend = {"type": "openai", "base_url": URL, "api_key_env": "OPENAI_API_KEY"}
    members = [{"id": name, "backend": backend | {"model": name}} for name in names(agents)]
    return {"task": TASK, "agents": members, **keys}


async def ring(contestant, agents, steps, delay):
    """All agents work at once. Each takes ``steps`` steps, and a step sends the next agent a message."""
    runtime = _RUNTIMES[contestant]
    play("ring", agents=2)
    async with runtime(team_file(2, max_steps=10)) as run:
        await run()
    async with runtime(team_file(agents, max_steps=agents * steps)) as run:
        with stopwatch("ring", agents=agents, delay=delay) as measured:
            sent = await run()
    assert len(sent) == measured["calls"] >= agents * steps, (len(sent), measured)
    return measured


async def protocol(contestant):
    gates = {"P2_SPLIT": "plan", "P3_EXECUTE": "execution", "P4_REVIEW": "review", "P5_SUBMIT": "submission"}
    rules = {"participants": names(3), "roster": {"start": -1}, "gates": gates}
    async with _RUNTIMES[contestant](team_file(3, protocol=rules, max_steps=200)) as run:
        with stopwatch("protocol") as measured:
            sent = await run()
    moves = [move for name in names(3) for phase in protocol_moves(name).values() for move in phase]
    assert sorted(sent) == sorted(moves), sent
    return measured


async def busy(contestant, steps, attention, mentions):
    file = team_file(8, max_steps=8 * (steps + 1), attention={"enabled": attention})
    async with _RUNTIMES[contestant](file) as run:
        with stopwatch("busy", mentions=mentions) as measured:
            sent = await run()
    assert len(sent) == 8 * steps
    return measured


@asynccontextmanager
async def _augury(file):
    from augury_core import Team

    async def run():
        session.send(TASK)
        result = await session
        assert result.reason == ("completed" if "protocol" in file else "max_steps"), result
        return [message.content for message in session.messages(limit=10**6)]

    async with Team.from_dict(file).create() as session:
        yield run


@asynccontextmanager
async def _agent_augury(file):
    from agent_augury.config import load_config
    from agent_augury.core.session import Session

    async def run():
        await session.run()
        assert session.protocol is None or session.protocol.phase == "COMPLETED"
        return [message["content"] for message in session.server.snapshot()["messages"]]

    Path("team.yaml").write_text(json.dumps(file))
    config = load_config("team.yaml")
    session = Session.open_from_config(config, config_path="team.yaml", new_session=True, allowed_roots=["."])
    try:
        yield run
    finally:
        await session.close()


class _Mail:
    """AutoGen's and LangGraph's agents have no inbox, so their tool's result brings them their mail."""

    def __init__(self, file):
        self.names = [agent["id"] for agent in file["agents"]]
        self.steps = file["max_steps"] // len(self.names)
        self.inboxes, self.sent = defaultdict(list), []

    def tool(self, author):
        async def send_message(thread: str, content: str, mentions: list[str]) -> str:
            """Post to a thread."""
            self.sent.append(content)
            for reader in mentions:
                self.inboxes[reader].append(f"[{thread}] {author}: {content}")
            return "\n".join(["Sent.", *self.inboxes.pop(author, [])])

        return send_message


@asynccontextmanager
async def _autogen(file):
    from autogen_agentchat.agents import AssistantAgent
    from autogen_ext.models.openai import OpenAIChatCompletionClient

    mail = _Mail(file)
    abilities = dict.fromkeys(("vision", "function_calling", "json_output", "structured_output"), True)
    agents = [
        AssistantAgent(
            name.replace("-", "_"),
            OpenAIChatCompletionClient(
                model=name, base_url=URL, api_key=KEY, model_info=abilities | {"family": "unknown"}
            ),
            tools=[mail.tool(name)],
            system_message=f"You are {name}.",
            max_tool_iterations=mail.steps,
        )
        for name in mail.names
    ]

    async def run():
        await asyncio.gather(*(agent.run(task=TASK) for agent in agents))
        return mail.sent

    yield run


@asynccontextmanager
async def _langgraph(file):
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
    from langgraph.graph import END, START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode

    mail = _Mail(file)

    def graph_of(name):
        tools = [mail.tool(name)]
        model = ChatOpenAI(model=name, base_url=URL).bind_tools(tools)

        async def think(state):
            return {"messages": [await model.ainvoke([("system", f"You are {name}."), *state["messages"]])]}

        async def then(state):
            return END if len(state["messages"]) > 2 * mail.steps else "think"

        graph = StateGraph(MessagesState).add_node("think", think).add_node("tools", ToolNode(tools))
        graph.add_edge(START, "think").add_edge("think", "tools").add_conditional_edges("tools", then)
        return graph.compile(checkpointer=saver)

    async def work(graph):
        config = {"configurable": {"thread_id": str(uuid.uuid4())}, "recursion_limit": 10**6}
        await graph.ainvoke({"messages": [("user", TASK)]}, config)

    async def run():
        await asyncio.gather(*map(work, graphs))
        return mail.sent

    async with AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        graphs = [graph_of(name) for name in mail.names]
        yield run


_RUNTIMES = {"Augury": _augury, "agent-augury": _agent_augury, "AutoGen": _autogen, "LangGraph": _langgraph}
