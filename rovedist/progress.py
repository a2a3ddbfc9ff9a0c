"""Progress: a bar on a terminal, plain lines in a log. All of it goes to standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich import progress as bars

LINE_EVERY = 10.0
"""Seconds between a log's lines within one stage."""

Listener = Callable[[str, int, int], None]
_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)
_announcer: ContextVar[Callable[[], None] | None] = ContextVar("announcer", default=None)

COMPILING = "Compiling for this computer. That can take a minute; later runs reuse the result."


@contextmanager
def announcing_compilation(say: Callable[[str], None]) -> Iterator[Callable[[], None]]:
    """Report the first compilation within this through `say`, unless an outer one reports it.

    Yields the function that reports it, for compilation outside this thread.
    """
    outer = _announcer.get()
    announce = outer or cache(lambda: say(COMPILING))
    _announcer.set(announce)
    try:
        yield announce
    finally:
        _announcer.set(outer)


def announce_compilation() -> None:
    """Tell the user, if anyone listens, that this thread is about to compile a kernel."""
    if announce := _announcer.get():
        announce()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Pass this thread's updates on to `listener` too, whatever kind of Progress gets them."""
    before = _listener.get()
    _listener.set(listener)
    try:
        yield
    finally:
        _listener.set(before)


class Progress:
    """Receives a command's progress, and shows nothing. Its subclasses show it.

    The functions of the Python API use this unless they are given another.
    """

    def say(self, text: str) -> None:
        """Show a message that stays on the screen."""

    def update(self, stage: str, done: int, expected: int, best: float | None = None) -> None:
        """Show that `done` of about `expected` rounds are done, and the best log-likelihood."""
        if listener := _listener.get():
            listener(stage, done, expected)


def _best(best: float | None) -> str:
    return "" if best is None else f"best log-likelihood {best:.2f}"


class Lines(Progress):
    """Prints progress as plain lines, for a log."""

    def __init__(self) -> None:
        self._start = self._last = time.monotonic()
        self._stage = ""

    def say(self, text: str) -> None:
        print(text, file=sys.stderr, flush=True)

    def update(self, stage: str, done: int, expected: int, best: float | None = None) -> None:
        super().update(stage, done, expected, best)
        now = time.monotonic()
        if stage != self._stage or done == expected or now - self._last > LINE_EVERY:
            self._stage, self._last = stage, now
            self.say(
                f"[{now - self._start:5.0f} s] {stage} {done}/{expected}  {_best(best)}".strip()
            )


class _Bar(Progress):
    """Shows progress as a bar, for a terminal."""

    def __init__(self, display: "bars.Progress"):
        self._display, self._stage = display, ""
        self._task = display.add_task("starting", total=None, best="")

    def say(self, text: str) -> None:
        self._display.console.print(
            text, markup=False, highlight=False, emoji=False, soft_wrap=True
        )

    def update(self, stage: str, done: int, expected: int, best: float | None = None) -> None:
        super().update(stage, done, expected, best)
        if stage != self._stage:
            self._stage = stage
            self._display.reset(self._task, description=stage, best="")
        self._display.update(self._task, completed=done, total=expected, best=_best(best))


@contextmanager
def shown() -> Iterator[Progress]:
    """The kind of progress that suits standard error."""
    if not sys.stderr.isatty():
        yield Lines()
        return
    from rich import progress as bars  # slow to import, and only a terminal needs it
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description}"),
        bars.BarColumn(bar_width=20),
        bars.TextColumn("{task.fields[best]}"),
        bars.TimeRemainingColumn(),
        bars.TextColumn("left"),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        yield _Bar(display)
