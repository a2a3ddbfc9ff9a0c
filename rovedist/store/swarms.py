"""Each generation of a model's swarm."""

import json
import math
from collections.abc import Sequence

import numpy as np
import zarr

from rovedist.inference.swarm import Generation
from rovedist.store.arrays import array, read
from rovedist.store.metadata import swarm_path
from rovedist.store.run import Run

VECTORS = ("positions", "velocities", "best_positions")
VALUES = ("logliks", "best_logliks")


class SwarmLog:
    """Generations are written first and counted last, so a kill leaves the last one whole."""

    def __init__(self, run: Run, model: str):
        self._run, self._path = run, swarm_path(model)
        self._states: list[str] = run.notes(self._path).get("random_states", [])
        self._opened: tuple[zarr.Group, zarr.Array, zarr.Array] | None = None

    def __len__(self) -> int:
        return len(self._states)

    def generations(self) -> list[Generation]:
        group = self._run.group(self._path)
        if group is None or not self._states:
            return []
        points, logliks = read(group, "points"), read(group, "logliks")
        return [
            Generation(
                number=i + 1,
                random_state=json.loads(state),
                **dict(zip(VECTORS, points[i], strict=True)),
                **dict(zip(VALUES, logliks[i], strict=True)),
            )
            for i, state in enumerate(self._states)
        ]

    def save(self, generation: Generation, names: Sequence[str], planned: int) -> None:
        if self._opened is None:
            group = self._run.root.require_group(self._path)
            if not self._states:
                _create(group, planned, len(generation.positions), names)
            self._opened = group, array(group, "points"), array(group, "logliks")
        group, points, logliks = self._opened
        points[len(self)] = np.array([getattr(generation, name) for name in VECTORS])
        logliks[len(self)] = np.array([getattr(generation, name) for name in VALUES])
        self._states.append(json.dumps(generation.random_state))
        best = float(generation.best_logliks.max())
        group.update_attributes(
            {
                "generation": len(self),
                "best": best if math.isfinite(best) else None,
                "random_states": list(self._states),
            }
        )


def _create(group: zarr.Group, planned: int, particles: int, names: Sequence[str]) -> None:
    for name, dims, labels in (
        ("points", {"vector": 3, "particle": particles, "parameter": len(names)}, VECTORS),
        ("logliks", {"value": 2, "particle": particles}, VALUES),
    ):
        group.create_array(
            name,
            shape=(planned, *dims.values()),
            chunks=(min(planned, 50), *dims.values()),
            dtype=float,
            fill_value=np.nan,
            dimension_names=["generation", *dims],
            attributes={next(iter(dims)): list(labels)},
            overwrite=True,
        )
    group.update_attributes({"parameters": list(names)})
