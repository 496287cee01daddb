"""The folders that file tools may use."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from augury_core.tools.tool import Refusal, ToolError

_MAX_PATH_CHARS = 4096


@dataclass(frozen=True)
class Roots:
    folders: tuple[Path, ...]
    """Resolved. A relative path starts from the first."""

    def as_named(self, path: str) -> Path:
        """``path`` made absolute, with its links not yet followed."""
        if len(path) > _MAX_PATH_CHARS or re.search(r"[\0-\x1f\ud800-\udfff]", path):
            raise ToolError(f"{path[:80]!r} is not a usable path.")
        return self.folders[0] / os.path.expanduser(path)

    def resolve(self, path: str) -> Path:
        """Where ``path`` really leads. Raises ``Refusal`` if that is outside every root."""
        resolved = Path(os.path.realpath(self.as_named(path)))
        # At a loop of links realpath gives up, and leaves the links after it unfollowed.
        if Path(os.path.realpath(resolved)) != resolved or os.path.islink(resolved):
            raise ToolError(f"{path} leads into a loop of links.")
        if not any(resolved.is_relative_to(folder) for folder in self.folders):
            raise Refusal(f"{path} is outside the allowed roots: {', '.join(map(str, self.folders))}.")
        return resolved

    def confirm(self, path: str, resolved: Path) -> None:
        """Raises ``Refusal`` unless ``path`` still leads where it did when it was judged."""
        if self.resolve(path) != resolved:
            raise Refusal(f"{path} now leads somewhere else than when the call was made. Nothing was done.")
