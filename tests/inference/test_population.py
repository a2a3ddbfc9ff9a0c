"""Random effects and posteriors on surfaces whose answers are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import logsumexp

from rovedist.errors import InputError
from rovedist.inference import importance
from rovedist.inference.between_animals import cluster_robust_intervals
from rovedist.inference.estimate import estimate
from rovedist.inference.importance import Component, Mixture, Screen, effective_size, smoothed
from rovedist.inference.population import Population, fit_population
from rovedist.inference.posterior import sample_posterior
from rovedist.inference.priors import priors_of
from rovedist.inference.random_effects import RandomEffects
from rovedist.inference.search import Value
from rovedist.inference.search_space import search_space
from rovedist.inference.targets import Target
from rovedist.model.parameters import Parameters, Scales
from rovedist.model.spec import ModelSpec
from tests.surfaces import least_squares, plane, solve

SPEC = ModelSpec(25.0, 1000.0, 200.0)
SPACE = search_space(SPEC, Scales(25.0, 1000.0, 200.0, 100.0, 50.0, 500.0, 1000, "saturating", {}))


def quiet(*_):
    pass


def animals(own, count):
    """`own(animal, x)` gives a log-likelihood, its gradient and its information."""

    def evaluate(request):
        which, given = request.animals or range(count), request.parameters
        each = [given] * len(which) if isinstance(given, Parameters) else given
        rows = [own(i, np.array([*p.habitat.values()])) for i, p in zip(which, each, strict=True)]
        return Value(*map(np.array, zip(*rows, strict=True)))

    return evaluate


def population_of(space, evaluate, count):
    pooled = solve(estimate(space, [space.typical()], False, quiet), evaluate)
    return solve(fit_population(pooled, ["habitat.0"], np.ones(count), quiet), evaluate)


def measured(means, error, misjudged=1.0):
    """Each animal measures its own value with a normal error."""

    def own(animal, x):
        miss = (means[animal] - x) / error
        return -miss @ miss / 2, miss / error, misjudged * np.eye(1) / error**2

    return animals(own, len(means))


@pytest.mark.parametrize("misjudged", [1.0, 1.6])
def test_a_balanced_design_has_the_answer_of_the_analysis_of_variance(misjudged):
    means, error = 0.7 + np.linspace(-1, 1, 12) ** 3 * 1.5, 0.3
    found = population_of(plane((-9, 9)), measured(means, error, misjudged), 12)
    variance, spread = means.var(ddof=1), found.spreads["habitat.0"]
    assert found.fit.converged
    assert found.fit.values["habitat.0"] == pytest.approx(means.mean(), abs=0.01)
    assert spread.estimate == pytest.approx(np.sqrt(variance - error**2), rel=0.01)
    marginal = stats.norm.logpdf(means, means.mean(), np.sqrt(variance)).sum()
    assert found.fit.loglik == pytest.approx(marginal + 12 * np.log(error * 2.50663), abs=0.05)
    for limit in (spread.lower, spread.upper):
        ratio = variance / (limit**2 + error**2)
        assert 11 * (ratio - 1 - np.log(ratio)) == pytest.approx(3.84, abs=0.05)
    shrunken = means.mean() + (1 - error**2 / variance) * (means - means.mean())
    own = [it["habitat.0"].estimate for it in found.animals()]
    np.testing.assert_allclose(own, shrunken, atol=0.01)
    mean, half = found.fit.estimates["habitat.0"], np.sqrt(variance / 12) * stats.t.ppf(0.975, 11)
    assert (mean.upper - mean.lower) / 2 == pytest.approx(half, rel=0.12)


def test_animals_that_differ_less_than_by_chance_have_a_spread_of_zero():
    means = np.linspace(0.9, 1.1, 8)
    found = population_of(plane((-9, 9)), measured(means, 0.3), 8)
    spread = found.spreads["habitat.0"]
    assert found.fit.converged and spread.at_bound
    assert spread.estimate == spread.lower == 0 < spread.upper < 0.5
    assert {it["habitat.0"].estimate for it in found.animals()} == {found.fit.values["habitat.0"]}
    mean, own = found.fit.estimates["habitat.0"], found.animals()[0]["habitat.0"]
    assert own.lower < mean.lower and mean.upper < own.upper


@pytest.mark.parametrize("width", [0.55, 3.0])
def test_a_random_coefficient_has_students_interval_and_no_profile(width):
    means, labels = np.linspace(-width, width, 5), []
    space, steps, evaluate = plane((-9, 9)), np.ones(5), measured(means, 0.3)
    pooled = solve(estimate(space, [space.typical()], True, quiet), evaluate)
    pooled = solve(cluster_robust_intervals(space, pooled, steps), evaluate)
    found = solve(
        fit_population(pooled, ["habitat.0"], steps, quiet),
        lambda request: labels.append(request.label) or evaluate(request),
    )
    assert found.fit.converged and found.spreads["habitat.0"].estimate > 0.1
    assert found.fit.uncorrected is None and labels.count("intervals") == 1
    mean, half = found.estimates["habitat.0"], stats.t.ppf(0.975, 4) * stats.sem(means)
    assert (mean.lower, mean.upper) == pytest.approx((-half, half), rel=0.1)


def test_a_narrow_prior_on_a_spread_holds_it():
    evaluate = measured(np.linspace(-1, 1, 6), 0.3)
    population = population_of(plane((-9, 9)), evaluate, 6)
    target = Target(population)
    priors = priors_of(target.space.axes, {"spread.habitat.0": (0.0, 0.01)})
    found = solve(sample_posterior(target, priors, 100, 1, quiet), evaluate)
    assert found.sound and np.quantile(found.points[:, 1], 0.5) == pytest.approx(0.0035, abs=0.0015)


@given(
    names=st.sets(st.sampled_from(SPACE.names), min_size=1),
    spread=st.floats(0, 4),
    seed=st.integers(0, 1000),
)
def test_every_animal_keeps_the_order_of_the_memories(names, spread, seed):
    rng, effects = (
        np.random.default_rng(seed),
        RandomEffects(SPACE, sorted(names), np.full(len(names), spread)),
    )
    x = SPACE.project(SPACE.typical() + rng.normal(size=len(SPACE.axes)))
    points = x + rng.normal(0, spread, (20, len(names))) @ effects.design.T
    for point, animal in zip(points, effects.parameters(points), strict=True):
        SPEC.check(animal)
        axis = SPACE.axes[at := SPACE.names.index("reference_decay")]
        if SPACE.lower[at] + 3 < point[at] < SPACE.upper[at] - 3:
            assert axis.coordinate(animal.reference_decay) == pytest.approx(point[at], abs=0.01)


def test_working_memory_keeps_its_ratio_to_a_learning_rate_that_varies():
    effects, x = RandomEffects(SPACE, ["reference_learning"], np.array([0.3])), SPACE.typical()
    x[SPACE.names.index("working_learning")] = np.log(0.99 * 0.05)
    slow, fast = effects.parameters(x + np.array([[-1.0], [1.0]]) @ effects.design.T)
    assert fast.reference_learning / slow.reference_learning == pytest.approx(np.e**2)
    assert fast.working_learning / fast.reference_learning == pytest.approx(0.99)
    assert slow.working_learning / slow.reference_learning == pytest.approx(0.99)


def assert_is_drawn_from(found, grid, logs):
    """Each coordinate's quantiles, against a density on a grid."""
    assert found.sound and found.ess >= 400
    weights, levels = np.exp(logs - logsumexp(logs)).ravel(), np.array([0.05, 0.5, 0.95])
    for drawn, values in zip(found.points.T, grid, strict=True):
        shares = [weights[values.ravel() < it].sum() for it in np.quantile(drawn, levels)]
        assert (np.abs(shares - levels) < 4 * np.sqrt(levels * (1 - levels) / found.ess)).all()


def test_the_posterior_follows_a_curved_ridge_and_presses_on_a_bound():
    space = plane((-6, 6), (-6, 6), (-1, 0))
    evaluate = least_squares(lambda x: [x[0], 8 * (x[1] - x[0] ** 2 / 4), 10 * x[2] - 3], 1.3)
    fit = solve(estimate(space, [space.typical()], False, quiet), evaluate)
    priors = priors_of(space.axes, {"habitat.0": (-1.0, 4.0)})
    found = solve(
        sample_posterior(Target(Population.alike(fit, 1)), priors, 2000, 1, quiet), evaluate
    )
    a, b, c = grid = np.meshgrid(
        np.linspace(-4, 4, 150), np.linspace(-1, 4, 200), -np.arange(0.5, 200) / 1000
    )
    squares = a**2 + (8 * (b - a**2 / 4)) ** 2 + (10 * c - 3) ** 2
    squares += ((a - 1.5) / 1.2755) ** 2 + (b / 2.5) ** 2 + (c / 2.5) ** 2
    assert_is_drawn_from(found, grid, -squares / 2)


def test_a_populations_posterior_is_exact_where_laplace_is_not():
    counts = np.array([0, 0, 1, 1, 2, 4, 9])

    def own(animal, x):
        return counts[animal] * x[0] - np.exp(x[0]), counts[animal] - np.exp(x), np.exp(x)[None]

    space, evaluate = plane((-30, 30)), animals(own, len(counts))
    population = population_of(space, evaluate, len(counts))
    target = Target(population)
    found = solve(
        sample_posterior(target, priors_of(target.space.axes, {}), 2000, 1, quiet), evaluate
    )
    mean, spread = grid = np.meshgrid(np.linspace(-4, 3, 300), np.linspace(0.005, 4, 300))
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    rates = mean[..., None] + spread[..., None] * nodes
    logs = sum(logsumexp(it * rates - np.exp(rates), b=weights, axis=2) for it in counts)
    assert_is_drawn_from(found, grid, logs - (mean / 2.5) ** 2 / 2 - spread**2 / 2)


def test_a_sample_that_cannot_find_its_posterior_is_not_sound(monkeypatch):
    monkeypatch.setattr("rovedist.inference.posterior.MAX_POINTS_PER_ESS", 5)
    space, smooth, rng = plane((-6, 6)), least_squares(lambda x: [x[0]]), np.random.default_rng(1)
    fit = solve(estimate(space, [space.typical()], False, quiet), smooth)

    def rough(request):
        value = smooth(request)
        return value._replace(logliks=value.logliks + 5 * rng.normal() * (not request.gradient))

    found = solve(
        sample_posterior(
            Target(Population.alike(fit, 1)), priors_of(space.axes, {}), 2000, 1, quiet
        ),
        rough,
    )
    assert not found.sound and found.ess < 50


def test_a_screen_evens_the_weights_and_leaves_the_answer_even_if_it_is_wrong():
    rng, components = np.random.default_rng(1), [Component(np.zeros(2), np.eye(2) / 1.5)]

    def log_target(points):
        return -((points - 1) ** 2).sum(axis=1) / 2

    trial = components[0].draw(500, rng)
    log_weights, sizes = log_target(trial) - importance.log_density(components, trial), []
    for screen in (
        Screen.fitted(trial, -log_weights),
        importance.KEEP_ALL,
        Screen.fitted(trial, log_weights),
    ):
        mixture = Mixture(2)
        points, _ = mixture.grow(components, screen, 4000, lambda x: np.ones(len(x), bool), rng)
        weights = mixture.weights(log_target(points))
        sizes.append((size := effective_size(points, weights)) / len(points))
        assert weights @ points == pytest.approx([1, 1], abs=4 / np.sqrt(size))
    assert sizes[0] < sizes[1] < sizes[2] / 1.5


def test_the_effective_size_sees_a_tail_that_rests_on_few_points():
    points = np.append(np.random.default_rng(1).normal(size=1000), 10.0)[:, None]
    weights = np.append(np.full(1000, 0.99 / 1000), 0.01)
    assert 1 / (weights @ weights) > 900 and effective_size(points, weights) < 200


@pytest.mark.parametrize("shape", [0.2, 1.0])
def test_pareto_k_is_the_shape_of_the_weights_tail(shape):
    weights = stats.genpareto.rvs(shape, size=50_000, random_state=1)
    assert smoothed(weights / weights.sum())[1] == pytest.approx(shape, abs=0.2)


def test_smoothing_tames_one_wild_weight_and_leaves_the_bulk():
    weights = np.append(np.random.default_rng(1).exponential(size=2000), 100.0)
    found, _ = smoothed(weights / weights.sum())
    assert found.argmax() == 2000 and found[-1] < 20 * found.mean()
    assert np.ptp(found[weights < 2] / weights[weights < 2]) < 1e-12


def test_a_prior_holds_95_percent_between_its_limits():
    priors = priors_of(SPACE.axes, {"step_rate": (0.001, 0.1)})
    assert priors.limits(SPACE.axes)["step_rate"] == pytest.approx([0.001, 0.1])
    assert np.exp(priors.means[0]) == pytest.approx(0.01)
    for given_, message in (
        ({"step_rat": (1, 2)}, "Choose from step_rate"),
        ({"reference_decay": (0.2, 0.1)}, r"must be \[lower, upper\], from 0 to 1"),
    ):
        with pytest.raises(InputError, match=message):
            priors_of(SPACE.axes, given_)
