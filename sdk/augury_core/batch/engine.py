"""Many rows through one function: which to ask, how many at a time, what to keep, and when to stop."""

import asyncio
import json
import os
import time
from collections import Counter, defaultdict, deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, field
from importlib.metadata import version
from typing import Any

from augury_core.batch.checkpoint import Checkpoint
from augury_core.batch.columns import Columns
from augury_core.batch.progress import Ending, MapProgress
from augury_core.errors import AugmentError, AugmentParseError, RunStoppedError, ValidationError, warn
from augury_core.events import Usage, describe
from augury_core.events.codec import masked, restored
from augury_core.models import pacing
from augury_core.models.budget import Budget, Charged
from augury_core.prompts.attachments import Attachment, attached
from augury_core.prompts.row_template import prompts
from augury_core.results.frames import row_at
from augury_core.results.result_type import ResultType
from augury_core.runtime import frontend, loop
from augury_core.runtime.limits import at_least, several
from augury_core.store.fingerprint import fingerprint

_UNREACHED_IN_A_ROW = 10
_NOT_ASKED, _STOPPED = "Not asked", "Stopped before this row finished."
_ENDED = "Not finished: an error ended the map."
UNASKED = (_NOT_ASKED, _STOPPED, _ENDED)
"""How the ``error`` of a row begins where the model is not at fault."""
_DEFAULTS = {"concurrency": 8, "prefix": "", "dedupe": True, "explode": False}
_OPTIONS = (*_DEFAULTS, "budget", "checkpoint", "files")


@dataclass(frozen=True, slots=True)
class RowPrompt:
    """One prompt to ask, and the positions of the rows that get its answer."""

    text: str
    repeat: int
    """How many rows before it have the same prompt, where each is asked."""
    rows: list[int]
    files: Sequence[Attachment] = ()
    cells: str = ""
    """A digest of the whole row, where its other cells count too."""

    @property
    def content(self) -> tuple[str, ...]:
        """What tells it from another with the same text. It reads the files."""
        return (*(file.digest for file in self.files), *filter(None, [self.cells]))


@dataclass(frozen=True, slots=True)
class RowAnswer:
    value: Any
    data: Any
    """The value as JSON data, from which the type builds it again."""
    replayed: bool = False
    notes: Mapping[str, Any] = field(default_factory=dict)
    """JSON data that came with the value. The checkpoint keeps it, and it can fill columns."""


OnReuse = Callable[[RowPrompt, Any, Mapping[str, Any]], object]
RowFunction = Callable[[RowPrompt], Awaitable[RowAnswer]]
"""What it raises fails that row, or ends the batch if the error's ``fault`` is the set-up's."""
RowKeys = Callable[[RowPrompt], tuple[str, str]]
"""A prompt's key in a checkpoint, and the one that the first release gave it."""


class Batch:
    """One pass over a frame. Making one checks every argument, and calls nothing.

    ``given`` has the arguments of a ``map``, of which it takes those that are its own. ``notes`` names the
    columns beside the value's, and ``whole_rows`` says that every cell of a row can change its answer.
    """

    def __init__(
        self, frame: Any, template: str, wanted: ResultType, given: Mapping[str, Any], model: str = "",
        notes: Sequence[str] = (), whole_rows: bool = False,
    ) -> None:  # fmt: skip
        if not isinstance(template, str):
            raise ValidationError(f"The prompt must be a str, not {type(template).__name__}.")
        options: dict[str, Any] = {name: given.get(name, _DEFAULTS.get(name)) for name in _OPTIONS}
        self._wanted, self.checkpoint_path = wanted, options["checkpoint"]
        if not isinstance(self.checkpoint_path, str | os.PathLike | None):
            raise ValidationError(f"checkpoint= takes the path of a file, not {self.checkpoint_path!r:.80}.")
        self.options = options = options | {
            "prefix": options["prefix"] or "",
            "files": list(several(options["files"])),
            "checkpoint": self.checkpoint_path and os.path.basename(self.checkpoint_path),
        }
        self.about: dict[str, Any] = {"model": model, "prompt": template, "schema": wanted.answer.schema}
        """With ``options``, for the manifest. The caller adds its own to both."""
        self.about["started"] = _now()
        self.columns = Columns(frame, wanted, options["prefix"], list(notes), options["explode"])
        size = len(self.columns.frame)
        at_least(1, "concurrency", options["concurrency"])
        self.budget = Budget(options["budget"])
        self._used: dict[int, Usage] = {}
        """By each row that is being asked."""
        self._served: defaultdict[int, set[str]] = defaultdict(set)
        """Likewise."""
        self._tallies = {name: Counter[str]() for name in ("served_models", "dates", "doubts")}
        """How many of the rows with a value have each."""
        self._counts = {"duplicates": 0, "skipped": 0, "calls": 0}
        self._notes: dict[str, list[Any]] = {name: [None] * size for name in notes}
        self._checkpoint: Checkpoint | None = None
        self.progress = MapProgress(size, model, self.stop)
        self.values: list[Any] = [None] * size
        self.errors: list[str | None] = [""] * size
        """Empty for a row that has not finished."""
        self.waiting = self._to_ask(template, whole_rows)
        """Those that are still to be asked."""
        self._by_content: dict[tuple[str, ...], RowPrompt] | None = {} if options["dedupe"] else None
        self._answers: dict[int, tuple[Any, Mapping[str, Any]]] = {}
        """Of the rows with files, for a later row whose files prove to be equal."""
        self._first_file: asyncio.Lock | None = asyncio.Lock()
        """Rows with files go one at a time, until the model has answered one."""
        self._lanes: list[asyncio.Task[None]] = []
        self._stopped = False
        self._unreached = 0

    def dry_run(self, keys: RowKeys) -> list[RowPrompt]:
        """Those that ``run`` would ask. It reads the checkpoint and the files, and writes nothing."""
        if self.checkpoint_path is not None:
            self._reuse(Checkpoint(self.checkpoint_path, to_write=False), keys, lambda *_: None)
        asked = []
        for prompt in self.waiting:
            try:
                asked += [prompt] * self._is_new(prompt)
            except AugmentError as unreadable:
                self._fail(prompt, unreadable)
        return asked

    async def run(
        self,
        ask: RowFunction,
        keys: RowKeys,
        *,
        on_reuse: OnReuse = lambda prompt, data, notes: None,
        on_warning: Callable[[str], object] = warn,
    ) -> None:
        """Ask until every row has finished, the budget is spent, or someone stops it.

        ``on_reuse`` hears of each value from the checkpoint, and ``on_warning`` of an end that no view shows.
        """
        progress = self.progress
        progress.began, self.about["started"] = time.perf_counter(), _now()
        if self.checkpoint_path is not None:
            self._checkpoint = Checkpoint(self.checkpoint_path, progress.name)
        reason: Ending = "error"
        try:
            if self._checkpoint:
                self._reuse(self._checkpoint, keys, on_reuse)
            frontend.current().attend(progress)
            await self._ask_all(ask, keys)
            cut_short: Ending = "budget" if self.budget.spent and not self._stopped else "stopped"
            reason = cut_short if "" in self.errors else "completed"
        except (asyncio.CancelledError, KeyboardInterrupt):
            reason = "stopped"
            raise
        finally:
            if self._checkpoint:
                self._checkpoint.close()
            shown = bool(progress.watchers)
            progress.end(reason)
            if progress.done < progress.total and reason != "error" and not shown:
                why = {"stopped": "was stopped", "budget": "ran out of budget"}.get(reason, "has ended")
                done = f"{progress.done:,} of {progress.total:,} rows done"
                on_warning(f"map {why} with {done}. See the error column.")

    def count(self, event: Charged, row: int = 0, *, replayed: bool = False) -> None:
        """Charge a row's call to the budget. Rows that go on to fail cost tokens too."""
        self.budget.count(event, replayed=replayed)
        self._counts["calls"] += not replayed
        if served := getattr(event, "served_model", ""):  # A local server gives its file's whole path.
            self._served[row].add(os.path.basename(served) if os.path.isabs(served) else served)
        if event.usage:
            self.progress.usage += event.usage.as_replayed() if replayed else event.usage
            if self._checkpoint and not replayed:
                self._used[row] = self._used[row] + event.usage if row in self._used else event.usage

    def note(self, prompt: RowPrompt, notes: Mapping[str, Any]) -> None:
        """Fill the columns of these notes, whether or not the row gets a value."""
        for name in self._notes.keys() & notes.keys():
            for row in prompt.rows:
                self._notes[name][row] = notes[name]

    def stop(self) -> None:
        """Cancel the rows that are being asked, from any thread."""
        self._stopped = True
        for lane in self._lanes:
            loop.post(lane.get_loop(), lane.cancel)

    def frame(self) -> Any:
        whys = {"budget": f"{_NOT_ASKED}: {self.budget.spent}.", "error": _ENDED}
        errors = [whys.get(self.progress.reason, _STOPPED) if each == "" else each for each in self.errors]
        return self.columns.joined(self.values, self._notes | {"error": errors}, self._manifest())

    def _manifest(self) -> Any:
        progress = self.progress
        counts = self._counts | {name: getattr(progress, name) for name in ("done", "reused", "replayed")}
        counts |= {"rows": progress.total, "failed": progress.failed - counts["skipped"]}
        manifest = self.about | {
            "version": version("augury-nb"),
            "columns": self.columns.names,
            "options": self.options,
            "ended": _now(),
            "ending": progress.reason or "error",
            "counts": counts | {"unfinished": self.errors.count("")},
            "replayed_from": progress.replayed_from,
            **{name: dict(tally) for name, tally in self._tallies.items()},
            "usage": asdict(progress.usage),
        }
        # Through JSON text, so that it equals what a Parquet file gives back.
        text = json.dumps(masked(manifest), default=lambda v: v.item() if hasattr(v, "item") else str(v))
        return json.loads(text, parse_constant=str)

    def _to_ask(self, template: str, whole_rows: bool) -> deque[RowPrompt]:
        given, dedupe = self.columns.frame, self.options["dedupe"]
        frame, template, attachments = attached(given, template, self.options["files"])
        unique: dict[object, RowPrompt] = {}
        seen: Counter[object] = Counter()
        for row, text in enumerate(prompts(frame, template)):
            if text is None:
                self.errors[row] = f"{_NOT_ASKED}: the prompt's columns are missing in this row."
                self._counts["skipped"] = self.progress.failed = self.progress.failed + 1
                continue
            files = attachments.get(row, ())
            cells = fingerprint(dict(row_at(given, row)))[0] if whole_rows else ""
            same = (text, cells, *(file.name for file in files)) if files or cells else text
            prompt = unique.setdefault(same if dedupe else row, RowPrompt(text, seen[same], [], files, cells))
            prompt.rows.append(row)
            if not dedupe:
                seen[same] += 1
        return deque(unique.values())

    def _is_new(self, prompt: RowPrompt) -> bool:
        """False where its files, once read, equal those of a row that has a value or is being asked."""
        key = (prompt.text, *prompt.content)
        if not prompt.files or self._by_content is None:
            return True
        twin = self._by_content.setdefault(key, prompt)
        if twin is prompt or self.errors[first := twin.rows[0]]:
            self._by_content[key] = prompt
            return True
        twin.rows.extend(prompt.rows)
        if self.errors[first] is None:
            self._fill(prompt, *self._answers[first])
            self._counts["duplicates"] += 1
        return False

    async def _ask_with_files(self, ask: RowFunction, prompt: RowPrompt) -> RowAnswer:
        async with self._first_file or nullcontext():
            if self._first_file and not self._stopped:
                answer = await ask(prompt)
                self._first_file = self._first_file if answer.replayed else None
                return answer
        if self._stopped:
            raise RunStoppedError
        return await ask(prompt)

    def _reuse(self, kept: Checkpoint, keys: RowKeys, tell: OnReuse) -> None:
        for _ in range(len(self.waiting) if kept.usage else 0):
            prompt = self.waiting.popleft()
            try:
                key, old_key = keys(prompt)
            except AugmentError:  # A file cannot be read, which its row will say.
                key = old_key = ""
            for known in kept.usage.keys() & {key, old_key}:
                self.progress.usage += kept.usage[known]
                self.progress.earlier_seconds += kept.seconds[known]
            try:
                saved, notes = kept.rows.get(key) or kept.rows[old_key]
                data = restored(saved, old=key not in kept.rows)
                self._fill(prompt, self._wanted.load(data), notes)
            except (KeyError, ValueError, AugmentParseError):
                self.waiting.append(prompt)
            else:
                tell(prompt, data, notes)
        self.progress.reused = self.progress.done

    async def _ask_all(self, ask: RowFunction, keys: RowKeys) -> None:
        lanes = min(self.options["concurrency"], len(self.waiting))
        self._lanes = [asyncio.create_task(self._lane(ask, keys)) for _ in range(lanes)]
        try:
            if self._lanes:
                finished, _ = await asyncio.wait(self._lanes, return_when=asyncio.FIRST_EXCEPTION)
                for lane in finished:
                    if not lane.cancelled():
                        lane.result()
        finally:
            for lane in self._lanes:
                lane.cancel()
            await asyncio.gather(*self._lanes, return_exceptions=True)

    async def _lane(self, ask: RowFunction, keys: RowKeys) -> None:
        pacing.waits.set(self.progress.waits)
        while self.waiting and not self._stopped and not self.budget.spent:
            prompt = self.waiting.popleft()
            try:
                if not self._is_new(prompt):
                    continue
                answer = await (self._ask_with_files(ask, prompt) if prompt.files else ask(prompt))
            except RunStoppedError:
                self.stop()
            except Exception as error:
                self._fail(prompt, error)
            else:
                served, date = sorted(self._served[prompt.rows[0]]), None if answer.replayed else _now()[:10]
                notes = {**answer.notes, "served": ", ".join(served) or None, "date": date}
                self._fill(prompt, answer.value, notes)
                self._unreached = 0
                if answer.replayed:
                    # Not for the checkpoint, since a recording may hold another model's or server's answer.
                    self.progress.replayed += len(prompt.rows)
                elif self._checkpoint:
                    used = self._used.pop(prompt.rows[0], Usage())
                    notes = {name: note for name, note in notes.items() if note is not None}
                    kept = {"value": answer.data} | ({"notes": notes} if notes else {})
                    self._checkpoint.add(keys(prompt)[0], used, **masked(kept))
            finally:
                self._served.pop(prompt.rows[0], None)
                if self._checkpoint and prompt.rows[0] in self._used:  # It was paid for, and gave no value.
                    self._checkpoint.add(keys(prompt)[0], self._used.pop(prompt.rows[0]))
            self.progress.changed()

    def _fill(self, prompt: RowPrompt, value: Any, notes: Mapping[str, Any]) -> None:
        for row in prompt.rows:
            self.values[row], self.errors[row] = value, None
        self.note(prompt, notes)
        if prompt.files:
            self._answers[prompt.rows[0]] = value, notes
        rows = len(prompt.rows)
        self._tallies["served_models"][str(notes.get("served") or "")] += rows
        self._tallies["dates"][str(notes.get("date") or "")] += rows
        self._tallies["doubts"].update(dict.fromkeys(map(str, several(notes.get("doubts"))), rows))
        self._counts["duplicates"] += rows - 1
        self.progress.done += rows

    def _fail(self, prompt: RowPrompt, error: Exception) -> None:
        fault = error.fault if isinstance(error, AugmentError) else "request"
        self._unreached = self._unreached + 1 if fault == "server" else 0
        if fault == "setup" or self._unreached >= _UNREACHED_IN_A_ROW:
            self._stopped = True
            raise error
        for row in prompt.rows:
            self.errors[row] = describe(error)
        self.progress.failed += len(prompt.rows)


class MapPlan:
    """A map whose arguments are checked. Its frame also goes to ``owner.last_map``, even if it raises."""

    batch: Batch

    async def run(self) -> None:
        raise NotImplementedError

    async def finished(self, owner: Any) -> Any:
        try:
            with frontend.current().waiting():
                await self.run()
        finally:
            owner.last_map = frame = self.batch.frame()
        return frame

    def until_interrupted(self, owner: Any) -> Any:
        try:
            with suppress(KeyboardInterrupt):
                loop.block(self.run())
        finally:
            owner.last_map = frame = self.batch.frame()
        return frame


def _now() -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
