"""The tools write_file, append_file and edit_file, and the diff that a person sees before a write."""

import difflib
import io
import os
import re
import shutil
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from augury_core import secrets
from augury_core.errors import printable
from augury_core.events import Concern
from augury_core.runtime.files import replacing
from augury_core.runtime.text import shared_start
from augury_core.tools import write_guard
from augury_core.tools.arguments import tool
from augury_core.tools.reading import Roots, explained, open_regular, unmasked_path
from augury_core.tools.tool import Action, Refusal, Tool, ToolError, to_the_end

_CONTEXT = 3
_MAX_MATCHED_LINES = 600
"""Past this, the changed region is shown as replaced whole: matching lines takes quadratic time."""


def unified_diff(name: str, old: bytes, new: bytes) -> str:
    before, after = _lines(old), _lines(new)
    head = shared_start(before, after)
    tail = shared_start(before[head:][::-1], after[head:][::-1])
    head, tail = max(head - _CONTEXT, 0), max(tail - _CONTEXT, 0)
    before, after = before[head : len(before) - tail], after[head : len(after) - tail]
    if max(len(before), len(after)) <= _MAX_MATCHED_LINES:
        body = list(difflib.unified_diff(before, after, n=_CONTEXT))[2:]
    else:
        hunk = f"@@ -{min(len(before), 1)},{len(before)} +{min(len(after), 1)},{len(after)} @@\n"
        body = [hunk, *("-" + line for line in before), *("+" + line for line in after)]
    shown = [f"--- {name}\n+++ {name}\n"]
    for line in body:
        if line.startswith("@@"):
            line = re.sub(r"(?<=[-+])\d+", lambda start: str(int(start[0]) + head), line)
        shown.append(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n")
    return "".join(shown)


def _lines(data: bytes) -> list[str]:
    # Once its lines are marked, a secret of several lines would not be recognised.
    return io.StringIO(secrets.mask_reversibly(data.decode("utf-8", "replace")), newline="\n").readlines()


MAX_EDITED_BYTES = 4 * 2**20
# Agents run concurrently, and two edits of one file must both land.
_one_write_at_a_time = threading.Lock()


@dataclass(frozen=True)
class _Old:
    """What a file holds before a write."""

    data: bytes = b""
    """Empty for a file that is too large to hold."""
    status: os.stat_result | None = None
    crlf: bool = False

    @property
    def too_large(self) -> bool:
        return self.status is not None and self.status.st_size > MAX_EDITED_BYTES

    @property
    def version(self) -> str:
        """Differs where the content does. Empty if there is no file."""
        if self.status is None:
            return ""
        large = f"{self.status.st_size} {self.status.st_mtime_ns}".encode()
        return f"{zlib.crc32(large if self.too_large else self.data):08x}"

    def encode(self, text: str) -> bytes:
        """``text`` with this file's secrets put back, and with CRLF if all the file's lines end in that."""
        return self._bytes(secrets.replace_masks(text, self._restored))

    def _restored(self, mask: str) -> str:
        """A secret goes only into a file that holds it. Elsewhere, a model could have it published or run."""
        secret = secrets.behind(mask)
        held = secret is not None and self._bytes(secret) in self.data
        if mask.encode() in self.data and not held:
            return mask  # It is this file's own text, as in an exported transcript.
        if secret is not None and (held or secrets.known_to_model(mask)):
            return secret
        raise Refusal(
            f"{mask} stands for no secret that this file holds, so nothing was written. Copy a mask exactly "
            "as read_file shows it in this file. Elsewhere, name the secret's variable or leave a "
            "placeholder for the user."
        )

    def _bytes(self, text: str) -> bytes:
        try:
            return (text.replace("\n", "\r\n") if self.crlf and "\r" not in text else text).encode()
        except UnicodeEncodeError:
            raise ToolError("The text holds half of a surrogate pair, which UTF-8 cannot store.") from None


def writing_tools(roots: Roots, *, editing: bool) -> list[Tool]:
    def write_file(path: str, content: str) -> Action:
        return _action(roots, path, "Write", lambda old: old.encode(content))

    def append_file(path: str, content: str) -> Action:
        return _action(roots, path, "Append to", lambda old: old.data + old.encode(content), appends=True)

    def edit_file(path: str, old_string: str, new_string: str) -> Action:
        return _action(roots, path, "Edit", lambda old: _edited(old, old_string, new_string))

    tools = [
        tool("write_file", "Create or replace a file.", write_file, path=str, content=str),
        tool("append_file", "Append to a file.", append_file, path=str, content=str),
        tool(
            "edit_file", "Replace the one exact match.", edit_file, path=str, old_string=str, new_string=str
        ),
    ]
    return tools if editing else tools[:1]


def _action(
    roots: Roots, path: str, verb: str, change: Callable[[_Old], bytes], *, appends: bool = False
) -> Action:
    path = unmasked_path(roots, path)
    target = roots.resolve(path)
    if path.endswith("/"):
        raise ToolError(f"{path} names a folder. Give a file's name; its folders are made as needed.")
    shown = _read(target)
    detail = unified_diff(str(target), shown.data, _changed(shown, change))
    if shown.status and shown.too_large:
        detail = (
            f"The file's {shown.status.st_size:,} bytes are {'kept' if appends else 'replaced'}.\n{detail}"
        )
    # A yes covers only the text that the diff showed as lost. The title is compared after a late approval.
    replaces = verb == "Write"
    what = f"Overwrite {target}, version {shown.version}" if replaces and shown.status else f"{verb} {target}"
    # A link's name counts too: what a link named conftest.py leads to is run just the same.
    danger = write_guard.danger(target) or write_guard.danger(roots.as_named(path))
    title = printable(what) + (f" ({danger})" if danger else "")

    def run() -> str:
        with _one_write_at_a_time, explained(target):
            roots.confirm(path, target)
            old = _read(target)
            if replaces and old.version != shown.version:
                raise Refusal(f"{target} changed after this call was made. Read it, and then write again.")
            size = _replace(target, _changed(old, change), after_old=appends and old.too_large)
        return f"Wrote {target} ({size:,} bytes)."

    concern = Concern("file_write", bool(danger), title, detail, "diff", str(roots.folders[0]))
    return Action(lambda: to_the_end(run), concern)


def _changed(old: _Old, change: Callable[[_Old], bytes]) -> bytes:
    new = change(old)
    if secrets.lost_tag(new.decode(errors="replace"), old.data.decode(errors="replace")):
        raise Refusal(f"Nothing was written. {secrets.LOST_TAG}")
    return new


def _read(target: Path) -> _Old:
    if not os.path.lexists(target):
        return _Old()
    with explained(target), open_regular(target) as file:
        status = os.fstat(file.fileno())
        if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
            raise ToolError(f"{target} is read-only.")
        too_large = status.st_size > MAX_EDITED_BYTES
        data = file.read(2**16 if too_large else MAX_EDITED_BYTES)
    return _Old(b"" if too_large else data, status, 0 < data.count(b"\r\n") == data.count(b"\n"))


def _edited(old: _Old, old_string: str, new_string: str) -> bytes:
    if old.status is None:
        raise ToolError("That file does not exist. write_file makes one.")
    if old.too_large:
        raise ToolError(f"edit_file takes files of up to {MAX_EDITED_BYTES >> 20} MB.")
    if not old_string:
        raise ToolError("old_string is empty. Give the text to replace, or use append_file.")
    if old.encode(old_string) not in old.data and b"\r\n" in old.data:
        # read_file shows every line end as a line feed, also in a file that mixes them.
        old = _Old(old.data, old.status, crlf=True)
    wanted = old.encode(old_string)
    at = old.data.find(wanted)
    if at < 0:
        raise ToolError(
            "old_string was not found. Read the file, and copy the text exactly, spaces included."
        )
    if old.data.find(wanted, at + 1) >= 0:
        matches = max(old.data.count(wanted), 2)
        raise ToolError(f"old_string matches {matches} times. Add text around it, so that it matches once.")
    return old.data[:at] + old.encode(new_string) + old.data[at + len(wanted) :]


def _replace(target: Path, data: bytes, *, after_old: bool) -> int:
    """Returns the new size."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with replacing(target) as file:
        if after_old:
            with open_regular(target) as source:
                shutil.copyfileobj(source, file)
        file.write(data)
        return file.tell()
