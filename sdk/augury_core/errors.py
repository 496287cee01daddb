"""The exception tree. Every message names the cause and the fix, and holds no secret."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

from augury_core.secrets import mask

Fault = Literal["request", "setup", "server"]
"""Whose fault a failure is: this one request's; that of the account or the settings, so that every other
request would fail too; or that of a server which gave no proper answer, and may give the next one."""


class AugmentError(Exception):
    """The root of every error that Augury raises on purpose."""

    status_code: int | None = None
    fault: Fault = "request"
    usage: Any = None
    """The ``Usage`` of a model call that failed, where its server charged for it."""

    def __init__(self, message: str = "", status_code: int | None = None) -> None:
        self.message = mask(str(message or self.__doc__))
        self.status_code = status_code or self.status_code
        super().__init__(self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.message,), self.__dict__

    def _render_traceback_(self) -> list[str]:
        """What IPython shows. The message has the fix, and Augury's frames would only bury it."""
        return [f"\x1b[31m{type(self).__name__}\x1b[0m: {printable(str(self))}"]


WARNED: dict[Any, Any] = {}
"""The warnings that Python has shown, and does not repeat. A notebook clears it for each cell."""


def warn(text: str, category: type[Warning] = UserWarning) -> None:
    """Warn of something that does not end the work. Like an error's message, it holds no secret."""
    # From no file, or a path and a line of our source would be shown and saved with it.
    warnings.warn_explicit(printable(mask(text)), category, "augury", 0, "augury_core", WARNED)


def printable(text: str) -> str:
    """``text`` with every control character but tab and line feed spelled out, for a terminal."""
    return text.translate(_CONTROLS)


_CONTROLS = {
    code: ascii(chr(code))[1:-1]
    for span in (range(9), range(11, 32), range(127, 160), range(0x202A, 0x202F), range(0x2066, 0x206A))
    for code in span
} | dict.fromkeys(range(0xD800, 0xE000), "\ufffd")


class AugmentCLIError(AugmentError):
    """The model's server or the agent's process failed."""

    fault: Fault = "server"

    def __init__(
        self,
        message: str,
        return_code: int = -1,
        stderr: str = "",
        *,
        status_code: int | None = None,
        fault: Fault | None = None,
    ) -> None:
        super().__init__(message, status_code)
        self.fault = fault or self.fault
        self.return_code = return_code
        self.stderr = mask(stderr or "")


class ModelTimeoutError(AugmentCLIError, TimeoutError):
    """One call to the model took longer than ``timeout``, and was cancelled."""

    fault = "request"


class ContextOverflowError(AugmentCLIError):
    """The conversation is longer than the model can read."""

    fault = "request"


class AugmentJSONError(AugmentError):
    """A program printed something other than the JSON that was expected."""


class AugmentNotFoundError(AugmentError):
    """A program or an extra is not installed."""

    fault = "setup"


class AugmentParseError(AugmentError):
    """No reply fitted ``return_type``. ``reply`` is the last one."""

    def __init__(self, message: str, status_code: int | None = None, *, reply: str = "") -> None:
        super().__init__(message, status_code)
        self.reply = mask(reply)


class AugmentVerificationError(AugmentError):
    """The success criteria were still unmet after the last round."""

    def __init__(
        self,
        message: str,
        unmet_criteria: Sequence[int] = (),
        issues: Sequence[str] = (),
        rounds_attempted: int = 0,
    ) -> None:
        super().__init__(message)
        self.unmet_criteria = list(unmet_criteria)
        self.issues = list(issues)
        self.rounds_attempted = rounds_attempted


class AugmentWorkspaceError(AugmentError):
    """The workspace is not a folder."""


class AuthenticationError(AugmentError):
    """A key is missing, or was refused."""

    status_code = 401
    fault = "setup"


class RateLimitError(AugmentError):
    """The provider still refused when the time-out ran out."""

    def __init__(self, message: str = "", retry_after: float | None = None) -> None:
        super().__init__(message, 429)
        self.retry_after = retry_after


class NotFoundError(AugmentError):
    """There is no such model or session."""

    status_code = 404
    fault = "setup"


class ValidationError(AugmentError, ValueError):
    """An argument cannot work."""

    status_code = 400
    fault = "setup"


class TeamFileError(ValidationError):
    """A team file cannot be used. The message gives the line."""


class PermissionDeniedError(AugmentError):
    """The agent was denied a tool, and gave no answer without it."""


class RunStoppedError(AugmentError):
    """The run was stopped before it had a value."""


class BudgetExceededError(AugmentError):
    """The run used up its budget before it had a value."""


class DownloadError(AugmentError):
    """A model could not be downloaded or converted."""

    fault = "setup"


class ReplayError(AugmentError):
    """A recording is unreadable, or lacks a run while only replay is allowed."""

    fault = "setup"


class StoreError(AugmentError):
    """A stored session cannot be read or written."""


class SessionLockedError(StoreError):
    """Another process is writing this session."""
