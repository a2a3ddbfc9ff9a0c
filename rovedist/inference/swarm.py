"""A particle swarm with constriction (Clerc and Kennedy 2002), on a ring of neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.model.grid import Floats

INERTIA, ACCELERATION = 0.7298, 1.4962
NEIGHBOURS = 2
"""A particle's neighbours on each side. A ring converges slowly, which leaves distinct starts."""
RANKING_TOLERANCE = 0.1
"""The error allowed in a step: a swarm only ranks points whose values lie far apart."""


@dataclass(frozen=True, eq=False)
class Generation:
    """All that the swarm needs to go on. Arrays have a row per particle; `number` is from 1."""

    number: int
    positions: Floats
    velocities: Floats
    logliks: Floats
    best_positions: Floats
    best_logliks: Floats
    random_state: dict[str, Any]

    @property
    def best_loglik(self) -> float | None:
        """The best value so far; None if no point has had a finite one."""
        best = float(self.best_logliks.max())
        return best if np.isfinite(best) else None

    def leaders(self, count: int) -> Floats:
        """The best points that different particles have found, best first."""
        return self.best_positions[np.argsort(-self.best_logliks, kind="stable")[:count]]


def _evaluate(space: Space, weight: float, positions: Floats) -> Search[Floats]:
    values = yield [space.request(x, RANKING_TOLERANCE, False, "likelihood") for x in positions]
    return weight * np.array([value.loglik for value in values])


def _first(space: Space, weight: float, particles: int, seed: Sequence[int]) -> Search[Generation]:
    rng = np.random.default_rng(seed)
    spread = np.array([axis.spread for axis in space.axes])
    positions = space.typical() + spread * rng.normal(size=(particles, len(spread)))
    positions = np.array([space.typical(), *map(space.project, positions[1:])])
    velocities = 0.5 * spread * rng.normal(size=positions.shape)
    logliks = yield from _evaluate(space, weight, positions)
    state = dict(rng.bit_generator.state)
    return Generation(1, positions, velocities, logliks, positions, logliks, state)


def _next(space: Space, weight: float, last: Generation) -> Search[Generation]:
    rng = np.random.default_rng()
    rng.bit_generator.state = last.random_state
    everyone = np.arange(len(last.positions))
    ring = (everyone[:, None] + np.arange(-NEIGHBOURS, NEIGHBOURS + 1)) % len(everyone)
    leaders = last.best_positions[ring[everyone, last.best_logliks[ring].argmax(axis=1)]]
    own, social = ACCELERATION * rng.random((2, *last.positions.shape))
    velocities = INERTIA * last.velocities
    velocities += own * (last.best_positions - last.positions) + social * (leaders - last.positions)
    fastest = 1.5 * np.array([axis.spread for axis in space.axes])
    positions = np.array([*map(space.project, last.positions + velocities.clip(-fastest, fastest))])
    logliks = yield from _evaluate(space, weight, positions)
    return Generation(
        last.number + 1,
        positions,
        positions - last.positions,
        logliks,
        np.where((logliks > last.best_logliks)[:, None], positions, last.best_positions),
        np.maximum(logliks, last.best_logliks),
        dict(rng.bit_generator.state),
    )


def swarm(
    space: Space,
    particles: int,
    generations: int,
    seed: Sequence[int],
    last: Generation | None,
    save: Callable[[Generation], None],
    weight: float = 1.0,
) -> Search[Generation]:
    """Run to the given generation, going on from `last` if there is one.

    Log-likelihoods are multiplied by `weight`, so that those of a sample stand for all steps.
    """
    while last is None or last.number < generations:
        last = yield from (
            _first(space, weight, particles, seed) if last is None else _next(space, weight, last)
        )
        save(last)
    return last
