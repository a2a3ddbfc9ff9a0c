from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.inference.sample_steps import SAMPLE_STEPS, sampled
from rovedist.model.grid import MISSING, Track
from tests.surfaces import plane

SPACE = plane((0, 1))


@settings(max_examples=60)
@given(st.lists(st.integers(30, 9000), min_size=1, max_size=60), st.booleans(), st.integers(0, 9))
def test_a_sample_is_small_and_its_weight_makes_up_for_the_rest(lengths, later, seed):
    rng, tracks = np.random.default_rng(seed), []
    for length in lengths:
        cells = np.where(rng.random(length) < 0.1, MISSING, 0)
        tracks.append(Track("", cells, cells, burn_in=length // 10))
    spans = [(length // 3 * later, length) for length in lengths]
    given = replace(SPACE, spans=tuple(spans)) if later else SPACE
    space, weight = sampled(given, tracks)

    def steps(animals, spans):
        return [tracks[it].scored[a:b].sum() for it, (a, b) in zip(animals, spans, strict=True)]

    whole = sum(steps(range(len(tracks)), spans))
    if space is given:
        assert weight == 1 and whole <= 1.5 * SAMPLE_STEPS
    else:
        own = steps(space.animals, space.spans)
        assert len(set(space.animals)) == len(own) and min(own) > 0 and sum(own) < 3 * SAMPLE_STEPS
        assert np.isclose(weight * sum(own), whole)
