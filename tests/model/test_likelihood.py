import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rovedist.inference.reduced import CENTRE_PULL
from rovedist.model import shared_sums
from rovedist.model.kernels import movement
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import Parameters, row_of
from rovedist.model.regions import Partition
from rovedist.model.replay import replay
from tests.reference import Twin
from tests.worlds import TERMS, TYPICAL, WITH_LASTING, parameters, world


@pytest.fixture(autouse=True, scope="module")
def convolve_small_worlds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_sums, "CELLS_PER_STEP", 1e9)
        yield


def assert_matches_twin(land, p, tolerance=1e-5):
    """With and without derivatives, and with and without convolutions."""
    ways = [land.likelihood().at(p, tolerance, *map(bool, it)) for it in np.ndindex(2, 2)]
    expected = [land.twin(p).logliks(fixes) for fixes in land.fixes]
    for evaluation in ways:
        for animal, steps in enumerate(expected):
            found = evaluation.animal(animal)
            assert np.isfinite(steps).all() and np.isfinite(found.information).all()
            np.testing.assert_allclose(found.steps, steps, rtol=1e-12, atol=tolerance)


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
        WITH_LASTING,
        replace(TYPICAL, learning="linear", reference_learning=9.0, step_shape=0.6),
        replace(TYPICAL, working_decay=1.0, reference_decay=0.0),
        replace(
            TYPICAL,
            baseline=1e-7,
            working_learning=0.2999,
            working_decay=0.05,
            working_falloff=0.03,
        ),
        replace(TYPICAL, habitat={"height": 60.0, "height^2": 9.0, "forest": -80.0}),
    ],
)
@pytest.mark.parametrize(("length", "shared"), [(30, False), (200, True)])
def test_derivatives_match_differences_of_the_twin(p, length, shared):
    land = world(2, length=length, animals=1, max_step=600.0)
    found, names = land.likelihood().at(p, 1e-5, True, shared).animal(0), list(p.values())
    columns = [land.spec.names.index(name) for name in names]

    def moved(name, by):
        values = p.values()
        additive = row_of(name).scale != "log"
        values[name] = values[name] + by if additive else values[name] * math.exp(by)
        return land.twin(Parameters.from_values(values, p.learning)).logliks(land.fixes[0])

    scores = np.array([(moved(n, 1e-7) - moved(n, -1e-7)) / 2e-7 for n in names])
    size = np.sqrt((scores**2).sum(axis=1)) + 0.01
    np.testing.assert_allclose(found.gradient[columns] / size, scores.sum(axis=1) / size, atol=1e-3)
    scale = np.outer(size, size)
    np.testing.assert_allclose(
        found.information[columns][:, columns] / scale, scores @ scores.T / scale, atol=1e-3
    )


def test_the_derivatives_of_a_faint_and_wide_memory_are_whole():
    land = world(2, size=70, length=200, animals=1, max_step=900.0, learning=600.0)
    p = replace(TYPICAL, step_rate=0.003, baseline=1e4, reference_falloff=0.004)
    found, twin = land.likelihood().at(p, gradient=True).animal(0), land.twin(p)
    moved = land.twin(replace(p, reference_falloff=0.004 * math.exp(1e-3)))
    scores = (moved.logliks(land.fixes[0]) - twin.logliks(land.fixes[0])) / 1e-3
    error = found.gradient[land.spec.names.index("reference_falloff")] - scores.sum()
    assert abs(error) < 0.01 * np.linalg.norm(scores)


@pytest.mark.parametrize("learning", [1e-3, 1e-6])
@pytest.mark.parametrize("tolerance", [1e-5, 1e-2])
def test_the_derivative_of_a_faint_lasting_memory_is_whole(learning, tolerance):
    land = world(2, size=70, length=200, animals=1, max_step=900.0, learning=600.0)
    p = replace(WITH_LASTING, step_rate=0.003, lasting_learning=learning)
    found = land.likelihood().at(p, tolerance, gradient=True).animal(0)
    moved = land.twin(replace(p, lasting_learning=learning * math.exp(1e-3)))
    scores = (moved.logliks(land.fixes[0]) - land.twin(p).logliks(land.fixes[0])) / 1e-3
    error = found.gradient[land.spec.names.index("lasting_learning")] - scores.sum()
    assert abs(error) < 0.05 * np.linalg.norm(scores)


def test_a_step_of_exactly_max_step_counts_despite_rounding():
    land = world(1, size=50, animals=1)
    land.layers[:], land.fixes = 0, [[(5, 2), (5, 45)]]
    land.spec = replace(land.spec, cell=12.3, max_step=43 * 12.3)
    assert int(land.spec.max_step / 12.3) == 42
    assert_matches_twin(land, TYPICAL)


def test_burn_in_builds_memory_without_being_scored():
    land = world(3, animals=1)
    (track,), evaluation = land.tracks(), land.likelihood().at(TYPICAL)
    whole, first, stop = (
        evaluation.animal(0).steps,
        track.scored[:12].sum(),
        track.scored[:20].sum(),
    )
    later = Likelihood(land.spec, [replace(track, burn_in=12)], land.block_cache()).at(TYPICAL)
    np.testing.assert_allclose(later.animal(0).steps, whole[first:], atol=1e-6)
    np.testing.assert_allclose(evaluation.animal(0, (12, 20)).steps, whole[first:stop], atol=1e-6)


def test_an_animals_value_does_not_depend_on_its_company():
    land = world(6, size=200, length=150, animals=3, max_step=900.0)
    together = land.likelihood().at(TYPICAL, gradient=True)
    last = [together.animal(animal) for animal in range(3)][-1]
    alone = land.likelihood().at(TYPICAL, gradient=True).animal(2)
    assert all(np.array_equal(*both) for both in zip(last, alone, strict=True))


def test_memory_chunks_are_the_twins_maps():
    land = world(4, animals=1)
    likelihood = land.likelihood()
    inputs = likelihood.at(WITH_LASTING).inputs(0)
    blocks, twin = likelihood.track_blocks(0, land.spec.learning_reach), land.twin(WITH_LASTING)
    maps = replay(likelihood, inputs, 0, blocks, range(len(land.fixes[0])))
    for time, (fix, chunks) in enumerate(zip(land.fixes[0], maps, strict=True)):
        twin.learn(fix)
        for row, col in np.argwhere(~np.isnan(land.layers[0]))[time::29]:
            (i, r), (j, c) = divmod(row + land.corner[0], 128), divmod(col + land.corner[1], 128)
            found = chunks[i, j][:, r, c] if (i, j) in chunks else [0, 0, 0]
            np.testing.assert_allclose(found, [m[row, col] for m in twin.maps.values()], atol=1e-8)


def test_distant_herds_get_regions_of_their_own():
    land = world(5)
    near, far = land.tracks()
    far = replace(far, rows=np.where(far.observed, far.rows + 8000, far.rows))
    regions = Partition([near, far], land.spec.step_reach).regions
    assert sorted(np.ptp(region.rows) < 50 for region in regions) == [True, True]


def test_a_map_of_several_regions_agrees_with_the_twin():
    land = world(6, size=330, length=25, animals=4, max_step=200.0)
    assert len(land.likelihood().partition.regions) > 1
    assert_matches_twin(land, TYPICAL)


@pytest.mark.parametrize("length", [30, 200])
def test_a_pull_to_the_centre_and_its_gradient_agree_with_the_twin(length):
    land = world(8, length=length, max_step=600.0)
    p = replace(TYPICAL, centre_distance=-3.0, centre_distance_squared=-5.0)
    evaluation = land.likelihood().at(p, gradient=True)
    for animal, fixes in enumerate(land.fixes):
        centre = np.mean([fix for fix in fixes if fix], axis=0)
        km = np.hypot(*(np.indices(land.layers.shape[1:]) - centre[:, None, None])) * 0.02

        def twin(linear, square, fixes=fixes, km=km):
            found = land.twin(p)
            found.score += linear * km + square * km**2
            return found.logliks(fixes)

        found, expected = evaluation.animal(animal), twin(-3, -5)
        np.testing.assert_allclose(found.steps, expected, atol=1e-5)
        for name, moved in zip(CENTRE_PULL, [(-3 + 1e-6, -5), (-3, -5 + 1e-6)], strict=True):
            change = (twin(*moved) - expected).sum() / 1e-6
            assert found.gradient[land.spec.names.index(name)] == pytest.approx(change, abs=1e-3)


@pytest.mark.parametrize("length", [30, 200])
def test_an_open_edge_is_average_habitat(length):
    land = world(9, length=length)
    land.corner, means = (44, 40), {"height": 0.2, "height^2": 1.1, "forest": 0.3}
    terms = tuple(replace(term, mean=means[term.name]) for term in TERMS)
    land.spec = replace(land.spec, edge="open", terms=terms)
    score = np.pad(land.twin(TYPICAL).score, 20, constant_values=-np.inf)
    score[score == -np.inf] = sum(TYPICAL.habitat[name] * mean for name, mean in means.items())
    evaluation = land.likelihood().at(TYPICAL)
    for animal, fixes in enumerate(land.fixes):
        twin = Twin(score, TYPICAL, 20.0, 300.0, 150.0)
        expected = twin.logliks([fix and (fix[0] + 20, fix[1] + 20) for fix in fixes])
        np.testing.assert_allclose(evaluation.animal(animal).steps, expected, atol=1e-5)


@settings(max_examples=40)
@given(st.floats(-9, 7), st.floats(0.01, 20))
def test_the_distance_of_a_stay_is_that_of_all_its_points(log_rate, shape):
    odd = (2 * np.arange(500) + 1) ** 2
    squares, counts = np.unique(
        np.add.outer(*[np.append(np.tile(odd, 2), 1001**2)] * 2), return_counts=True
    )
    radii = np.sqrt(squares) / 2000
    logs = (shape - 1) * np.log(radii) - (math.exp(log_rate) * radii) ** shape
    density = counts * np.exp(logs - logs.max())
    found, _ = movement.log_stay_distance(log_rate, shape, False)
    assert math.exp(found) == pytest.approx(density.sum() / (density / radii).sum(), rel=1e-8)
