"""The client of Claude Code."""

from auggie_sdk.acp import ClaudeCodeACPClient

__all__ = ["ClaudeCodeACPClient"]
