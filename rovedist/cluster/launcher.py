"""What the supervisor needs from whatever starts workers: this machine, SLURM or PBS."""

from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from rovedist.errors import RovedistError


class QueueError(RovedistError):
    """A command of the queueing system failed. The message is what it printed."""


class Phase(Enum):
    WAITING = auto()
    STUCK = auto()
    """Queued with a request that the site never grants."""
    RUNNING = auto()
    WITHDRAWN = auto()
    """Cancelled or pre-empted: no fault of the job."""
    ENDED = auto()


class JobState(NamedTuple):
    phase: Phase
    reason: str = ""


class Launcher(Protocol):
    noun: str
    """What a job is called in messages."""
    advice: str
    """What to try when jobs keep dying."""
    longest_pause: float
    """Seconds between calls of `states`, once nothing has changed for a while."""
    logs: Path

    def submit(self, name: str, log: Path) -> str:
        """Start a job whose workers are called `name` or `name-N`, and return its id."""

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        """The state of each of `jobs`. One that is left out has ended."""

    def cancel(self, jobs: Collection[str]) -> None:
        """End these jobs."""

    def close(self) -> None:
        """End every job that was submitted."""
