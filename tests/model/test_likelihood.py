import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.model.likelihood import Layout
from rovedist.model.parameters import Parameters
from rovedist.model.tables import slope_names, tabulate
from tests.worlds import TERMS, TYPICAL, parameters, world


def assert_matches_twin(land, p, tolerance=1e-5):
    tables = tabulate(p, land.geometry, tolerance, slopes=True)
    totals, steps = land.likelihood().evaluate(tables)
    plain = land.likelihood().evaluate(tabulate(p, land.geometry, tolerance))[1]
    for fixes, *values in zip(land.fixes, steps, plain, strict=True):
        expected = land.twin(p).logliks(fixes)
        assert np.isfinite(expected).all()
        np.testing.assert_allclose(values, [expected] * 2, rtol=1e-12, atol=tolerance)
    assert np.isfinite(totals.information).all()


@settings(max_examples=150)
@given(st.integers(0, 999), parameters(), st.sampled_from([20.0, 130.0, 400.0]), st.booleans())
def test_agrees_with_the_twin_anywhere_in_the_domain(seed, p, max_step, far_learning):
    assert_matches_twin(world(seed, max_step=max_step, learning=500.0 if far_learning else 50.0), p)


@settings(max_examples=25)
@given(st.integers(0, 999), parameters(), st.sampled_from([1e-5, 1e-4, 1e-2]))
def test_the_error_bound_holds_where_ffts_and_skipping_are_at_work(seed, p, tolerance):
    land = world(seed, size=70, length=200, animals=1, max_step=900.0, learning=600.0, stride=6)
    assert_matches_twin(land, p, tolerance)


@pytest.mark.parametrize("tolerance", [1e-5, 1e-3])
@pytest.mark.parametrize("peak", [1, 3, 6, 12, 25, 40, 800])
def test_a_superb_patch_out_of_reach_does_not_swamp_the_sums(peak, tolerance):
    land = world(1, size=120, length=300, max_step=800.0, stride=8)
    land.layers[:, :12, :12] = np.array([peak, 0])[:, None, None]
    assert_matches_twin(land, Parameters(0.003, 1.0, habitat={"height": 1.0}), tolerance)


@pytest.mark.parametrize(
    "p",
    [
        TYPICAL,
        replace(TYPICAL, learning="linear", reference_learning=9.0, step_shape=0.6),
        replace(TYPICAL, working_decay=1.0, reference_decay=0.0),
        replace(TYPICAL, habitat={"height": 60.0, "height^2": 9.0, "forest": -80.0}),
    ],
)
@pytest.mark.parametrize("length", [30, 200])
def test_derivatives_match_differences_of_the_twin(p, length):
    land = world(2, length=length, animals=1, max_step=600.0)
    totals, _ = land.likelihood().evaluate(tabulate(p, land.geometry, slopes=True))

    def moved(name, by):
        values = p.values()
        additive = name.endswith("decay") or name.startswith("habitat")
        values[name] = values[name] + by if additive else values[name] * math.exp(by)
        return land.twin(Parameters.from_values(values, p.learning)).logliks(land.fixes[0])

    scores = np.array([(moved(n, 1e-7) - moved(n, -1e-7)) / 2e-7 for n in slope_names(TERMS)])
    size = np.sqrt((scores**2).sum(axis=1)) + 0.01
    np.testing.assert_allclose(totals.gradients[0] / size, scores.sum(axis=1) / size, atol=1e-3)
    scale = np.outer(size, size)
    np.testing.assert_allclose(totals.information[0] / scale, scores @ scores.T / scale, atol=1e-3)


def test_a_step_of_exactly_max_step_counts_despite_rounding():
    land = world(1, size=50, animals=1)
    land.layers[:], land.fixes = 0, [[(5, 2), (5, 45)]]
    land.geometry = land.geometry._replace(cell=12.3, max_step=43 * 12.3)
    assert int(land.geometry.max_step / 12.3) == 42
    assert_matches_twin(land, TYPICAL)


def test_burn_in_builds_memory_without_being_scored():
    land = world(3, animals=1)
    likelihood = land.likelihood()
    whole = likelihood.evaluate(tabulate(TYPICAL, land.geometry))[1][0]
    (track,) = land.tracks()
    layout = Layout([replace(track, burn_in=12)], land.geometry)
    later = type(likelihood)(layout, land.atlas()).evaluate(tabulate(TYPICAL, land.geometry))[1][0]
    np.testing.assert_allclose(later, whole[track.scored[:12].sum() :], atol=1e-6)


def test_memory_chunks_are_the_twins_maps():
    land = world(4, animals=1)
    tables = tabulate(TYPICAL, land.geometry)
    follower, mind = land.likelihood().follower(tables, 0)
    twin = land.twin(TYPICAL)
    for time, fix in enumerate(land.fixes[0]):
        twin.learn(fix)
        follower.advance(time + 1)
        chunks = mind.chunks((tables.reference, tables.working), time)
        for row, col in np.argwhere(~np.isnan(land.layers[0]))[time::29]:
            (i, r), (j, c) = divmod(row + land.corner[0], 128), divmod(col + land.corner[1], 128)
            found = chunks[i, j][:, r, c] if (i, j) in chunks else [0, 0]
            np.testing.assert_allclose(found, [m[row, col] for m in twin.maps.values()], atol=1e-8)


def test_distant_herds_get_regions_of_their_own():
    land = world(5)
    near, far = land.tracks()
    far = replace(far, rows=np.where(far.observed, far.rows + 8000, far.rows))
    regions = Layout([near, far], land.geometry).regions
    assert sorted(np.ptp(region.rows) < 50 for region in regions) == [True, True]


def test_a_map_of_several_regions_agrees_with_the_twin():
    land = world(6, size=330, length=25, animals=4, max_step=200.0)
    assert len(land.likelihood().layout.regions) > 1
    assert_matches_twin(land, TYPICAL)
