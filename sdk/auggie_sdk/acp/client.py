"""The client to subclass, and the client of the Augment CLI."""

from auggie_sdk.acp import ACPClient, AgentEventListener, AuggieACPClient

__all__ = ["ACPClient", "AgentEventListener", "AuggieACPClient"]
