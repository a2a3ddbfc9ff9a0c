import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import lsq_linear

from rovedist.inference.estimate import estimate
from rovedist.inference.jackknife import between_animals
from rovedist.inference.quadratic import best_step
from rovedist.inference.search import Value
from rovedist.inference.swarm import swarm
from tests.surfaces import least_squares, plane, solve

WIDE = (-20.0, 20.0)


def fit(space, surface, start):
    found = solve(estimate(space, [np.array(start, float)], True, lambda *_: None), surface)
    return found, [found.estimates[name] for name in space.names]


@given(st.integers(0, 9999), st.integers(1, 8))
def test_the_best_step_is_that_of_bounded_least_squares(seed, size):
    rng = np.random.default_rng(seed)
    design, target = rng.normal(size=(size + 3, size)), 3 * rng.normal(size=size + 3)
    slack = rng.choice([1e-12, 0.3, 5.0], 2 * size)
    constraints = np.vstack([np.eye(size), -np.eye(size)])
    step = best_step(design.T @ target, design.T @ design, constraints, slack)
    expected = lsq_linear(
        design, target, (-slack[size:], slack[:size]), "bvls", 1e-15, max_iter=999
    ).x
    np.testing.assert_allclose(step, expected, atol=1e-5)


@given(st.integers(0, 9999))
def test_a_step_is_found_with_held_coordinates_and_next_to_no_curvature(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(2, 6)) * 10.0 ** rng.integers(-8, 18, 6)
    constraints = np.vstack([np.eye(6), -np.eye(6), [1, -1, 0, 0, 0, 0], [0, 0, 1, -1, 0, 0]])
    slack = rng.choice([0.0, 0.0, 7.0], len(constraints))
    step = best_step(scores.sum(axis=0), scores.T @ scores, constraints, slack)
    assert (constraints @ step <= slack + 1e-4).all()
    assert scores.sum(axis=0) @ step - ((scores @ step) ** 2).sum() / 2 >= -1e-9


@given(st.integers(0, 9999))
def test_constraints_that_the_others_imply_leave_the_step_as_it_is(seed):
    rng = np.random.default_rng(seed)
    constraints, gradient = rng.normal(size=(2, 4)), rng.normal(size=4)
    implied = np.vstack([constraints, rng.random((3, 2)) @ constraints])
    expected = best_step(gradient, np.eye(4), constraints, np.zeros(2))
    assert best_step(gradient, np.eye(4), implied, np.zeros(5)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("misjudged", [0.3, 1.0, 4.0])
def test_intervals_come_from_the_true_curvature(misjudged):
    surface = least_squares(lambda x: [10 * (x[0] + x[1] - 3), 20 * (x[1] - 1)], misjudged)
    found, (first, second) = fit(plane(WIDE, WIDE), surface, [-4, 6])
    assert found.converged and found.loglik > -0.01
    assert first.upper - first.lower == pytest.approx(2 * 1.96 * np.hypot(0.1, 0.05), rel=1e-3)
    assert (second.lower, second.upper) == pytest.approx((0.902, 1.098), abs=0.01)
    assert (first.status, first.method) == ("determined", "normal")


def test_a_ridge_gets_no_interval_and_spoils_no_other():
    surface = least_squares(lambda x: [30 * (x[0] - x[1] - 1), 10 * (x[2] - x[0] + x[1])])
    found, (first, second, third) = fit(plane(WIDE, WIDE, WIDE, arbitrary=True), surface, [0, 0, 0])
    assert found.converged
    assert (first.status, second.status) == ("undetermined", "undetermined")
    assert {first.lower, first.upper, second.lower, second.upper} == {None}
    half = 1.96 * np.hypot(0.1, 1 / 30)
    assert (third.lower, third.upper) == pytest.approx((1 - half, 1 + half), abs=0.005)


def test_a_ridge_that_runs_into_the_end_of_the_search_is_not_determined():
    surface = least_squares(lambda x: [30 * (x[0] - x[1] - 3), 0.06 * (x[1] + 30)])
    _, (first, second) = fit(plane(WIDE, WIDE, arbitrary=True), surface, [0, 0])
    assert second.at_bound and second.lower is None
    assert (first.status, first.lower) == ("undetermined", None)
    assert first.upper == pytest.approx(3 - 30 + np.hypot(0.6, 1.96) / 0.06, abs=0.3)


def test_a_gentle_fall_that_is_owed_to_the_end_of_the_search_is_no_limit():
    surface = least_squares(lambda x: [2.1 * np.tanh((x[1] - x[0]) / 6)])
    space = plane((-2, 2), (-30, 30), arbitrary=True)
    _, (_, second) = fit(space, surface, [0, 0])
    assert (second.lower, second.upper) == (None, None)


def test_a_parameter_that_follows_one_on_a_bound_shares_its_uncertainty():
    surface = least_squares(lambda x: [4 * (x[0] - 1.05), 50 * (x[1] - x[0])])
    _, (first, second) = fit(plane((0.0, 1.0), WIDE), surface, [0.2, 3])
    assert second.method == "profile" and second.lower == pytest.approx(first.lower, abs=0.02)


def test_a_parameter_on_its_bound_gets_the_profile_interval():
    surface = least_squares(lambda x: [10 * (x[0] - 1.1), 10 * (x[1] - x[0])])
    _, (first, second) = fit(plane((0.0, 1.0), WIDE), surface, [0.2, 3])
    assert (first.estimate, first.upper, first.at_bound) == (1.0, 1.0, True)
    assert first.lower == pytest.approx(1.1 - np.sqrt(1 + 1.96**2) / 10, abs=0.003)
    assert second.status == "determined" and second.lower < 1 < second.upper


def test_a_lopsided_surface_gets_lopsided_limits():
    surface = least_squares(lambda x: [2.2 * (np.exp(x[0]) - 1), 8 * (x[1] - x[0] ** 2)])
    _, (first, _) = fit(plane(WIDE, WIDE), surface, [1, 1])
    expected = np.log(1 - 1.96 / 2.2), np.log(1 + 1.96 / 2.2)
    assert (first.lower, first.upper) == pytest.approx(expected, rel=0.04)


def test_a_profile_that_is_led_over_a_cliff_starts_again_from_the_summit():
    ridge = least_squares(lambda x: [2 * x[0], 3 * (x[1] - x[0] * (x[0].real <= 0.2))])

    def surface(request):
        if abs(request.parameters.habitat["1"]) > 0.06 and request.parameters.habitat["0"] > 0.2:
            return Value(np.array([-1e60]), np.full((1, 2), np.inf), np.full((1, 2, 2), np.inf))
        return ridge(request)

    _, (first, _) = fit(plane(WIDE, WIDE), surface, [0, 0])
    assert (first.lower, first.upper) == pytest.approx((-0.98, 0.98), abs=0.01)


def test_the_covariance_is_no_wider_than_the_profiles():
    surface = least_squares(lambda x: [0.3 * x[0], 40 * x[0] ** 3, 10 * (x[1] - x[0])])
    found, (first, _) = fit(plane(WIDE, WIDE), surface, [0, 0])
    assert first.upper == pytest.approx(0.366, abs=0.01)
    assert 1.96 * np.sqrt(np.diag(found.matrix)) == pytest.approx([0.366, 0.4], abs=0.03)


def test_a_long_curved_valley_is_followed_to_its_end():
    surface = least_squares(lambda x: [30 * (x[1] - x[0] ** 2), 3 * (1 - x[0])])
    found, (first, _) = fit(plane(WIDE, WIDE), surface, [-1.5, 2])
    assert found.converged and first.estimate == pytest.approx(1, abs=0.02)


def test_a_profile_that_finds_a_higher_summit_moves_the_fit_there():
    surface = least_squares(lambda x: [0.7 * (x[0] ** 2 - 1), 0.6 * (x[0] - 1)])
    found, (only,) = fit(plane(WIDE), surface, [-1])
    assert found.converged and only.estimate == pytest.approx(1, abs=0.05)


def test_a_search_that_cannot_reach_the_top_says_so_and_gives_no_interval():
    def misleading(request):
        return Value(
            *map(np.array, ([-abs(request.parameters.habitat["0"])], [[50.0]], [[[100.0]]]))
        )

    found, (only,) = fit(plane(WIDE), misleading, [0])
    assert not found.converged and (only.lower, only.upper) == (None, None)


def test_a_gradient_that_overflows_ends_the_search_unconverged():
    found, _ = fit(
        plane(WIDE), lambda _: Value(*map(np.array, ([-1e60], [[np.inf]], [[[np.inf]]]))), [0]
    )
    assert not found.converged and found.loglik == -1e60


def test_the_swarm_improves_stays_in_bounds_and_resumes_exactly():
    space, surface = plane((0.5, 9.0), WIDE), least_squares(lambda x: [x[0] + 1, x[1] - 4])
    whole, resumed = [], []
    solve(swarm(space, 12, 25, [1], None, whole.append), surface)
    solve(swarm(space, 12, 25, [1], whole[6], resumed.append), surface)
    np.testing.assert_allclose(whole[-1].leaders(1), [[0.5, 4]], atol=0.05)
    assert min(generation.positions[:, 0].min() for generation in whole) == 0.5
    np.testing.assert_array_equal(whole[-1].positions, resumed[-1].positions)


def test_the_jackknife_of_a_mean_is_students_interval():
    values, space = np.array([1.0, 2.0, 4.0, 7.0]), plane(WIDE)
    found, _ = fit(space, least_squares(lambda x: list(9 * (x[0] - values))), [0])
    left_out = ((values.sum() - values) / 3)[:, None]
    (between,) = between_animals(found, space, left_out, np.array([len(left_out)])).values()
    half = 3.182446 * values.std(ddof=1) / 2
    assert (between.lower, between.upper) == pytest.approx((3.5 - half, 3.5 + half), abs=0.01)
    assert between_animals(found, space, left_out[:2], np.array([2])) == {}


def test_a_jackknife_interval_over_the_whole_range_determines_nothing():
    space = plane((0.0, 1.0))
    found, _ = fit(space, least_squares(lambda x: [30 * (x[0] - 0.5)]), [0.3])
    (between,) = between_animals(
        found, space, np.array([[0.2], [0.5], [0.8]]), np.array([3])
    ).values()
    assert (between.status, between.lower, between.upper) == ("undetermined", None, None)


def test_a_profile_that_rises_again_climbs_the_summit_that_it_has_stepped_over():
    def surface(request):
        x = request.parameters.habitat["0"]
        wide, narrow = np.exp(-0.2 * x**2), 6.2 * np.exp(-8 * (x - 2.5) ** 2)
        slope = (-0.4 * x * wide - 16 * (x - 2.5) * narrow) / (wide + narrow)
        curvature = (0.4 * wide + 16 * narrow) / (wide + narrow)
        return Value(*map(np.array, ([np.log(wide + narrow)], [[slope]], [[[curvature]]])))

    found, (only,) = fit(plane(WIDE), surface, [0])
    assert found.converged and only.estimate == pytest.approx(2.5, abs=0.03)


def test_a_limit_is_not_taken_from_a_search_that_stopped_in_a_hollow():
    """A long step leaves the bent ridge for a hollow beside it, which lies below the limit."""

    def surface(request):
        x, y = request.parameters.habitat.values()
        off = np.array([y - x**2, y])
        weights = np.exp(-50 * off**2 - [0, 4 + 10 * np.exp(-9 * x**2)])
        shares = weights / weights.sum() if weights.any() else np.eye(2)[np.abs(off).argmin()]
        slopes = np.array([[-2 * x, 1], [0, 1]])
        gradient = -100 * (shares * off) @ slopes + [shares[1] * 180 * x * np.exp(-9 * x**2) - x, 0]
        information = 100 * (slopes.T * shares) @ slopes + np.diag([1, 0])
        loglik = np.log(weights.sum() + 1e-300) - x**2 / 2
        return Value(*map(np.array, ([loglik], [gradient], [information])))

    _, (first, _) = fit(plane(WIDE, WIDE), surface, [0, 0])
    assert (first.lower, first.upper) == pytest.approx((-1.96, 1.96), abs=0.1)
