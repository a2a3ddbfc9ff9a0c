"""Starts with a memory far wider than a step, which a swarm about the usual values does not reach.

Such a memory has optima of its own. It can repel an animal from where it has just been, for one,
and so imitate an animal that keeps its heading.
"""

from collections.abc import Sequence

from rovedist.inference.maximise import Stopping, maximise
from rovedist.inference.search import Search, together
from rovedist.inference.space import Space
from rovedist.model.grid import Floats
from rovedist.model.parameters import base_of

WIDE = (
    {"reference_falloff": 0.1, "working_falloff": 0.1},
    {
        "reference_learning": 18.0,
        "reference_decay": 5.0,
        "reference_falloff": 0.1,
        "working_learning": 32.0,
        "working_decay": 0.22,
        "working_falloff": 0.055,
    },
)
"""As multiples of the usual starts: the usual memories ten times as wide, and two such that learn
at once and nearly cancel."""
BRIEF = Stopping(enough=1.0, tolerance=0.1, rounds=20)
CLEARLY_BETTER = 3.0
"""Brief searches that end closer than this, in log-likelihood, may be at the same optimum."""


def wide_optima(space: Space, usual: Floats) -> Search[Sequence[Floats]]:
    """Where brief searches from a wide memory end, if that clearly beats one from `usual`."""
    if not space.parameters(usual).reference_learning:
        return []
    starts = [
        space.point({it.name: it.start * times.get(base_of(it.name), 1) for it in space.axes})
        for times in WIDE
    ]
    first, *others = yield from together([maximise(space, x, BRIEF) for x in (usual, *starts)])
    return [it.x for it in others if it.loglik > first.loglik + CLEARLY_BETTER]
