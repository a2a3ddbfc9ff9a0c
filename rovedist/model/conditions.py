"""What the model needs to know of each step beside its cells: its levels, covariates and maps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Maps = tuple[int, ...]
"""For each dated band, the index of one of its maps."""


@dataclass(frozen=True, eq=False)
class Conditions:
    """Each array has an entry for the step that starts at each scheduled time.

    `levels` has each factor's index of the level, and `maps` each dated band's index of the map.
    """

    levels: Mapping[str, NDArray[np.int64]] = field(default_factory=dict)
    covariates: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    maps: Sequence[NDArray[np.int64]] = ()

    def __getitem__(self, times: slice | NDArray[np.int64]) -> "Conditions":
        return Conditions(
            {name: values[times] for name, values in self.levels.items()},
            {name: values[times] for name, values in self.covariates.items()},
            [values[times] for values in self.maps],
        )

    def in_group(self, group: Mapping[str, int], length: int) -> "Conditions":
        """With these levels at all times."""
        levels = {name: np.full(length, level) for name, level in group.items()}
        return Conditions({**self.levels, **levels}, self.covariates, self.maps)

    def stretches(self, length: int) -> list[tuple[int, int, Maps]]:
        """The start and stop of each stretch of times that has one set of maps."""
        changes = np.any([np.diff(values) for values in self.maps], axis=0)
        starts = [0, *(np.flatnonzero(changes) + 1).tolist()]
        return [
            (start, stop, tuple(int(values[start]) for values in self.maps))
            for start, stop in zip(starts, [*starts[1:], length], strict=True)
        ]


UNCHANGING = Conditions()
"""Those of the paper's model."""
