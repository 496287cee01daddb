"""Clients of agents that speak the Agent Client Protocol."""

from augury_core.acp.client import ACPClient, AgentEventListener
from augury_core.auggie.acp_clients import AuggieACPClient, ClaudeCodeACPClient

__all__ = ["ACPClient", "AgentEventListener", "AuggieACPClient", "ClaudeCodeACPClient"]
