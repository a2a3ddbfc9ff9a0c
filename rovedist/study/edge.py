"""Whether the end of the layers is near enough to the animals to move the estimates.

Memory holds an animal in, so its movement kernel reaches further than its steps do, and land
without data that cuts the kernel off passes for memory. The animals' own steps are therefore
doubled in length and taken again from each fix in random directions, to count how many would end on
such land.
"""

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.habitat import bands_at
from rovedist.study.likelihood import block_cache_of
from rovedist.study.study import Study

STRETCH = 2.0
TRIALS = 60_000
MATTERS = 0.25
"""The steps that would end there, over the root of all steps. That ratio follows the shift in the
estimates, in standard errors."""
_RING = np.exp(2j * np.pi * np.arange(8) / 8)


def exposure(study: Study) -> float:
    """The steps that would end in a wide stretch without data, over the root of all steps."""
    if not study.sources["layers"]:
        return 0.0
    rng, cache, spec = np.random.default_rng(0), block_cache_of(study), study.model
    places = [track.rows + 1j * track.cols for track in study.tracks]
    starts = np.concatenate([at[t.scored] for at, t in zip(places, study.tracks, strict=True)])
    steps = np.concatenate(
        [np.diff(at)[t.scored[:-1]] for at, t in zip(places, study.tracks, strict=True)]
    )
    width = max(float(np.abs(steps).mean()), 4.0)
    lengths = np.minimum(STRETCH * np.abs(rng.choice(steps, TRIALS)), spec.step_reach)
    ends = rng.choice(starts, TRIALS) + lengths * np.exp(2j * np.pi * rng.random(TRIALS))

    def lacks_data(points: NDArray[np.complex128]) -> NDArray[np.bool_]:
        rows, cols = (
            np.round(part).astype(np.int64).ravel() for part in (points.real, points.imag)
        )
        return np.isnan(bands_at(cache, rows, cols)[0]).reshape(points.shape)

    # A pond or a river is no edge: the land around it has data.
    wide = lacks_data(ends[lacks_data(ends), None] + width * _RING).sum(axis=1) >= len(_RING) // 2
    return float(wide.sum() / TRIALS * np.sqrt(len(steps)))


def edge_matters(study: Study) -> bool:
    return exposure(study) > MATTERS


def check_edge(study: Study) -> None:
    """Refuse a study whose edge matters, until the user says whether it is a fence."""
    if study.model.edge is None and edge_matters(study):
        raise InputError(
            "The animals come so close to the edge of the layers, or to a wide stretch without "
            "data, that it can move the estimates. Give layers that reach "
            f"{study.model.max_step:,.0f} m beyond the fixes, or say under [model] what that "
            "land is:\n"
            '  edge = "barrier"  # animals cannot enter it: a fence, or the sea\n'
            '  edge = "open"     # the layers merely end there; it is taken as average habitat'
        )
