"""The clients for the Augment CLI and for Claude Code, and the Augment CLI's list of models."""

import json
import os
import re
import subprocess
from collections.abc import Sequence
from pathlib import Path

from augury_core import secrets
from augury_core.acp import programs
from augury_core.acp.launcher import START_SECONDS
from augury_core.acp.model_names import ListedModel
from augury_core.acp.standalone import StandaloneClient
from augury_core.backend import ModelSettings
from augury_core.errors import AugmentCLIError, AugmentJSONError, ModelTimeoutError
from augury_core.tools.policy import Approval
from augury_core.tools.requests import OnRequest

_Path = str | os.PathLike[str]
_MODEL_LINE = re.compile(r"^[ \t]*- (.+) \[([^][\n]+)\][ \t]*(?:\n[ \t]+(?!- )(\S.*))?", re.M)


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

    def _program(self) -> programs.Program:
        settings = ModelSettings(
            api_url=self.api_url,
            workspace_root=Path(self.workspace_root or "."),
            cli_path=os.fspath(self.cli_path),
            cli_args=tuple(self.cli_args),
            removed_tools=tuple(self.removed_tools),
            rules=tuple(self.rules),
        )
        return programs.auggie(settings, self.model, secrets.remember(self.api_key or ""))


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

    def _program(self) -> programs.Program:
        settings = ModelSettings(
            workspace_root=Path(self.workspace_root or "."),
            cli_path=os.fspath(self.adapter_path or ""),
            cli_args=tuple(self.cli_args),
        )
        return programs.claude_code(settings, self.model, secrets.remember(self.api_key or ""))


def _list(values: Sequence[_Path] | None) -> list[str]:
    """A lone string is one value, and not its letters."""
    return [values] if isinstance(values, str) else [os.fspath(value) for value in values or ()]


def auggie_models(cli_path: _Path | None = None) -> list[ListedModel]:
    """The models of the account that the Augment CLI is logged in to."""
    command = [*programs.auggie_command(cli_path), "model", "list"]
    done = _run([*command, "--json"])
    if done.returncode and "--json" in done.stderr:  # An older version, which lacks the flag.
        done = _run(command)
    if done.returncode:
        raise AugmentCLIError(
            "`auggie model list` failed. If you are logged out, run `auggie login`. "
            f"It printed: {(done.stderr or done.stdout).strip()[-1500:]}",
            done.returncode,
            done.stderr,
        )
    models = _json_models(done.stdout) or [
        ListedModel(id, name.strip(), description.strip())
        for name, id, description in _MODEL_LINE.findall(done.stdout)
    ]
    if not models:
        raise AugmentJSONError(
            "`auggie model list` named no model. If you are logged out, run `auggie login`. "
            f"It printed: {done.stdout.strip()[:500]}"
        )
    return models


def _json_models(output: str) -> list[ListedModel]:
    try:
        listed = json.JSONDecoder().raw_decode(output, output.index("{"))[0]["models"]
        return [
            ListedModel(each["id"], each.get("displayName") or each["id"], each.get("description") or "")
            for each in listed
        ]
    except (ValueError, KeyError, TypeError):
        return []


def _run(command: list[str]) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8-sig",
            errors="replace",
            timeout=START_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise ModelTimeoutError(f"`auggie model list` timed out after {START_SECONDS:g} seconds.") from None
    except OSError as error:
        raise AugmentCLIError(f"The Augment CLI could not be started: {error}.") from error
