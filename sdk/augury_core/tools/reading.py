"""The folders that file tools may use, and the tools read_file and list_directory."""

import asyncio
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from augury_core import secrets
from augury_core.errors import printable
from augury_core.tools.arguments import refuse_masks, tool
from augury_core.tools.tool import Action, Refusal, Tool, ToolError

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


MAX_LINES = 400
MAX_CHARS = 30_000
MAX_ENTRIES = 400
_MAX_SKIPPED_BYTES = 2**28
_MAX_SCANNED_ENTRIES = 50_000


def reading_tools(roots: Roots) -> list[Tool]:
    def read_file(path: str, offset: int = 1, limit: int = MAX_LINES) -> Action:
        if offset < 0 or limit < 1:
            raise ToolError("offset counts lines from 1, and limit must be 1 or more.")
        roots.resolve(path := unmasked_path(roots, path))
        return Action(
            lambda: asyncio.to_thread(lambda: _page(roots.resolve(path), offset or 1, min(limit, MAX_LINES))),
            writes=False,
        )

    def list_directory(path: str = ".") -> Action:
        roots.resolve(path := unmasked_path(roots, path))
        return Action(lambda: asyncio.to_thread(lambda: _listing(roots.resolve(path))), writes=False)

    return [
        tool("read_file", "Read lines; offset is from 1.", read_file, path=str, offset=int, limit=int),
        tool("list_directory", "List a folder.", list_directory, path=str),
    ]


def unmasked_path(roots: Roots, path: str) -> str:
    """``path`` with its secrets put back, in names that exist. A password may also be a folder's name."""

    def exists(mask: str) -> bool:
        end = f"{path}/".index("/", path.rindex(mask))
        return os.path.lexists(roots.as_named(secrets.unmask(path[:end])))

    refuse_masks(path, "a new name", secrets.behind)
    refuse_masks(path, "a new name", lambda mask: secrets.known_to_model(mask) or exists(mask))
    if secrets.lost_tag(path) and not exists(secrets.MASK):
        raise Refusal(secrets.LOST_TAG)
    return secrets.unmask(path)


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turns what the system says about ``path`` into a result for the model."""
    try:
        yield
    except FileNotFoundError:
        raise ToolError(f"{path} does not exist. list_directory shows what does.") from None
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror or error}.") from None


def open_regular(path: Path) -> BinaryIO:
    """Opens an ordinary file. A pipe or a device could block for ever, or act on being opened."""
    mode = os.lstat(path).st_mode
    if stat.S_ISDIR(mode):
        raise ToolError(f"{path} is a folder. Use list_directory.")
    if not stat.S_ISREG(mode):
        raise ToolError(f"{path} is not an ordinary file, but a device, a pipe or a socket.")
    # These flags cover a file that is swapped between the check and here.
    careful = getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_NOFOLLOW", 0)
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | careful))


def _page(path: Path, offset: int, limit: int) -> str:
    with explained(path), open_regular(path) as file:
        if b"\0" in file.read(8192):
            size = os.fstat(file.fileno()).st_size
            raise ToolError(f"{path} is not UTF-8 text: it is binary or UTF-16 ({size:,} bytes).")
        file.seek(0)
        _skip_lines(file, offset - 1)
        lines: list[str] = []
        room = MAX_CHARS
        while raw := file.readline(4 * MAX_CHARS + 4):
            line = raw.decode("utf-8-sig", "replace").replace("\r\n", "\n")
            if len(line) > room and not lines:
                start = secrets.before_cut(line[:room])
                return f"{start}\n[line {offset} is cut at {room:,} characters; next_offset: {offset + 1}]"
            if len(line) > room or len(lines) == limit:
                return f"{''.join(lines)}[next_offset: {offset + len(lines)}]"
            lines.append(line)
            room -= len(line)
    return "".join(lines) or ("[empty file]" if offset == 1 else f"[the file ends before line {offset}]")


def _skip_lines(file: BinaryIO, count: int) -> None:
    while count and (chunk := file.read(2**16)):
        if file.tell() > _MAX_SKIPPED_BYTES:
            raise ToolError(
                f"That line is past the first {_MAX_SKIPPED_BYTES >> 20} MB. Use a command such as tail."
            )
        if (found := chunk.count(b"\n")) >= count:
            file.seek(-len(chunk.split(b"\n", count)[-1]), os.SEEK_CUR)
            return
        count -= found


def _listing(folder: Path) -> str:
    with explained(folder), os.scandir(folder) as scan:
        entries = sorted(islice(scan, _MAX_SCANNED_ENTRIES), key=lambda entry: entry.name)
        lines = [
            printable(entry.name).replace("\n", "\\n") + "/" * entry.is_dir(follow_symlinks=False)
            for entry in entries[:MAX_ENTRIES]
        ]
    if len(entries) > MAX_ENTRIES:
        at_least = "at least " * (len(entries) == _MAX_SCANNED_ENTRIES)
        lines.append(f"[and {at_least}{len(entries) - MAX_ENTRIES:,} more]")
    return "\n".join(lines) or "[empty folder]"
