"""Random habitat coefficients, on surfaces whose answers are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import minimize
from scipy.special import logsumexp

from rovedist.inference.between_animals import cluster_robust_intervals
from rovedist.inference.estimate import estimate
from rovedist.inference.habitat_posterior import sample_in_two_parts
from rovedist.inference.population import fit_population
from rovedist.inference.priors import priors_of
from rovedist.inference.spreads import Restricted
from rovedist.inference.targets import Target
from rovedist.results.population import population_verdict
from tests.inference.test_population import animals, assert_is_drawn_from, quiet
from tests.surfaces import plane, solve


def fitted(space, evaluate, count, names=None):
    """The pooled fit and the population, in which all the parameters vary unless some are named."""
    steps = np.ones(count)
    pooled = solve(estimate(space, [space.typical()], True, quiet), evaluate)
    pooled = solve(cluster_robust_intervals(space, pooled, steps), evaluate)
    return pooled, solve(fit_population(pooled, names or space.names, steps, quiet), evaluate)


def normal(values, precisions):
    """Each animal measures its own row of values, with its own precision."""

    def own(animal, x):
        gradient = precisions[animal] @ (values[animal] - x)
        return -gradient @ (values[animal] - x) / 2, gradient, precisions[animal]

    return animals(own, len(values))


def correlated(count, terms, seed):
    """Own values, and precisions under which the terms trade off strongly."""
    rng = np.random.default_rng(seed)
    roots = rng.normal(size=(count, terms, terms + 2)) + 2 * rng.normal(size=(count, 1, terms + 2))
    return rng.normal(size=(count, terms)) * np.linspace(2, 0, terms), roots @ roots.mT


@settings(max_examples=8)
@given(st.integers(0, 999))
def test_a_shrunken_value_lies_between_the_unshrunken_one_and_the_mean(seed):
    _, found = fitted(plane(*[(-30, 30)] * 3), normal(*correlated(6, 3, seed)), 6)
    for shrunken, unshrunken in zip(found.animals(), found.unshrunken(), strict=True):
        for name, own in unshrunken.items():
            low, high = sorted([own.estimate, found.fit.values[name]])
            assert low - 1e-9 <= shrunken[name].estimate <= high + 1e-9


def test_an_animals_own_fit_can_lie_on_the_other_side_of_the_mean():
    values, precisions = correlated(12, 3, 1)
    _, found = fitted(plane(*[(-30, 30)] * 3), normal(values, precisions), 12)
    shrunken = np.array([[it.estimate for it in own.values()] for own in found.animals()])
    assert ((shrunken - found.x) * (values - found.x) < -1e-3).any()


def test_with_one_term_the_unshrunken_value_is_the_animals_own():
    values = np.linspace(-1, 2, 6)[:, None]
    _, found = fitted(plane((-9, 9)), normal(values, np.full((6, 1, 1), 25.0)), 6)
    own = np.array([(it.lower, it.upper) for each in found.unshrunken() for it in each.values()])
    np.testing.assert_allclose(own, values + [-0.392, 0.392], atol=0.005)


def test_the_spreads_of_many_terms_are_those_of_a_general_optimiser():
    values, precisions = correlated(8, 12, 1)
    _, found = fitted(plane(*[(-30, 30)] * 12), normal(values, precisions), 8)
    restricted, spreads = (
        Restricted(found.quadratics, found.x, found.effects),
        found.effects.spreads,
    )

    def loss(variances):
        score = restricted.at(np.sqrt(variances))
        return -score.loglik, -score.gradient

    best = minimize(loss, np.ones(12), jac=True, bounds=[(0, 16)] * 12)
    assert found.fit.converged and restricted.at(spreads).loglik > -best.fun - 0.01
    ends = [(i, end) for i, it in enumerate(found.spreads.values()) for end in (it.lower, it.upper)]
    assert len(limits := [(i, end) for i, end in ends if end]) > 12
    for index, limit in limits:
        bounds = [(limit**2,) * 2 if i == index else (0, 16) for i in range(12)]
        held = minimize(loss, best.x, jac=True, bounds=bounds)
        assert held.fun - best.fun == pytest.approx(1.92, abs=0.03)


def test_a_term_that_few_animals_meet_rests_on_those():
    values = np.array([np.linspace(-1, 1, 8), [-1, 2, 0, 0, 0, 0, 0, 0]]).T
    precisions = np.array([np.diag([25.0, 25.0 * (animal < 2)]) for animal in range(8)])
    _, found = fitted(plane(*[(-30, 30)] * 2), normal(values, precisions), 8)
    mean = found.estimates["habitat.1"]
    assert found.fit.converged and mean.lower < -1 and mean.upper > 2
    assert ["habitat.1" in it for it in found.unshrunken()] == [True] * 2 + [False] * 6
    assert found.animals()[5]["habitat.1"].estimate == pytest.approx(mean.estimate)
    assert "say of habitat.1 comes from one or two animals" in population_verdict(found)[-1]


def test_a_class_that_some_animals_shun_has_a_curvature_without_information():
    counts, expected, steps = np.array([0, 0, 0, 3, 12, 30, 60]), 10.0, 1000

    def own(animal, x):
        rate, used = expected * np.exp(x), counts[animal]
        information = used * (1 - rate / steps) ** 2 + (steps - used) * (rate / steps) ** 2
        return (used * x - rate)[0], used - rate, information[None]

    _, found = fitted(plane((-30, 30)), animals(own, len(counts)), len(counts))
    rates = expected * np.exp(found.quadratics.points[:, 0])
    np.testing.assert_allclose(found.quadratics.curvatures[:, 0, 0], rates, rtol=0.5)  # not 1e-4
    assert found.fit.converged and found.spreads["habitat.0"].lower > 1


def test_a_parameter_that_leaves_the_pooled_fit_far_behind_is_profiled_again():
    values = np.linspace(-2, 2, 6)

    def own(animal, x):
        """The second parameter is the log of the precision, which the pooled fit finds low."""
        squares, precision = 100 * (values[animal] - x[0]) ** 2 + 100, np.exp(x[1])
        gradient = [100 * precision * (values[animal] - x[0]), 50 - precision * squares / 2]
        return (
            50 * x[1] - precision * squares / 2,
            np.array(gradient),
            np.diag([100 * precision, 50]),
        )

    pooled, found = fitted(plane((-9, 9), (-9, 9)), animals(own, 6), 6, ["habitat.0"])
    mean, log_precision = (found.estimates[f"habitat.{i}"] for i in range(2))
    assert found.fit.converged and pooled.values["habitat.1"] < -1
    assert log_precision.lower < 0 < log_precision.upper < 0.15
    assert found.fit.matrix[0, 0] == pytest.approx(1 / 600, rel=0.1)
    assert mean.upper == pytest.approx(stats.t.ppf(0.975, 5) * stats.sem(values), rel=0.05)


@pytest.mark.parametrize("highest", [9.0, 0.2])
def test_the_posterior_of_a_mean_and_its_spread_is_the_exact_one(highest):
    values, variances = np.array([-0.6, -0.1, 0.2, 0.5, 1.4]), np.linspace(0.05, 0.4, 5)
    evaluate = normal(values[:, None], 1 / variances[:, None, None])
    pooled, population = fitted(plane((-9, 9)), evaluate, 5)
    if highest < 9:  # a bound on the mean alone, from which the chain starts
        fit = replace(population.fit, axes=plane((-9, highest)).axes)
        population = replace(population, fit=fit)
    priors = priors_of(Target(population).space.axes, {"habitat.0": (-3.0, 0.2)})
    found = solve(sample_in_two_parts(population, pooled, priors, 2000, 1, quiet), evaluate)
    mean, spread = grid = np.meshgrid(np.linspace(-4, min(highest, 3), 500), np.linspace(0, 4, 500))
    total = np.sqrt(variances + spread[..., None] ** 2)
    logs = stats.norm.logpdf(values, mean[..., None], total).sum(axis=2)
    logs -= ((mean + 1.4) / (1.6 / 1.96)) ** 2 / 2 + spread**2 / 2
    assert_is_drawn_from(found, grid, logs)


def test_the_posterior_of_two_spreads_that_trade_off_is_the_exact_one():
    values, precisions = correlated(6, 3, 2)
    values, precisions = values[:, :2], precisions[:, :2, :2]
    evaluate = normal(values, precisions)
    pooled, population = fitted(plane(*[(-30, 30)] * 2), evaluate, 6)
    priors = priors_of(Target(population).space.axes, {})
    found = solve(sample_in_two_parts(population, pooled, priors, 2000, 1, quiet), evaluate)
    grid = np.meshgrid(*[np.linspace(0.005, 4, 120)] * 2)
    fixed = np.kron(np.ones((6, 6)), 2.5**2 * np.eye(2))
    fixed += np.einsum("ab,aij->aibj", np.eye(6), np.linalg.inv(precisions)).reshape(12, 12)
    variances = np.tile(np.stack(grid, axis=-1) ** 2, 6)
    total, seen = fixed + variances[..., None] * np.eye(12), values.ravel()
    logs = np.linalg.slogdet(total)[1] + np.linalg.inv(total) @ seen @ seen
    logs = -(logs + grid[0] ** 2 + grid[1] ** 2) / 2
    assert_is_drawn_from(replace(found, points=found.points[:, 2:]), grid, logs - logsumexp(logs))
