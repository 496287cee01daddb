"""The exceptions. ``AugmentError`` is the root of them all."""

from augury_core.errors import (
    AugmentCLIError,
    AugmentError,
    AugmentJSONError,
    AugmentNotFoundError,
    AugmentParseError,
    AugmentVerificationError,
    AugmentWorkspaceError,
    AuthenticationError,
    NotFoundError,
    RateLimitError,
    ValidationError,
)

__all__ = [
    "AugmentCLIError",
    "AugmentError",
    "AugmentJSONError",
    "AugmentNotFoundError",
    "AugmentParseError",
    "AugmentVerificationError",
    "AugmentWorkspaceError",
    "AuthenticationError",
    "NotFoundError",
    "RateLimitError",
    "ValidationError",
]
