"""The agent."""

from auggie_sdk import Agent, Auggie, Model, ModelType, VerificationResult

__all__ = ["Agent", "Auggie", "Model", "ModelType", "VerificationResult"]
