"""What the supervisor needs from whatever starts workers: this machine, SLURM or PBS."""

from collections.abc import Collection
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple, Protocol

from rovedist.errors import RovedistError


class QueueError(RovedistError):
    """A command of the queueing system failed. The message is what it printed."""


class Phase(Enum):
    """Where a job is in its life, in terms that are the same for all queues."""

    WAITING = auto()
    STUCK = auto()
    """Queued with a request that the site never grants."""
    BLOCKED = auto()
    """Queued for a reason that may be a wrong request, or a passing fault of the site."""
    HELD = auto()
    """Queued until someone releases it."""
    RUNNING = auto()
    SUSPENDED = auto()
    WITHDRAWN = auto()
    """Cancelled, pre-empted or on a node that failed: no fault of the job."""
    TIMED_OUT = auto()
    ENDED = auto()

    @property
    def is_queued(self) -> bool:
        return self in (Phase.WAITING, Phase.STUCK, Phase.BLOCKED, Phase.HELD)

    @property
    def is_over(self) -> bool:
        return self in (Phase.WITHDRAWN, Phase.TIMED_OUT, Phase.ENDED)


class JobState(NamedTuple):
    phase: Phase
    reason: str = ""


class Launcher(Protocol):
    """Starts, inspects and ends worker jobs."""

    noun: str
    """What a job is called in messages."""
    advice: str
    """What to try when jobs keep dying."""
    longest_pause: float
    """Seconds between calls of `states`, once nothing has changed for a while."""
    logs: Path
    cores: int
    """The cores of one job."""

    def submit(self, name: str, log: Path) -> str:
        """Start a job whose workers are called `name` or `name-N`, and return its id."""

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        """The state of each of `jobs`. One that is left out has ended."""

    def unavailable_nodes(self) -> list[str]:
        """Each node or group of nodes that takes no jobs, with the reason."""

    def cancel(self, jobs: Collection[str]) -> None:
        """End these jobs, which no longer answer."""

    def close(self) -> None:
        """End every job that was submitted."""
