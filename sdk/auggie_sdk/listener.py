"""Listeners for an agent."""

from augury_core.auggie.listeners import AgentListener, LoggingAgentListener

__all__ = ["AgentListener", "LoggingAgentListener"]
