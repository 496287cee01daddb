"""Where Augury keeps a user's data."""

import os
from pathlib import Path


def home() -> Path:
    """``AUGURY_HOME``, or ``~/.augury``. It may not exist yet."""
    return Path(os.environ.get("AUGURY_HOME") or "~/.augury").expanduser().absolute()


def private_folder(path: Path) -> Path:
    """Make ``path`` and its missing parents, each readable by its owner alone."""
    if not path.parent.exists():
        private_folder(path.parent)
    path.mkdir(mode=0o700, exist_ok=True)
    return path
