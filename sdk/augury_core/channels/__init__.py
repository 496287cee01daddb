"""Discord and Slack, as subscribers to a session."""

from augury_core.channels.chat import Chat, connect

__all__ = ["Chat", "connect"]
