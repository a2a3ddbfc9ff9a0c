"""Each generation of a swarm, in the store."""

import json
from collections.abc import Sequence
from typing import Any

import zarr

from rovedist.inference.swarm import Generation
from rovedist.store.arrays import put, read
from rovedist.store.groups import SWARM
from rovedist.store.run import Run

VECTORS = ("positions", "velocities", "best_positions")
VALUES = ("logliks", "best_logliks")


def write_swarm(
    group: zarr.Group, generations: Sequence[Generation], names: Sequence[str]
) -> dict[str, Any]:
    """Write its arrays, and return its attributes. `names` are those of the parameters."""
    points, logliks = (
        [[getattr(generation, name) for name in fields] for generation in generations]
        for fields in (VECTORS, VALUES)
    )
    put(group, "points", points, ["generation", "vector", "particle", "parameter"], vector=VECTORS)
    put(group, "logliks", logliks, ["generation", "value", "particle"], value=VALUES)
    return {
        "parameters": list(names),
        "generation": len(generations),
        "best": generations[-1].best_loglik,
        "random_states": [json.dumps(generation.random_state) for generation in generations],
    }


def read_swarm(run: Run) -> list[Generation]:
    """The stored generations of the full model's swarm, if there are any."""
    states = run.attributes(SWARM).get("random_states")
    if not states:
        return []
    points, logliks = (read(run.group(SWARM), name) for name in ("points", "logliks"))
    return [
        Generation(
            number=i + 1,
            random_state=json.loads(state),
            **dict(zip(VECTORS, points[i], strict=True)),
            **dict(zip(VALUES, logliks[i], strict=True)),
        )
        for i, state in enumerate(states)
    ]
