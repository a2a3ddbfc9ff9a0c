"""Animals whose own means are known exactly, so that the right interval is Student's."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rovedist.inference.between_animals import cluster_robust_intervals
from rovedist.inference.draws import SPARE, Draws
from rovedist.inference.estimate import estimate
from rovedist.inference.population import Population
from rovedist.inference.search import Value
from rovedist.inference.shift import shifted
from tests.surfaces import plane, solve

STEPS = 400


def surface(means, precision):
    def evaluate(request):
        residuals = means - np.array(list(request.parameters.habitat.values()))
        gradients = residuals @ precision
        value = Value(
            -(gradients * residuals).sum(axis=1) / 2, gradients, np.array([precision] * len(means))
        )
        return value if request.by_animal else value.summed()

    return evaluate


def fitted(means, precision=None, bounds=(-50.0, 50.0)):
    size = means.shape[1]
    space = plane(*[bounds] * size, arbitrary=True)
    evaluate = surface(means, STEPS * np.eye(size) if precision is None else precision)
    fit = solve(estimate(space, [np.zeros(size)], True, lambda *_: None), evaluate)
    return solve(
        cluster_robust_intervals(space, fit, np.full(len(means), STEPS)), evaluate
    ), evaluate


def plausible_draws(fit, evaluate, count):
    draws = Draws.within_intervals(Population.alike(fit, fit.between.animals), SPARE * count, 1)
    return solve(draws.plausible(fit, count), evaluate).means


@given(st.integers(3, 20), st.integers(0, 999))
def test_the_interval_is_students_and_never_narrower_than_by_steps(animals, seed):
    normal = np.random.default_rng(seed).normal(size=(animals, 2))
    means = normal / normal.std(axis=0, ddof=1) * [1, 1e-4]  # by steps, an animal's error is 0.05
    differing, alike = (fitted(means)[0].estimates[f"habitat.{i}"] for i in range(2))
    by_steps = 1.96 / np.sqrt(STEPS * animals)
    student = stats.t.ppf(0.975, animals - 1) * stats.sem(means[:, 0])
    assert differing.upper - differing.estimate == pytest.approx(student, rel=0.005)
    assert differing.estimate - differing.lower == pytest.approx(student, rel=0.005)
    assert differing.step_upper - differing.estimate == pytest.approx(by_steps, rel=0.01)
    assert alike == alike.by_steps


def test_a_limit_beyond_the_search_is_no_limit():
    found = fitted(np.array([[-1.0], [0.0], [1.5]]), bounds=(-2.0, 2.0))[0].estimates["habitat.0"]
    assert (found.lower, found.upper, found.status) == (None, None, "undetermined")
    assert found.step_lower < found.estimate < found.step_upper


@pytest.mark.parametrize("animals", [3, 5, 17])
def test_draws_span_the_intervals_however_wide_and_keep_their_correlation(animals):
    rng = np.random.default_rng(animals)
    means = rng.normal(size=(animals, 1)) * [2, 2, 0] + rng.normal(size=(animals, 3)) * 0.05
    fit, evaluate = fitted(means)
    drawn = plausible_draws(fit, evaluate, 2000)
    for i, ends in enumerate(np.quantile(drawn, [0.025, 0.975], axis=0).T):
        found = fit.estimates[f"habitat.{i}"]
        assert ends == pytest.approx(
            [found.lower, found.upper], abs=0.08 * (found.upper - found.lower)
        )
    assert np.corrcoef(drawn.T)[0, 1] > 0.95


def test_draws_that_the_likelihood_rules_out_are_drawn_again():
    fit, evaluate = fitted(np.random.default_rng(1).normal(size=(6, 1)))
    cliff = fit.estimates["habitat.0"].upper - 0.2 * (
        fit.estimates["habitat.0"].upper - fit.values["habitat.0"]
    )

    def with_cliff(request):
        value = evaluate(request)
        return value._replace(
            logliks=value.logliks - 1e9 * (request.parameters.habitat["0"] > cliff)
        )

    drawn = plausible_draws(fit, with_cliff, 300)[:, 0]
    assert len(set(drawn)) == 300 and max(drawn) <= cliff


def test_a_shift_moves_the_limits_with_the_estimate_and_keeps_the_maximum():
    fit, _ = fitted(np.random.default_rng(1).normal(size=(6, 1)))
    moved, found = shifted(fit, np.array([0.5])), fit.estimates["habitat.0"]
    names = ("estimate", "lower", "upper", "step_lower", "step_upper")
    expected = replace(found, **{name: pytest.approx(getattr(found, name) + 0.5) for name in names})
    assert moved.estimates["habitat.0"] == expected and moved.at_maximum == fit.parameters
