"""One agent, which answers with typed values."""

import os
import weakref
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar, overload

from augury_core import secrets
from augury_core.approval.requests import OnRequest, Request, StandingApproval
from augury_core.approval.service import Approval
from augury_core.auggie.executor import AgentSetup, RunExecutor, function_tools
from augury_core.auggie.listeners import Guarded
from augury_core.auggie.run import Criterion, Job, new_id
from augury_core.errors import AugmentWorkspaceError, ValidationError
from augury_core.models.backend import Backend, Model, ModelRequest, ModelSettings, within_cap
from augury_core.models.budget import Budget
from augury_core.models.choice import Choice, available_models
from augury_core.prompts.images import image
from augury_core.results.result_type import result_type
from augury_core.runtime import frontend, loop
from augury_core.runtime.limits import as_dict, at_least, options_of, several
from augury_core.step.sent import SentRequest, sent_request
from augury_core.tools.tool import Tool
from augury_core.transcript.notices import NoticePrinter

if TYPE_CHECKING:
    import pandas as pd
    from typing_extensions import Self

    from augury_core.auggie.estimate import Estimate
    from augury_core.auggie.map import AgentRows
    from augury_core.models.acp.client import ACPClient
    from augury_core.snapshots.report import Diff, UndoResult

T = TypeVar("T")
Functions = Sequence[Callable[..., Any] | Tool] | None
Embed = Callable[[list[str]], Any] | None
ModelType = Literal["haiku4.5", "sonnet4.5", "sonnet4", "gpt5"]
"""Short names of the Augment CLI's models. ``model=`` takes any other string too."""

_open_sessions: ContextVar[tuple[tuple[RunExecutor, str], ...]] = ContextVar("open sessions", default=())


class Auggie:
    """An agent that answers with a Python value of the type that you name.

    >>> agent = Auggie(model="openai:gpt-5.4-mini")
    >>> agent.run("List the first three primes.", return_type=list[int])
    [2, 3, 5]

    Args:
        workspace_root: A folder in which the agent may use files and the shell. Without it, only an ACP
            agent has such tools, in the working folder.
        model: ``openai:NAME``, ``anthropic:NAME``, ``openrouter:NAME``, ``nous:NAME``, ``ollama:NAME``,
            ``local``, ``auggie:NAME``, ``claude-code`` or ``acp:COMMAND``. ``choice`` tells the default.
            Or a ``Backend``, or a plain or async function from a ``ModelRequest`` to text or a ``Reply``.
        listener: An object with any of the methods of ``AgentListener``.
        cli_path, cli_args: The Augment CLI's program, and more arguments for it.
        acp_client: An ``ACPClient`` to use in place of a model.
        removed_tools: Names of workspace tools that the agent does not get.
        timeout: Seconds for each exchange with the model.
        api_key: The key, or a function that gives a fresh token.
        api_url: The server's base URL.
        rules: Files of standing instructions.
        system: The system prompt.
        headers, params: Added to each HTTP request, and to its body.
        approval: ``"off"``, ``"require"``, or a mapping such as ``{"shell": "require"}``.
            By default, dangerous commands and writes need a yes.
        on_request: Is given each ``Request`` for approval, on a thread of its own.
        prices: US dollars a million tokens, as ``{"input": 2.0, "output": 10.0}``, and perhaps ``cached``
            and ``cache_write``. A known model needs none.
        rpm, tpm: The requests and the tokens that the server takes in a minute. Calls wait their turn.
        think: For every run that does not say otherwise. See ``run``.
        max_function_rounds: Likewise.
        sandbox: ``True`` confines commands to the workspace, with bubblewrap. A mapping lets more through:
            ``network``, ``readable`` and ``variables``. Functions are not confined.
        read_only: Give the agent no tool that writes. It runs commands only in a sandbox.
    """

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] | None = None,
        model: ModelType | str | Backend | Callable[[ModelRequest], Any] | None = None,
        listener: object = None,
        cli_path: str | None = None,
        acp_client: "ACPClient | None" = None,
        removed_tools: Sequence[str] | None = None,
        timeout: float = 180,
        api_key: str | Callable[[], str | Awaitable[str]] | None = None,
        api_url: str | None = None,
        rules: Sequence[str] | None = None,
        cli_args: Sequence[str] | None = None,
        *,
        system: str | None = None,
        headers: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        approval: Approval = None,
        on_request: OnRequest | None = None,
        prices: Mapping[str, float] | None = None,
        rpm: float | None = None,
        tpm: float | None = None,
        think: bool | None = None,
        max_function_rounds: int | None = None,
        sandbox: bool | Mapping[str, Any] = False,
        read_only: bool = False,
    ) -> None:
        secrets.remember_environment()
        self.max_function_rounds, self.sandbox, self.read_only = max_function_rounds, sandbox, read_only
        self._workspace_root = None if workspace_root is None else _folder(workspace_root)
        self._working_folder = Path.cwd()
        self.model, self.listener, self.timeout, self.system = model, listener, timeout, system
        self.api_key = secrets.remember(api_key) if isinstance(api_key, str) else api_key
        self.api_url, self.headers = api_url, as_dict("headers", headers)
        self.params = as_dict("params", params)
        self.prices, self.rpm, self.tpm, self.think = prices, rpm, tpm, think
        self.cli_path, self.cli_args = cli_path, list(several(cli_args))
        self.removed_tools = list(several(removed_tools))
        self.approval, self.on_request = approval, on_request
        self.rules = [_rule_file(path) for path in several(rules)]
        self.last_model_answer: str | None = None
        """The reasoning or explanation that came with the last run's value, if any."""
        self.last_agreement: float | None = None
        """The share of the last run's ``samples`` that gave its value."""
        self.last_map: Any = None
        """The frame of the last ``map``, also where an error ended it early."""
        self._last_session: str | None = None
        (settings := self._settings()).check()
        self._executor = RunExecutor(AgentSetup(settings, acp_client), approval, on_request)
        self._finalizer = weakref.finalize(self, self._executor.setup.close)
        self._executor.setup.check_confinement()
        self.log = self._executor.log
        """Every event of every run. ``log.follow(callback)`` hears the later ones."""
        self.notices = NoticePrinter()
        self.log.follow(self.notices, reads_text=False)

    # fmt: off
    @overload
    def run(
        self, instruction: str, return_type: type[T], timeout: float | None = None, max_retries: int = 3,
        functions: Functions = None, success_criteria: Sequence[Criterion] | None = None,
        max_verification_rounds: int = 3, *, images: Sequence[Any] | None = None, session: str | None = None,
        budget: Mapping[str, float] | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, max_function_rounds: int | None = None,
    ) -> T: ...
    @overload
    def run(
        self, instruction: str, return_type: Any = None, timeout: float | None = None, max_retries: int = 3,
        functions: Functions = None, success_criteria: Sequence[Criterion] | None = None,
        max_verification_rounds: int = 3, *, images: Sequence[Any] | None = None, session: str | None = None,
        budget: Mapping[str, float] | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, max_function_rounds: int | None = None,
    ) -> Any: ...
    def run(
        self, instruction: str, return_type: Any = None, timeout: float | None = None, max_retries: int = 3,
        functions: Functions = None, success_criteria: Sequence[Criterion] | None = None,
        max_verification_rounds: int = 3, *, images: Sequence[Any] | None = None, session: str | None = None,
        budget: Mapping[str, float] | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, max_function_rounds: int | None = None,
    ) -> Any:
        """Have the agent carry out ``instruction``, and return its answer as a ``return_type``.

        >>> agent.run("When did Apollo 11 land?", return_type=datetime.date)
        datetime.date(1969, 7, 20)

        Args:
            instruction: Sent as it stands.
            return_type: Anything that pydantic can validate, or ``pandas.DataFrame``.
                Without it, the agent picks among int, float, bool, str, list and dict.
            timeout: Seconds for each exchange with the model, in place of the agent's.
            max_retries: How often a reply that does not fit is sent back, before ``AugmentParseError``.
            functions: Plain or async functions that the agent may call. Plain ones run on this thread.
            success_criteria: Sentences that the agent checks, or functions that are given the value.
            max_verification_rounds: How often they are checked, before ``AugmentVerificationError``.
            images: Paths, bytes or matplotlib figures.
            session: The name of a conversation to go on with, as in ``with agent.session(name)``.
            budget: ``{"usd": X}`` or ``{"tokens": N}``. Once it is used, a run that needs another call
                raises ``BudgetExceededError``.
            think: Let the model work before it commits to a value. By default it does so for a number.
                The reasoning is then in ``last_model_answer``.
            samples: Ask independently up to this many times, and return the majority. See ``last_agreement``.
            examples: Pairs of a prompt and its value, or a DataFrame as for ``map``.
            shots: How many of the examples, the most similar ones, go before the prompt.
            embed: A function from a list of texts to their vectors, to judge likeness by meaning.
            max_function_rounds: How many replies may call functions or tools. By default 20.
        """
        return loop.block(self._run(dict(locals()), inline=True))

    @overload
    async def arun(
        self, instruction: str, return_type: type[T], timeout: float | None = None, max_retries: int = 3,
        functions: Functions = None, success_criteria: Sequence[Criterion] | None = None,
        max_verification_rounds: int = 3, *, images: Sequence[Any] | None = None, session: str | None = None,
        budget: Mapping[str, float] | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, max_function_rounds: int | None = None,
    ) -> T: ...
    @overload
    async def arun(
        self, instruction: str, return_type: Any = None, timeout: float | None = None, max_retries: int = 3,
        functions: Functions = None, success_criteria: Sequence[Criterion] | None = None,
        max_verification_rounds: int = 3, *, images: Sequence[Any] | None = None, session: str | None = None,
        budget: Mapping[str, float] | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, max_function_rounds: int | None = None,
    ) -> Any: ...
    async def arun(
        self, instruction: str, return_type: Any = None, timeout: float | None = None, max_retries: int = 3,
        functions: Functions = None, success_criteria: Sequence[Criterion] | None = None,
        max_verification_rounds: int = 3, *, images: Sequence[Any] | None = None, session: str | None = None,
        budget: Mapping[str, float] | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, max_function_rounds: int | None = None,
    ) -> Any:
        """``run`` for async code. Many may run at once, and plain functions run in threads.

        >>> await asyncio.gather(agent.arun("2 + 2?", int), agent.arun("3 + 3?", int))
        [4, 6]
        """
        with frontend.current().waiting():
            return await self._run(dict(locals()), inline=False)

    def _map(
        self, frame: Any, prompt: str, return_type: Any = None, *, concurrency: int = 8, prefix: str = "",
        dedupe: bool = True, checkpoint: str | os.PathLike[str] | None = None,
        budget: Mapping[str, float] | None = None, client: Any = None, timeout: float | None = None,
        max_retries: int = 3, functions: Functions = None,
        success_criteria: Sequence[Criterion] | None = None, max_verification_rounds: int = 3,
        max_function_rounds: int | None = None, think: bool | None = None, samples: int = 1,
        examples: Any = None, shots: int = 6, embed: Embed = None, reasoning: bool = False,
        confidence: bool = False, explode: bool = False, files: str | Sequence[str] | None = None,
    ) -> "AgentRows":
        # fmt: on
        from augury_core.auggie.map import AgentRows

        given = locals() | {"functions": several(functions)}
        job = self._job(given, prompt, inline=False, confidence=confidence)
        job.check(in_map=True)
        return AgentRows(self._ready(), job, given)

    @options_of(_map)
    def map(self, *arguments: Any, **options: Any) -> Any:
        """Run ``prompt`` for each row. Returns a copy of ``frame`` with a column for each field.

        >>> agent.map(tickets, "Classify: {text}", return_type=Label, checkpoint="labels.jsonl")

        A row that fails has its cause in the column ``error``. An interrupt returns what is done.
        ``attrs["augury"]`` of the result says what was run.

        Args:
            frame: A pandas, polars or Arrow table, whose kind the result has. A list gives pandas.
            prompt: ``{name}`` stands for the row's cell in that column, which may be a picture.
            concurrency: How many rows run at once.
            prefix: Goes before the name of each new column.
            dedupe: Ask equal prompts once.
            checkpoint: A file that keeps finished rows, so that a rerun asks only for the rest.
            budget: ``{"usd": X}`` or ``{"tokens": N}`` starts no more rows once that much is used.
            client: A ``distributed.Client``, whose workers then run the rows.
            timeout, max_retries, functions, max_verification_rounds, max_function_rounds: As in ``run``.
            think, success_criteria: As in ``run``. A criterion may take ``(value, row)``.
            samples: As in ``run``. Above 1, it adds the column ``agreement``.
            examples: Labelled rows, with the prompt's columns and those that ``map`` would add.
            shots, embed: As in ``run``. A row is never its own example.
            reasoning: Add the column ``reasoning``, with what the model thought or explained.
            confidence: Add the column ``confidence``, the value's probability, if the server tells it.
            explode: For ``list[Record]``, give a row for each item. A row that has none is kept.
            files: The columns that hold paths of pictures or PDFs, which the model is sent.
        """
        return self._map(*arguments, **options).until_interrupted(self)

    @options_of(_map)
    async def amap(self, *arguments: Any, **options: Any) -> Any:
        """``map`` for async code, with the same options. If it is cancelled, ``last_map`` has what is done.

        >>> await agent.amap(tickets, "Classify: {text}", return_type=Label, concurrency=16)
        """
        return await self._map(*arguments, **options).finished(self)

    @options_of(_map)
    def estimate(self, *arguments: Any, **options: Any) -> "Estimate":
        """The calls, tokens, cost and first prompts of ``map`` with these arguments. It calls no model.

        >>> agent.estimate(tickets, "Classify: {text}", return_type=Label).calls
        2
        """
        from augury_core.auggie.estimate import estimate

        return estimate(self._map(*arguments, **options))

    async def _run(self, given: dict[str, Any], *, inline: bool) -> Any:
        """``given`` is a copy of ``locals()``: before Python 3.13, the frame's own dict may change."""
        self.last_model_answer = self.last_agreement = None
        session = str(given["session"] or (not self._executor.inside_run and self.session_id) or "")
        images = tuple(map(image, several(given["images"])))
        job = self._job(given, given["instruction"], inline, images=images, session=session)
        job.check()
        if given["budget"] is not None:
            job.budget = Budget(given["budget"])
            job.needs_price = job.budget.in_dollars
        if given["examples"] is not None:
            from augury_core.prompts.examples import Examples

            job.examples = Examples(given, job.result_type).nearest(job.instruction)
        parsed = await self._ready().run(job)
        self.last_model_answer, self.last_agreement = parsed.explanation, parsed.agreement
        return parsed.value

    def _job(self, given: Mapping[str, Any], instruction: str, inline: bool, **more: Any) -> Job:
        """From the arguments that ``run`` and ``map`` share."""
        rounds = given["max_function_rounds"]
        return Job(
            instruction=instruction,
            max_function_rounds=self.max_function_rounds if rounds is None else rounds,
            result_type=result_type(given["return_type"]),
            timeout=self.timeout if given["timeout"] is None else given["timeout"],
            max_retries=given["max_retries"],
            functions=function_tools(several(given["functions"]), inline=inline),
            criteria=several(given["success_criteria"]),
            max_verification_rounds=given["max_verification_rounds"],
            think=within_cap(self.think if given["think"] is None else given["think"], self.params),
            samples=given["samples"],
            system=self.system or "",
            inline=inline,
            **more,
        )

    @contextmanager
    def session(self, session_id: str | None = None) -> Iterator["Self"]:
        """Runs inside this block share a conversation. With no name, the last session goes on.

        >>> with agent.session("names") as s:
        ...     s.run("My name is Ada.")
        ...     s.run("What is my name?", str)

        The block holds for this thread or task, and for the tasks that it starts.
        """
        name = self._last_session = str(session_id or self.session_id or self._last_session or new_id())
        outer = _open_sessions.get()
        _open_sessions.set((*outer, (self._executor, name)))
        try:
            yield self
        finally:
            _open_sessions.set(outer)

    @property
    def session_id(self) -> str | None:
        """The name of the session whose ``with`` block this is in, or ``None``."""
        names = [name for executor, name in _open_sessions.get() if executor is self._executor]
        return names[-1] if names else None

    def runs(self, session: str) -> int:
        """How many runs the conversation ``session`` holds.

        >>> agent.runs("names")
        2
        """
        return len(self._executor.conversations.of(session).starts)

    def rewind(self, session: str, runs: int) -> None:
        """Keep only the first ``runs`` runs of the conversation ``session``.

        >>> agent.rewind("names", 1)
        """
        at_least(0, "runs", runs)
        self._executor.rewind(session, runs)

    def forget(self, session: str | None = None) -> None:
        """Empty the conversation ``session``, or every one. The transcript keeps what was said.

        >>> agent.forget("names")
        """
        for name in list(self._executor.conversations.named) if session is None else [session]:
            self._executor.rewind(name, 0)

    @property
    def choice(self) -> Choice:
        """Which model runs, and why: ``choice.model`` and ``choice.why``."""
        return self._ready().setup.choice

    @property
    def pending(self) -> list[Request]:
        """The requests that wait for a decision, oldest first."""
        with self.log.lock:
            return list(self._executor.requests.open.values())

    @property
    def standing_approvals(self) -> list[StandingApproval]:
        """The calls that ``approve(remember=True)`` has allowed for as long as this agent lives."""
        return self._executor.requests.standing

    @property
    def confinement(self) -> str:
        """How its commands run, such as ``sandboxed, no network``. ``none`` if it has no such tool."""
        setup = self._ready().setup
        if setup.choice.brings_tools:
            return "none" if self.read_only else "not sandboxed"
        return setup.tool_settings.confinement if "run_command" in setup.tools else "none"

    @contextmanager
    def viewed(self) -> Iterator[None]:
        """For a view that draws this agent's requests and notices itself, so that nothing else shows them.

        >>> with agent.viewed():
        ...     agent.run("2 + 2?", int)
        """
        before, self.notices.muted = self.notices.muted, True
        self._executor.views += 1
        try:
            yield
        finally:
            self._executor.views -= 1
            self.notices.muted = before

    def stop(self) -> None:
        """Cancel the runs that are going on, from any thread. Each raises ``RunStoppedError``.

        >>> agent.stop()
        """
        self._executor.stop()

    def close(self) -> None:
        """Stop, and end every child process. A later run starts them again.

        >>> agent.close()
        """
        self.stop()
        self._executor.setup.close()

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def transcript(self) -> "pd.DataFrame":
        """A row for each prompt and reply of this agent's runs.

        >>> agent.transcript()[["author", "content"]]
        """
        from augury_core.transcript import tables

        return tables.transcript(self.log.read())

    def events(self) -> "pd.DataFrame":
        """A row for each event of this agent's runs.

        >>> agent.events()["event"].value_counts()
        """
        from augury_core.transcript import tables

        return tables.events(self.log.read())

    def tool_calls(self) -> "pd.DataFrame":
        """A row for each call of a function or a tool, with its arguments and result.

        >>> agent.tool_calls()[["name", "arguments", "result"]]
        """
        from augury_core.transcript import tables

        return tables.tool_calls(self.log.read())

    def usage(self) -> "pd.DataFrame":
        """A row for each model call, with its run, seconds, tokens and cost in US dollars.

        >>> agent.usage()["output_tokens"].sum()
        """
        from augury_core.transcript import tables

        return tables.usage(self.log.read())

    def request(self, step: int) -> SentRequest:
        """What the call ``step`` of ``usage()`` was sent: system prompt, params, tools, schema and messages.

        >>> agent.run("2 + 2?", int)
        >>> agent.request(agent.usage()["step"].iloc[-1]).messages
        """
        return sent_request(self.log.read(), step)

    def changes(self) -> "pd.DataFrame":
        """A row for each file in the workspace that this agent added, changed or removed.

        >>> Auggie(workspace_root=".").changes()[["path", "change"]]
        """
        return self.diff().frame()

    def diff(self) -> "Diff":
        """This agent's changes to its workspace, line by line. A notebook draws them.

        >>> print(Auggie(workspace_root=".").diff())
        """
        return self._ready().files().diff()

    def undo(self, to: int | None = None) -> "UndoResult":
        """Put the workspace's files back as they were before this agent began, or before the step ``to``.

        A file that you have changed since is left alone, and named in ``conflicts``.

        >>> agent = Auggie(workspace_root=".")
        >>> undone = agent.undo()
        >>> redone = agent.undo(to=undone.step)
        """
        return self._ready().files().undo(to, nullcontext())

    @property
    def workspace_path(self) -> Path:
        """``workspace_root``, or else the working folder."""
        return self._workspace_root or self._working_folder

    @workspace_path.setter
    def workspace_path(self, folder: str | os.PathLike[str]) -> None:
        self._workspace_root = _folder(folder)

    def get_workspace_path(self) -> Path:
        """The same as ``workspace_path``.

        >>> agent.get_workspace_path()
        """
        return self.workspace_path

    @staticmethod
    def get_available_models() -> list[Model]:
        """The models at hand. Each one's ``id`` is a valid ``model=``.

        >>> [model.id for model in Auggie.get_available_models()]
        """
        return available_models()

    def __repr__(self) -> str:
        session = f", session_id={self.session_id!r}" if self.session_id else ""
        return f"Auggie(model={self.model!r}, workspace_path={str(self.workspace_path)!r}{session})"

    def _ready(self) -> RunExecutor:
        """The executor, brought up to date with attributes that were set since the last run."""
        executor, settings = self._executor, self._settings()
        before = executor.setup.settings
        is_other_code = settings.model is not before.model and not isinstance(self.model, str)
        if settings != before or is_other_code:
            settings.check()
            self._finalizer()
            executor.setup = AgentSetup(settings, executor.setup.client)
            self._finalizer = weakref.finalize(self, executor.setup.close)
        if self.approval != executor.approval or self.on_request is not executor.on_request:
            executor.ask_by(self.approval, self.on_request)
        if self.listener is not (executor.listener and executor.listener.listener):
            executor.listen(None if self.listener is None else Guarded(self.listener))
        return executor

    def _settings(self) -> ModelSettings:
        return ModelSettings(
            model=self.model,
            api_key=self.api_key,
            api_url=self.api_url,
            headers=dict(self.headers),
            params=dict(self.params),
            prices=None if self.prices is None else as_dict("prices", self.prices),
            rpm=self.rpm,
            tpm=self.tpm,
            workspace_root=self._workspace_root,
            cli_path=None if self.cli_path is None else os.fspath(self.cli_path),
            cli_args=tuple(map(str, self.cli_args)),
            removed_tools=tuple(self.removed_tools),
            rules=tuple(self.rules),
            sandbox=dict(self.sandbox) if isinstance(self.sandbox, Mapping) else self.sandbox,
            read_only=bool(self.read_only),
        )


def _folder(path: str | os.PathLike[str]) -> Path:
    folder = Path(path).expanduser().resolve()
    if not folder.is_dir():
        problem = "is not a directory" if folder.exists() else "does not exist"
        raise AugmentWorkspaceError(f"Workspace path {problem}: {folder}. Give workspace_root= a folder.")
    return folder


def _rule_file(path: str) -> str:
    if not os.path.exists(path):
        raise FileNotFoundError(f"Rule file does not exist: {path}")
    if not os.path.isfile(path):
        raise ValidationError(f"Rule path is not a file: {path}")
    return os.fspath(path)
