"""The classes of a layer that too few steps end in to give them a coefficient each."""

from collections import Counter
from collections.abc import Collection

from rovedist.model.grid import Floats

FEWEST_STEPS = 10


def own_classes(present: Collection[float], ends: Floats) -> list[float] | None:
    """The classes that keep a term, if the rest are merged; None if none need to be.

    `ends` has the class at the end of each step. The merged class takes in the least used of the
    others until it has enough steps itself.
    """
    steps = Counter(ends.tolist())
    ranked = sorted(present, key=lambda code: (-steps[code], code))
    count = sum(steps[code] >= FEWEST_STEPS for code in ranked)
    if count == len(ranked):
        return None
    while count > 1 and sum(steps[code] for code in ranked[count:]) < FEWEST_STEPS:
        count -= 1
    return sorted(ranked[: max(count, 1)]) if max(count, 1) < len(ranked) - 1 else None
