"""The clients for the Augment CLI and for Claude Code."""

import os
from collections.abc import Sequence
from pathlib import Path

from augury_core.acp import programs
from augury_core.auggie.standalone import StandaloneClient
from augury_core.backend import ModelSettings
from augury_core.checks import several
from augury_core.tools.policy import Approval
from augury_core.tools.requests import OnRequest

_Path = str | os.PathLike[str]


class AuggieACPClient(StandaloneClient):
    """One lasting conversation with the Augment CLI.

    ``cli_path`` defaults to ``auggie`` on PATH, and ``api_key`` and ``api_url`` to its own login.
    ``approval`` and ``on_request`` decide what the agent may do, as on ``Auggie``.
    ``acp_max_tool_result_bytes`` has no effect: results of any size are read.

    >>> with AuggieACPClient(model="sonnet4.5") as client:
    ...     print(client.send_message("What does this project do?"))
    """

    def __init__(
        self,
        cli_path: _Path | None = None,
        listener: object = None,
        model: str | None = None,
        workspace_root: _Path | None = None,
        acp_max_tool_result_bytes: int = 35840,
        removed_tools: Sequence[str] | None = None,
        api_key: str | None = None,
        api_url: str | None = None,
        rules: Sequence[_Path] | None = None,
        cli_args: Sequence[str] | None = None,
        *,
        approval: Approval = None,
        on_request: OnRequest | None = None,
    ) -> None:
        super().__init__(listener, approval, on_request)
        self.cli_path = cli_path or "auggie"
        self.model = model
        self.workspace_root = workspace_root
        self.acp_max_tool_result_bytes = acp_max_tool_result_bytes
        self.removed_tools = _list(removed_tools)
        self.api_key = api_key
        self.api_url = api_url
        self.rules = _list(rules)
        self.cli_args = _list(cli_args)

    def _program(self, key: str) -> programs.Program:
        settings = ModelSettings(
            api_url=self.api_url,
            workspace_root=Path(self.workspace_root or "."),
            cli_path=os.fspath(self.cli_path),
            cli_args=tuple(self.cli_args),
            removed_tools=tuple(self.removed_tools),
            rules=tuple(self.rules),
        )
        return programs.auggie(settings, self.model, key)


class ClaudeCodeACPClient(StandaloneClient):
    """One lasting conversation with Claude Code.

    ``api_key`` defaults to ``ANTHROPIC_API_KEY``, and ``adapter_path`` to ``claude-agent-acp`` on PATH.
    ``approval`` and ``on_request`` decide what the agent may do, as on ``Auggie``.

    >>> with ClaudeCodeACPClient(model="sonnet") as client:
    ...     print(client.send_message("What does this project do?"))
    """

    def __init__(
        self,
        api_key: str | None = None,
        listener: object = None,
        model: str | None = None,
        workspace_root: _Path | None = None,
        adapter_path: _Path | None = None,
        cli_args: Sequence[str] | None = None,
        *,
        approval: Approval = None,
        on_request: OnRequest | None = None,
    ) -> None:
        super().__init__(listener, approval, on_request)
        self.api_key = api_key or os.environ.get("ANTHROPIC_API_KEY")
        self.model = model
        self.workspace_root = workspace_root
        self.adapter_path = adapter_path
        self.cli_args = _list(cli_args)

    def _program(self, key: str) -> programs.Program:
        settings = ModelSettings(
            workspace_root=Path(self.workspace_root or "."),
            cli_path=os.fspath(self.adapter_path or ""),
            cli_args=tuple(self.cli_args),
        )
        return programs.claude_code(settings, self.model, key)


def _list(values: Sequence[_Path] | None) -> list[str]:
    return [os.fspath(value) for value in several(values)]
