"""What the function of a stage is given."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import zarr

from rovedist.fitting.evaluator import Evaluator
from rovedist.progress import Progress
from rovedist.store.arrays import create_group
from rovedist.store.manifest import Options
from rovedist.store.run import Run

Attributes = dict[str, Any]
"""What the function returns: plain JSON values, which are stored with its arrays."""


@dataclass(frozen=True)
class Work:
    """One stage's work on a `run`, which holds the results that the stage depends on.

    `folder` becomes the result's group in the store. It may hold the files of an attempt that was
    stopped, with the same inputs and `options`.
    """

    run: Run
    options: Options
    folder: Path
    progress: Progress
    start_workers: Callable[[], Evaluator]

    @property
    def evaluator(self) -> Evaluator:
        """The first use starts the workers, so a stage that needs none starts none."""
        return self.start_workers()

    @cached_property
    def group(self) -> zarr.Group:
        """An empty group in the folder, for the result's arrays."""
        return create_group(self.folder)
