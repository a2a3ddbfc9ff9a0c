"""Signals, turned into an exception at a moment when the run's state can be saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from types import FrameType
from typing import Any

from rovedist.errors import RovedistError

OUT_OF_TIME = 75
"""The exit status after SIGUSR1, the warning of the wall time: EX_TEMPFAIL of sysexits.h."""

_CAUSES = {
    "SIGINT": "by Ctrl-C",
    "SIGTERM": "by SIGTERM",
    "SIGHUP": "because the terminal closed",
    "SIGUSR1": "near the wall time",
}


class Stopped(RovedistError):
    """A signal ended the work early."""

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self.signal = signal.Signals(number).name
        self.exit_status = OUT_OF_TIME if self.signal == "SIGUSR1" else 128 + number

    def __str__(self) -> str:
        return f"Stopped {_CAUSES[self.signal]}. The same command goes on from what was saved."


class StopSignal:
    """Carries the first reason to stop, from a signal handler or any thread, to whoever waits."""

    def __init__(self) -> None:
        self.error: BaseException | None = None
        self._inboxes: list[SimpleQueue[Any]] = []

    def set(self, error: BaseException) -> None:
        self.error = self.error or error
        for inbox in self._inboxes.copy():
            inbox.put(None)

    def check(self) -> None:
        if self.error is not None:
            raise self.error

    @contextmanager
    def inbox(self) -> Iterator[SimpleQueue[Any]]:
        """Yield a queue that gets None at a stop. A SimpleQueue is safe in a signal handler."""
        inbox: SimpleQueue[Any] = SimpleQueue()
        self._inboxes.append(inbox)
        try:
            self.check()
            yield inbox
        finally:
            self._inboxes.remove(inbox)


@contextmanager
def stop_on_signals(stop_signal: StopSignal) -> Iterator[None]:
    """Let the signals that ask for a stop set `stop_signal`. A second Ctrl-C does not wait."""

    def handle(number: int, frame: FrameType | None) -> None:
        if number == signal.SIGINT and isinstance(stop_signal.error, Stopped):
            raise Stopped(number)
        stop_signal.set(Stopped(number))

    previous = {}
    if threading.current_thread() is threading.main_thread():
        for number in signal.Signals:
            under_nohup = number.name == "SIGHUP" and signal.getsignal(number) is signal.SIG_IGN
            if number.name in _CAUSES and not under_nohup:
                previous[number] = signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler or signal.SIG_DFL)
