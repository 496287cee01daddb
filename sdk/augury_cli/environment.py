"""The command's environment: the ``.env`` files that it reads, and the one that the wizard writes."""

import os
from pathlib import Path

from dotenv import dotenv_values, set_key

from augury_core import limits, secrets
from augury_core.errors import ValidationError
from augury_core.home import home, private_folder


def older_home() -> Path:
    """Where agent-augury keeps its settings. Augury only ever reads there."""
    return Path.home() / ".agent-augury"


def read_env_files() -> None:
    """Fill in unset variables. The first value found wins, and the shell's comes before any file's."""
    for folder in (Path.cwd, home, older_home):  # In turn, because ./.env may set AUGURY_HOME.
        path = folder() / ".env"
        if not os.path.isfile(path):
            continue
        try:
            for name, value in dotenv_values(path, encoding="utf-8-sig").items():
                if value:
                    os.environ.setdefault(name, value)
        except ValueError:
            raise ValidationError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    secrets.remember_environment()


def check_limits() -> None:
    """A limit that is not a number is reported now, and not in the middle of a run."""
    try:
        _ = [limit.value for limit in vars(limits).values() if isinstance(limit, limits.Limit)]
    except ValueError as error:
        raise ValidationError(str(error)) from None


def save_secret(name: str, value: str) -> Path:
    """Keep ``value`` for later runs, in a file that only its owner can read."""
    path = private_folder(home()) / ".env"
    path.touch(mode=0o600)
    set_key(path, name, value)
    path.chmod(0o600)
    return path
