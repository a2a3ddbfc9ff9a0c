"""Progress that moves with each task, also within one long batch of a search."""

from collections.abc import Iterator
from contextlib import contextmanager

from rovedist.progress import Progress


class EvaluationCounter:
    """Counts evaluations of one animal's likelihood, in a study of so many `animals`."""

    def __init__(self, progress: Progress, animals: int):
        self._progress, self._animals = progress, animals
        self._stage: str | None = None
        self._done = self._expected = 0

    @contextmanager
    def showing(self, stage: str, per_animal: int) -> Iterator[None]:
        """Show the count as the progress of a stage, which takes about so many for each animal.

        A stage that begins within this one ends it.
        """
        self._stage, self._done, self._expected = stage, 0, per_animal * self._animals
        try:
            yield
            if self._stage and self._done:
                self._progress.update(stage, self._done, self._done)
        finally:
            self._stage = None

    def add(self, count: int) -> None:
        """Count evaluations that have just ended."""
        if self._stage:
            self._done += count
            expected = max(self._expected, self._done + 1 + self._done // 10)
            self._progress.update(self._stage, self._done, expected)
