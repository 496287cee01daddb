"""Which calls need the human's yes."""

from dataclasses import dataclass
from typing import Literal

from augury_core.events import Concern

Level = Literal["require", "dangerous", "off"]


@dataclass(frozen=True)
class Policy:
    shell: Level = "dangerous"
    file_write: Level = "dangerous"
    web: Level = "off"
    ttl_seconds: float | None = 600
    bypass: bool = False

    def asks(self, concern: Concern | None) -> bool:
        """Code for the kernel, and an ACP agent's tool of an unknown kind, ask unless ``bypass`` is set."""
        if concern is None or self.bypass:
            return False
        levels = {"shell": self.shell, "file_write": self.file_write, "web": self.web}
        level = levels.get(concern.category, "require")
        return level == "require" or (level == "dangerous" and concern.dangerous)
