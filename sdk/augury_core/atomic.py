"""Writing a file so that a reader, or a crash, finds the old one or the new one and never a part."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4


@contextmanager
def replacing(path: Path, *, private: bool = False) -> Iterator[BinaryIO]:
    """A file that takes the place of ``path`` if the block ends well.

    It has the owner and the mode of the file that it replaces. With ``private``, only its owner can read it.
    """
    old = path.stat() if path.exists() and not private else None
    draft, mode = path.with_name(f".augury-{uuid4().hex}"), 0o600 if private or old else 0o666
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if old:
            with suppress(OSError, AttributeError):
                os.chown(draft, old.st_uid, old.st_gid)
            os.chmod(draft, stat.S_IMODE(old.st_mode))
        os.replace(draft, path)
    finally:
        if draft.exists():
            draft.unlink()
