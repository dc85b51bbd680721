"""Progress: bars on a terminal, and log lines with --verbose."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Lock
from time import monotonic

lazy import rich.progress
lazy from rich import progress
lazy from rich.console import Console

from forebay.progress import Progress, silent
from forebay.report.terminal import printable

_log = logging.getLogger("forebay")
_LINES_TO_A_STEP = 2
_PATIENCE = 0.3  # seconds; quicker work shows no bar, and does not pay for importing one


@contextmanager
def progress_bars() -> Iterator[Progress]:
    if _log.isEnabledFor(logging.DEBUG):
        yield _log_step
    elif not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield silent
    else:
        with closing(_Bars()) as bars:
            yield bars.update


def _log_step(label: str, done: int, total: int) -> None:
    if done >= total or done % max(1, total // _LINES_TO_A_STEP) == 0:
        _log.debug("%s: %s of %s", label, done, total)


class _Bars:
    def __init__(self) -> None:
        self._due = monotonic() + _PATIENCE
        self._lock = Lock()
        self._display: rich.progress.Progress | None = None
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def update(self, label: str, done: int, total: int) -> None:
        with self._lock:
            if done >= total:
                if self._display and label in self._tasks:
                    self._display.remove_task(self._tasks.pop(label))
            elif monotonic() >= self._due:
                display = self._display = self._display or _start()
                if label not in self._tasks:
                    self._tasks[label] = display.add_task(printable(label))
                display.update(self._tasks[label], completed=done, total=total)

    def close(self) -> None:
        with self._lock:
            self._due = float("inf")
            if self._display:
                self._display.stop()


def _start() -> rich.progress.Progress:
    display = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    display.start()
    return display
