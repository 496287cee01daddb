"""The progress bar of a ``map``, and what its rows' teams ask of the human."""

from collections.abc import Sequence
from typing import Any

from augury_core.approval.requests import Request
from augury_core.batch.progress import MapProgress
from augury_core.runtime.text import count
from augury_core.transcript.safe_html import escaped
from augury_nb.widgets import markup
from augury_nb.widgets.live_view import LiveView
from augury_nb.widgets.request_card import RequestCards

_STATES = {"stopped": ("stopped", "warn"), "budget": ("budget used up", "warn"), "error": ("failed", "bad")}


class MapView(LiveView):
    """It finishes itself when the map ends."""

    sheets = ("run",)

    def __init__(self, progress: MapProgress) -> None:
        super().__init__(progress)
        self._progress = progress

    def show(self) -> None:
        super().show()
        self.on_close.append(self._progress.watch(self._moved))
        self._moved()

    def _moved(self) -> None:
        if self._progress.reason:
            self.finish()
        else:
            self.changed()

    def build(self) -> Sequence[Any]:
        self._status = self.factory.html("aug-grow")
        self._cards = RequestCards(self, about=self._about)
        stop = self.factory.button("Stop", self._progress.stop)
        return [self.factory.box("aug-run-top", self._status, stop), self._cards.widget]

    def _about(self, request: Request) -> str:
        row, task = self._pending[request]
        summary = f"<b>Row {row:,}</b> {markup.muted(markup.line(task))}"
        return markup.folded(summary, markup.code(markup.clipped(task)))

    def draw(self) -> None:
        self._status.value = self.html()
        self._pending = self._progress.pending
        self._cards.draw(list(self._pending))
        self.tick()

    def html(self) -> str:
        progress = self._progress
        finished = progress.done + progress.failed
        asked = finished - progress.reused
        model, counts = self._model_and_counts()
        counts += [f"{progress.reused:,} from the checkpoint"] * bool(progress.reused)
        counts += [f"{len(progress.pending):,} waiting for you"] * bool(progress.pending)
        time = _duration(progress.seconds)
        left = progress.seconds / asked * (progress.total - finished) if asked >= 3 else 0
        if not (progress.reason or progress.pending) and left >= 2:
            time = f"about {_duration(left)} left"
        badge = markup.badge(*_STATES[progress.reason]) if progress.reason in _STATES else ""
        figures = markup.muted(" · ".join(filter(None, [time, markup.tokens(progress.usage)])))
        bar = "".join(
            f'<div class="aug-{tone}" style="width:{rows / max(progress.total, 1):.1%}"></div>'
            for tone, rows in (("info", progress.done), ("bad", progress.failed))
        )
        waiting = markup.notice(f"Calls are waiting: {why}.") if (why := progress.waiting) else ""
        return (
            f'<div class="aug-run-head"><span><b>{escaped(model)}</b> {" · ".join(counts)}'
            f'</span> <span>{badge} {figures}</span></div><div class="aug-bar" role="progressbar" '
            f'aria-valuenow="{finished}" aria-valuemax="{progress.total}">{bar}</div>{waiting}'
        )

    def progress(self) -> str:
        return "" if self._pending else self.text()

    def text(self) -> str:
        progress, (model, counts) = self._progress, self._model_and_counts()
        state = f" ({_STATES[progress.reason][0]})" if progress.reason in _STATES else ""
        return f"{model}: {', '.join(counts)}{state}"

    def _model_and_counts(self) -> tuple[str, list[str]]:
        progress = self._progress
        all_replayed = 0 < progress.replayed == progress.done and not progress.called_model
        counts = [f"{progress.done:,} of {count(progress.total, 'row')} done"]
        counts += [f"{progress.replayed:,} replayed"] * bool(progress.replayed and not all_replayed)
        counts += [f"{progress.failed:,} failed"] * bool(progress.failed)
        model = f"{progress.replayed_from} (replayed)" if all_replayed else progress.model
        return " · ".join(filter(None, [progress.name, model])), counts


def _duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 120 else f"{seconds / 60:.0f} min"
