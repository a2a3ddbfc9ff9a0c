from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from scipy import stats

from rovedist.model.replay import replay
from rovedist.model.simulator import Simulator
from tests.worlds import TYPICAL, WITH_LASTING, parameters, world


def fit_p_value(land, cells, probabilities):
    """Chi-squared test of drawn cells against the twin, pooling the unlikely cells."""
    counts = np.zeros(probabilities.shape)
    local = cells - land.corner
    assert (local >= 0).all()
    np.add.at(counts, tuple(local.T), 1)
    assert counts[probabilities == 0].sum() == 0
    expected = probabilities * len(cells)
    common = expected >= 8
    observed = np.append(counts[common], counts[~common].sum())
    expected = np.append(expected[common], expected[~common].sum())
    return stats.chi2.sf(((observed - expected) ** 2 / (expected + 1e-9)).sum(), common.sum())


def corner_world():
    """An animal that lingers between the map's edge and a hole."""
    land = world(7, size=24, animals=1)
    path = [(9, 2), (10, 3), (11, 5), None, (11, 1), (10, 0), (10, 3), (9, 2), (11, 3)]
    for fix in filter(None, path):
        land.layers[:, *fix] = 0.2, 1
    land.fixes = [path]
    return land


def last_step(land, p):
    twin = land.twin(p)
    for fix in land.fixes[0]:
        twin.learn(fix)
    return np.exp(twin.log_probabilities(land.fixes[0][-1]))


@pytest.mark.parametrize(
    ("p", "far_peak"),
    [
        (TYPICAL, 0),
        (replace(WITH_LASTING, lasting_learning=0.3), 0),
        (replace(TYPICAL, learning="linear", baseline=1, reference_learning=9, step_shape=3), 0),
        (replace(TYPICAL, reference_learning=0, working_learning=0), 0),
        (replace(TYPICAL, habitat={"height": 1.0}), 6),  # refusals and enumeration share the work
        (replace(TYPICAL, habitat={"height": 1.0}), 500),  # only enumeration
    ],
)
def test_draws_follow_the_twins_probabilities(p, far_peak):
    land = corner_world()
    land.layers[:, -1, -1] = far_peak, 0
    (track,) = land.tracks()
    simulator = Simulator(land.block_cache(), land.spec, p, len(land.fixes[0]))
    cells = simulator.options(track, 60_000, np.random.default_rng(1))[-1]
    assert fit_p_value(land, cells, last_step(land, p)) > 1e-3
    assert fit_p_value(land, cells, last_step(land, replace(p, step_rate=0.011))) < 1e-3


def test_a_track_goes_on_from_stored_memory_as_from_its_history():
    land = corner_world()
    (track,) = land.tracks()
    inputs = land.likelihood().at(TYPICAL).inputs(0)
    blocks = land.likelihood().track_blocks(0, land.spec.learning_reach)
    (memory,) = replay(land.likelihood(), inputs, 0, blocks, [len(track.rows) - 1])
    simulator, rng = (
        Simulator(land.block_cache(), land.spec, TYPICAL, len(land.fixes[0])),
        np.random.default_rng(2),
    )
    tracks = [
        simulator.track(track.rows[-1:], track.cols[-1:], 2, rng, memory) for _ in range(3000)
    ]
    assert fit_p_value(land, np.array(tracks)[:, :, 1], last_step(land, TYPICAL)) > 1e-3


def test_a_long_track_is_as_likely_as_the_twin_expects():
    land = world(8, size=150, length=1500, animals=1, max_step=400.0)
    p = replace(TYPICAL, baseline=0.2)
    start = np.add(land.fixes[0][3], land.corner)
    simulator = Simulator(land.block_cache(), land.spec, p, len(land.fixes[0]))
    rows, cols = simulator.track(start[:1], start[1:], 1500, np.random.default_rng(3))
    assert len(set(zip(rows // 128, cols // 128, strict=True))) > 1
    fixes = list(zip(rows - land.corner[0], cols - land.corner[1], strict=True))
    twin, ranks = land.twin(p), []
    for fix, following in zip(fixes, fixes[1:], strict=False):
        twin.learn(fix)
        chances = np.exp(twin.log_probabilities(fix))
        ranks.append(chances[chances < chances[following]].sum() + chances[following] / 2)
    assert stats.kstest(ranks, "uniform").pvalue > 1e-3


@given(parameters())
def test_tracks_repeat_with_the_seed_and_stay_on_the_data(p):
    land = corner_world()
    start = np.add(land.fixes[0][0], land.corner)
    simulator = Simulator(land.block_cache(), land.spec, p, 30)
    first, second = (
        np.array(simulator.track(start[:1], start[1:], 30, np.random.default_rng(4))) for _ in "12"
    )
    np.testing.assert_array_equal(first, second)
    local = first - np.array(land.corner)[:, None]
    assert (local >= 0).all() and np.isfinite(land.layers[0][*local]).all()
    assert np.hypot(*np.diff(first)).max() * 20 <= land.spec.max_step
