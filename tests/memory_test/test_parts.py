"""The controls, familiarity and the regression, each against a slow and obvious form."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import logsumexp

from rovedist.memory_test import controls, history, scores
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
    assert not controls.admissible(path, start, controls.candidate_steps(path, start))[0, 0]


def test_familiarity_is_the_sum_over_earlier_fixes(rng):
    path = path_of(ranging(rng, 120), 25, rng)
    starts = controls.testable_steps(path)
    steps = controls.candidate_steps(path, starts)
    found, _ = history.summarise_history(path, starts, steps)
    smooth = running_median(path.places)
    radius = max(history.STAY_STEPS, history.STAY_METRES / path.scale)
    radius = min(radius, history.STAY_OF_RANGE * smooth.std())
    for start, some, values in zip(starts, steps, found, strict=True):
        total = np.full(len(some), history.FAMILIARITY_FLOOR)
        width = np.hypot(history.KERNEL_WIDTH, abs(some[0]) / 20)
        for lag in range(4, start + 1):
            since = smooth[start - lag + 1 : start]
            away = (abs(since - smooth[start]) > radius) & (
                abs(since - path.places[start]) > radius
            )
            if (away.sum() - history.IGNORED_OUTLIERS) / len(since) > history.MIN_SHARE_AWAY:
                distance = abs(path.places[start] + some - path.places[start - lag])
                total += (1 + (distance / width) ** 2) ** -2 / (1 + lag / history.HALF_WEIGHT_LAG)
        assert values == pytest.approx(np.log(total), abs=1e-3)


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
    found = scores._familiarity_slopes(data.transpose(0, 2, 1) @ data, ridge)
    assert found == pytest.approx(joint[:2] + joint[2:].reshape(animals, 2))
