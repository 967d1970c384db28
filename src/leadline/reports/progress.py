"""Progress and time remaining, on standard error."""

import datetime
import time
from collections.abc import Iterable
from contextvars import ContextVar
from types import TracebackType
from typing import Any, Self

from rich import progress
from rich.console import Console

_LINE_SECONDS = 15
# The command line prints a result's notes with its summary.
NOTES_ARE_PRINTED_LATER = ContextVar("NOTES_ARE_PRINTED_LATER", default=False)


class Progress:
    """A bar on a terminal, one changing line in a notebook, and otherwise a line now and then."""

    def __init__(self, quiet: bool = False) -> None:
        self._console = Console(stderr=True, quiet=quiet, markup=False, highlight=False)
        # In a notebook, Rich's bar needs widgets.
        self._live = self._console.is_terminal and not self._console.is_jupyter
        self._cell: Any = None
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
        elif self._console.is_jupyter and not self._console.quiet:
            from IPython.display import display

            self._cell = display({"text/plain": ""}, raw=True, display_id=True)
        return self

    def __exit__(self, kind: type | None, error: object, trace: TracebackType | None) -> None:
        if self._live:
            self._bar.stop()
        elif self._cell:
            self._cell.update({"text/plain": ""}, raw=True)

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
        if not self._live and now - self._last_line > (0.3 if self._cell else _LINE_SECONDS):
            self._last_line, line = now, f"{share:.0%}: {text}"
            self._cell.update({"text/plain": line}, raw=True) if self._cell else self.say(line)
