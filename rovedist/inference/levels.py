"""Parameters of one level of a factor, which bear on that level's animals alone.

With many levels, each one's curvature and profiles are found from its own animals, so that a fit's
cost grows with the number of animals and not with its square.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from scipy.sparse.csgraph import connected_components

from rovedist.inference.maximise import Optimum, Stopping
from rovedist.inference.search import Search, Value
from rovedist.inference.space import VAGUE_SD, Space
from rovedist.model.grid import Floats, Ints
from rovedist.model.parameters import base_of, levels_of

MIN_LEVELS = 20
"""A level is treated on its own if it has at most one in so many of the animals. A larger one can
move the shared parameters further than a quadratic holds for the other animals."""


@dataclass(frozen=True, eq=False)
class Level:
    """The `axes` that only some `animals` depend on, by their places in a space.

    `own` is those animals' value at the optimum, and `others` that of all the rest.
    """

    axes: Ints
    animals: tuple[int, ...]
    own: Value
    others: Value


def small_levels(space: Space, x: Floats, stopping: Stopping) -> Search[list[Level]]:
    """The levels with few of the animals. Levels that share an animal count as one."""
    if max(Counter(map(base_of, space.names)).values(), default=0) < MIN_LEVELS:
        return []
    value = yield from space.derivatives(x, stopping.tolerance, "intervals", by_animal=True)
    bears = np.einsum("aii->ia", value.informations) > 0
    few = MIN_LEVELS * bears.sum(axis=1) <= bears.shape[1]
    axes = np.flatnonzero(few & bears.any(axis=1) & [bool(levels_of(it)) for it in space.names])
    count, labels = connected_components(bears[axes] @ bears[axes].T)
    levels, total = [], value.summed()
    for own_axes in (axes[labels == label] for label in range(count)):
        animals = np.flatnonzero(bears[own_axes].any(axis=0))
        own = Value(*(rows[animals] for rows in value)).summed()
        others = Value(*(whole - part for whole, part in zip(total, own, strict=True)))
        if MIN_LEVELS * len(animals) <= bears.shape[1]:
            levels.append(Level(own_axes, tuple(animals.tolist()), own, others))
    return levels


def _profiled(curvature: Floats, kept: Ints, following: Ints) -> Floats:
    """The curvature along the `kept` axes, when the `following` ones move to their best values."""
    across = curvature[np.ix_(following, kept)]
    within = curvature[np.ix_(following, following)] + np.eye(len(following)) / VAGUE_SD**2
    return curvature[np.ix_(kept, kept)] - across.T @ np.linalg.solve(within, across)


@dataclass(frozen=True, eq=False)
class LevelSpace(Space):
    """The `kept` axes of a whole space: those of one level, and those that all levels share.

    Only the level's animals are evaluated, by `part`. It can move the shared parameters but little
    from `origin`, so a quadratic stands in for the `others`.
    """

    part: Space = field(kw_only=True)
    kept: Ints = field(kw_only=True)
    origin: Floats = field(kw_only=True)
    others: Value = field(kw_only=True)

    @classmethod
    def of(
        cls, space: Space, optimum: Optimum, level: Level, levels: Sequence[Level]
    ) -> tuple["LevelSpace", Optimum]:
        """The space of one among these levels, and the optimum in its coordinates."""
        x, axes = optimum.x, list(space.axes)
        is_kept = np.ones(len(x), bool)
        for other in levels:
            is_kept[other.axes] = other is level
        for smaller, larger in space.pairs:  # the other levels' values become bounds
            low, high = axes[smaller], axes[larger]
            if not is_kept[larger] and (end := high.value(x[larger])) < low.high:
                axes[smaller] = replace(low, high=end, arbitrary=(low.arbitrary[0], False))
            if not is_kept[smaller] and (end := low.value(x[smaller])) > high.low:
                axes[larger] = replace(high, low=end, arbitrary=(False, high.arbitrary[1]))
        kept, following = np.flatnonzero(is_kept), np.flatnonzero(~is_kept & ~space.on_bound(x))
        logliks, gradients, informations = level.others
        found = cls(
            tuple(axes[i] for i in kept),
            space.fixed,
            space.learning,
            part=space.of_animals(level.animals),
            kept=kept,
            origin=x,
            others=Value(
                logliks, gradients[:, kept], _profiled(informations[0], kept, following)[None]
            ),
        )
        curvature = _profiled(optimum.curvature, kept, following)
        return found, replace(
            optimum, x=x[kept], gradient=optimum.gradient[kept], curvature=curvature
        )

    def whole(self, x: Floats) -> Floats:
        """The point of the whole space that has these coordinates."""
        point = self.origin.copy()
        point[self.kept] = x
        return point

    def derivatives(
        self, x: Floats, tolerance: float, label: str, by_animal: bool = False
    ) -> Search[Value]:
        own = (yield from self.part.derivatives(self.whole(x), tolerance, label)).summed()
        others, step = self.others, x - self.origin[self.kept]
        gradient = others.gradient - others.information @ step
        return Value(
            own.logliks + others.loglik + (others.gradient + gradient) @ step / 2,
            own.gradients[:, self.kept] + gradient,
            own.informations[:, self.kept][:, :, self.kept] + others.information,
        )
