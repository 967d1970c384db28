"""Progress and time remaining, on standard error."""

import datetime
import time
from collections.abc import Iterable
from contextvars import ContextVar
from types import TracebackType
from typing import Self

from rich import progress
from rich.console import Console

_LINE_SECONDS = 15
# The command line prints a result's notes with its summary.
NOTES_ARE_PRINTED_LATER = ContextVar("NOTES_ARE_PRINTED_LATER", default=False)


class Progress:
    """A bar on a terminal, and otherwise a line now and then."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        self._live = self._console.is_terminal or self._console.is_jupyter
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            disable=quiet or not self._live,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("starting", total=1.0)
        self._started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        if self._live:
            self._bar.start()
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()

    def say(self, message: str) -> None:
        self._console.print(message, soft_wrap=True)

    def note(self, notes: Iterable[str]) -> None:
        for note in () if NOTES_ARE_PRINTED_LATER.get() else notes:
            self.say(f"Note: {note}")

    def restart_clock(self) -> None:
        self._started = time.monotonic()

    def show(self, done: float, total: float, text: str, steady: bool = True) -> None:
        """`done` and `total` are this call's work. Only `steady` work has a time left."""
        now = time.monotonic()
        share = done / total if total else 1.0
        if done > 0 and steady:
            left = datetime.timedelta(seconds=round((now - self._started) * (total - done) / done))
            text = f"{text}, about {left} left"
        self._bar.update(self._task, completed=share, description=text)
        if not self._live and now - self._last_line > _LINE_SECONDS:
            self._last_line = now
            self.say(f"{share:.0%}: {text}")
