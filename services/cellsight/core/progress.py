"""Progress bars on a terminal, plain log lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rich import progress as bars
from rich.console import Console

from cellsight.core.printing import one_line

# The step of a sample sheet's run that counts its samples. Each also logs a line as it ends.
SAMPLES = "Samples"
_SECONDS_BETWEEN_LINES = 5


class Progress(Protocol):
    """Is told how a run goes. It is called from one thread, and the run waits for each call."""

    def update(self, step: str, done: int, total: int) -> None:
        """Says how much of a step is done. The total may grow, and a call may be repeated."""

    def log(self, message: str) -> None:
        """Says something once. The message may hold users' names, with any characters."""


class Silent:
    def update(self, step: str, done: int, total: int) -> None:
        pass

    def log(self, message: str) -> None:
        pass


class LogLines:
    """Prints a line when a step starts and ends, and at most one every few seconds in between."""

    def __init__(self) -> None:
        self._last: dict[str, tuple[int, float]] = {}

    def update(self, step: str, done: int, total: int) -> None:
        if step == SAMPLES:
            return
        logged, when = self._last.get(step, (-1, -1e9))
        if done != logged and (done == total or time.monotonic() - when > _SECONDS_BETWEEN_LINES):
            self._last[step] = done, time.monotonic()
            self.log(f"{step}: {done}/{total}")

    def log(self, message: str) -> None:
        print(time.strftime("%H:%M:%S"), one_line(message), file=sys.stderr, flush=True)


class Bars:
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._bars: dict[str, bars.TaskID] = {}

    def update(self, step: str, done: int, total: int) -> None:
        if step not in self._bars:
            self._bars[step] = self._display.add_task(one_line(step))
        self._display.update(self._bars[step], completed=done, total=total)

    def log(self, message: str) -> None:
        self._display.console.print(one_line(message), markup=False, highlight=False, emoji=False)


@contextmanager
def on_stderr() -> Iterator[Progress]:
    if not sys.stderr.isatty():
        yield LogLines()
        return
    columns = bars.TextColumn("{task.description}", markup=False), bars.BarColumn()
    counters = bars.MofNCompleteColumn(), bars.TimeElapsedColumn()
    with bars.Progress(
        *columns, *counters, console=Console(stderr=True), transient=True
    ) as display:
        yield Bars(display)
