"""The file, shell and web tools that a team file's ``tools:`` block gives an agent."""

import os
from pathlib import Path

from augury_core.tools.reading import reading_tools
from augury_core.tools.roots import Roots
from augury_core.tools.settings import ToolSettings
from augury_core.tools.shell import shell_tool
from augury_core.tools.tool import Tool
from augury_core.tools.web.fetch import fetch_tool
from augury_core.tools.web.network import Network
from augury_core.tools.web.search import search_tool
from augury_core.tools.writing import writing_tools


def roots(settings: ToolSettings, folder: Path) -> tuple[Path, ...]:
    """The folders that file tools may use: ``allowed_roots``, AUGURY_FILE_ROOT or ``folder``."""
    return tuple(dict.fromkeys(_located(root, folder) for root in settings.file.allowed_roots or (".",)))


def workspace_tools(
    settings: ToolSettings, folder: Path, *, network: Network | None = None
) -> dict[str, Tool]:
    """The tools that ``settings`` enables, by name. ``folder`` is the working folder."""
    allowed = Roots(roots(settings, folder))
    tools = [*reading_tools(allowed), *writing_tools(allowed, editing=settings.file.edit_enabled)]
    if settings.shell.enabled:
        cwd = _located(settings.shell.cwd, folder) if settings.shell.cwd else allowed.folders[0]
        tools.append(shell_tool(settings.shell, cwd))
    if settings.web.enabled:
        network = network or Network()
        tools += [fetch_tool(settings.web, network), search_tool(settings.web, network)]
    return {tool.spec.name: tool for tool in tools}


def _located(path: str, folder: Path) -> Path:
    base = folder / os.path.expanduser(os.environ.get("AUGURY_FILE_ROOT", ""))
    return Path(os.path.realpath(base / os.path.expanduser(path)))
