"""The controls, familiarity and the regression, each against a slow and obvious form."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from rovedist.memory_test import controls, scores, visits
from rovedist.memory_test.logit import fit_logit
from rovedist.memory_test.path import path_of, running_median
from scripts.verification.memoryless import ranging, snapped


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_a_path_keeps_moves_and_counts_gaps(rng):
    track = ranging(rng, 30)
    track[5], track[10:13] = track[4], np.nan
    path = path_of(track, 25, rng)
    assert list(path.times) == [t for t in range(30) if t not in (5, 10, 11, 12)]
    assert dict(zip(path.times, path.gaps, strict=True))[13] == 4
    assert path.origin + path.scale * path.places == pytest.approx(track[path.times])


def test_one_wild_fix_does_not_move_the_running_median():
    assert list(running_median(np.array([1j, 1j, 900 + 900j, 1j, 1j]))) == [1j] * 5


@pytest.mark.parametrize("on_grid", [False, True])
def test_controls_are_as_long_as_the_step(on_grid, rng):
    track = ranging(rng, 300)
    path = path_of(snapped(track, 50) if on_grid else track, 50, rng)
    starts = controls.testable_steps(path)
    steps = controls.candidate_steps(path, starts)
    observed = np.diff(path.places)[starts]
    assert path.on_grid == on_grid
    assert steps[:, 0] == pytest.approx(observed)
    assert abs(steps.mean(axis=1)).max() < 1e-9
    rounding = path.cell / 2**0.5 if on_grid else 0
    assert abs(abs(steps) - abs(observed)[:, None]).max() < rounding + 1e-9
    if on_grid:
        assert steps / path.cell == pytest.approx(np.round(steps / path.cell))


def test_the_return_from_wild_fixes_is_ruled_out(rng):
    track = ranging(rng, 200)
    track[100:130] = track[100] + rng.normal(0, 5, 60).view(complex)
    track[115:118] += [900, 800j, -700]
    path, start = path_of(track, 25, rng), np.array([117])
    ends = path.places[start, None] + controls.candidate_steps(path, start)
    assert controls.returns_from_outlier(path, start, ends)[0, 0]


def test_visits_are_sums_over_earlier_fixes(rng):
    track = ranging(rng, 120)
    track[40:44] = np.nan
    path = path_of(track, 25, rng)
    starts = controls.testable_steps(path)
    steps = controls.candidate_steps(path, starts)
    found = visits.visits_to(path, starts, steps)
    places, smooth = path.places, running_median(path.places)
    radius = max(visits.STAY_STEPS, visits.STAY_METRES / path.scale)
    radius = min(radius, visits.STAY_OF_RANGE * smooth.std())

    def closeness(distance, width):
        return (1 + (distance / width) ** 2) ** -2

    for index, (start, some) in enumerate(zip(starts, steps, strict=True)):
        widths = np.hypot([[visits.PLACE_WIDTH], [visits.SURROUNDINGS_WIDTH]], abs(some[0]) / 20)
        counts, ages = np.zeros((2, 2, len(some)))
        familiarity, route = np.zeros((2, len(some)))
        for then in range(start - visits.FIRST_LAG + 1):
            since = smooth[then + 1 : start]
            distances = np.minimum(abs(since - smooth[start]), abs(since - places[start]))
            has_left, has_left_core = (
                (distances > it).sum() - visits.IGNORED_OUTLIERS
                > visits.MIN_SHARE_AWAY * len(since)
                for it in (radius, visits.RECENCY_STAY_SHARE * radius)
            )
            if not has_left_core:
                continue
            visit = closeness(abs(places[start] + some - places[then]), widths)
            age = path.times[start] - path.times[then]
            last = min(then + visits.ROUTE_MOVES, start - visits.FIRST_LAG)
            passed = abs(places[max(then - visits.ROUTE_MOVES, 0) : last + 1] - places[start]).min()
            counts += visit
            ages += visit * np.log(age + visits.AGE_OFFSET)
            familiarity += has_left * visit[0] / (1 + (start - then) / visits.HALF_WEIGHT_LAG)
            route += visit[0] * closeness(passed, visits.ROUTE_WIDTH)
        excess = counts[0] * ages[1] / np.maximum(counts[1], 1e-30) - ages[0]
        expected = (
            *counts,
            np.log(visits.FAMILIARITY_FLOOR + familiarity),
            excess
            / (visits.FAMILIARITY_FLOOR + counts[0])
            / (1 + (counts[0] / visits.MANY_VISITS) ** 4),
            np.log(visits.ROUTE_FLOOR + route),
        )
        assert np.array([*vars(found).values()])[:, index] == pytest.approx(
            np.array(expected), abs=1e-3
        )


def test_the_logit_reaches_the_penalised_optimum(rng):
    covariates = rng.normal(size=(300, 6, 3))
    covariates[:, 0] += [1, -0.5, 0]
    allowed = (rng.random((300, 6)) < 0.8) | (np.arange(6) == 0)
    prior, ridge = np.array([0.2, 0, -1]), np.array([1.0, 50, 200])

    def cost(coefficients):
        utility = np.where(allowed, covariates @ coefficients, -np.inf)
        penalty = ridge @ (coefficients - prior) ** 2 / 2
        return (logsumexp(utility, axis=1) - utility[:, 0]).sum() + penalty

    assert cost(fit_logit(covariates, allowed, prior, ridge)) < minimize(cost, prior).fun + 0.05


def test_the_slopes_are_those_of_one_joint_ridge_regression(rng):
    animals, rows, ridge = 3, 40, np.array([5.0, 60.0])
    data = rng.normal(size=(animals, rows, 3))
    own = np.einsum("ab,arc->arbc", np.eye(animals), data[..., :2]).reshape(animals * rows, -1)
    design = np.hstack([data[..., :2].reshape(-1, 2), own])
    penalty = np.diag([*[scores.POOLED_RIDGE] * 2, *np.tile(ridge, animals)])
    joint = np.linalg.solve(design.T @ design + penalty, design.T @ data[..., 2].ravel())
    found = scores._slopes(data.transpose(0, 2, 1) @ data, ridge)[..., 0]
    assert found == pytest.approx(joint[:2] + joint[2:].reshape(animals, 2))
