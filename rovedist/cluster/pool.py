"""The interface through which the analyses run tasks, and its simplest implementation."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

IMPORTING = threading.RLock()
"""A lock for tasks that may import. Packages with circular imports, such as zarr, fail when two of
a worker's threads enter them at different modules.
"""


class Pool(Protocol):
    """Somewhere to run tasks."""

    def cores(self) -> int:
        """How many tasks can run at once just now; at least 1. Cheap enough for every batch."""

    def ask_for(self, cores: int) -> None:
        """Say how many cores the next `map` can use, if that is not one for each of its jobs."""

    def warm_up_with(self, function: Callable[[Job], object], job: Job) -> None:
        """Have workers that join from now on run this first. It must write nothing."""

    def map(
        self, label: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[int, Result]]:
        """Yield (index, function(jobs[index])) as the tasks end, starting them in order.

        Workers may start on them at once, behind the tasks of earlier calls, so a caller can have
        several batches under way and work meanwhile. `label` names the tasks on the dashboard.
        Jobs must hold no coordinates.
        """

    def publish(self, state: Mapping[str, Any]) -> None:
        """Show a fit's state on the dashboard's page."""


class InProcess:
    """A pool of one core: the calling process."""

    def cores(self) -> int:
        return 1

    def ask_for(self, cores: int) -> None:
        """There are no more."""

    def warm_up_with(self, function: Callable[[Job], object], job: Job) -> None:
        """No worker joins."""

    def map(
        self, label: str, function: Callable[[Job], Result], jobs: Sequence[Job]
    ) -> Iterator[tuple[int, Result]]:
        return enumerate(map(function, jobs))

    def publish(self, state: Mapping[str, Any]) -> None:
        """There is no dashboard."""
