import math

import numpy as np
import pytest

from rovedist.inference.derived import Curve, derive
from rovedist.inference.outcome import BetweenAnimals, Estimate, Fit
from rovedist.inference.search_space import search_space
from rovedist.model.parameters import Scales
from rovedist.model.spec import ModelSpec, Term

PAPER = {
    "step_rate": 0.0024,
    "step_shape": 1.02,
    "baseline": 6.94e-4,
    "reference_learning": 0.0217,
    "reference_decay": 0.0182,
    "reference_falloff": 0.0485,
    "working_learning": 0.0204,
    "working_decay": 0.99,
    "working_falloff": 0.0855,
    "habitat.slope": 0.3,
    "habitat.slope^2": -0.1,
}
SPEC = ModelSpec(25.0, 7e3, 1e3, (Term("slope", 0), Term("slope^2", 0, 2)))
SCALES = Scales(25.0, 7e3, 1e3, 140.0, 56.0, 900.0, 999, "saturating", {"slope": 1, "slope^2": 2})
SPACE = search_space(SPEC, SCALES)
CURVE = Curve(
    "slope", ("habitat.slope",), ("habitat.slope^2",), center=20.0, scale=10.0, low=-2.0, high=4.0
)


def derived(errors, edges=(), widening=1.0, **replaced):
    estimates = {n: Estimate(v, v * 0.99, v * 1.01, "determined") for n, v in PAPER.items()}
    covariance = np.diag([errors.get(name, 0.0) ** 2 for name in SPACE.names]).tolist()
    values = PAPER | {name: found.estimate for name, found in replaced.items()}
    ends = {name: [SPACE.point(values | {name: end}).tolist()] for name, end in dict(edges).items()}
    between = BetweenAnimals(9, (widening**2 * np.array(covariance)).tolist(), [widening] * 11)
    fit = Fit(
        "saturating", 0.0, True, 0.0, estimates | replaced, SPACE.axes, covariance, ends, between
    )
    return {name: item.value for name, item in derive(fit, SPEC, 21600, [CURVE]).items()}


def test_the_papers_estimates_give_the_papers_quantities():
    printed = {
        "reference_half_learnt": 7.9,
        "working_half_learnt": 8.4,
        "reference_half_life": 9.5,
        "reference_half_distance": 14.3,
        "working_half_distance": 8.1,
        "attraction": 31.6,
        "attraction_beside": 10.1,
        "mean_step": 409,
    }
    found = derived({})
    assert {name: found[name].estimate for name in printed} == pytest.approx(printed, rel=0.012)
    assert found["working_half_life"].estimate < 1 / 24
    assert found["reference_half_life"].lower < 9.43 < found["reference_half_life"].upper


def test_errors_carry_over_to_the_mean_step_and_the_preferred_value():
    found = derived({"step_rate": 0.1, "habitat.slope": 0.02})
    assert found["mean_step"].upper / found["mean_step"].estimate == pytest.approx(1.2165, rel=1e-3)
    peak = found["preferred.slope"]
    assert (peak.lower, peak.estimate, peak.upper) == pytest.approx((33.04, 35, 36.96), abs=0.01)


def test_no_preferred_value_is_claimed_when_the_curve_may_be_straight():
    assert derived({"habitat.slope^2": 0.2})["preferred.slope"].lower is None


def test_a_parameter_on_its_bound_widens_what_depends_on_it():
    found = derived({}, {"working_decay": 0.5}, working_decay=Estimate(1.0, 0.5, 1.0, "at_bound"))
    assert found["attraction"].lower == pytest.approx(1 + (0.021305 - 0.0102) / 6.94e-4, rel=1e-3)
    assert (found["working_half_life"].lower, found["working_half_life"].upper) == (0, 0.25)


def test_a_flat_slope_at_the_optimum_is_no_certainty():
    sharp = {f"{memory}_falloff": Estimate(0.8, 0.2, None) for memory in ("reference", "working")}
    beside = derived({"baseline": 0.1}, {"reference_falloff": 0.2}, **sharp)["attraction_beside"]
    assert beside.lower >= 1
    assert beside.upper == pytest.approx(1 + math.exp(-5) * 0.021305 / 6.94e-4, rel=1e-3)


def test_a_memory_that_never_fades_has_an_infinite_half_life():
    half_life = derived({}, reference_decay=Estimate(0.0, 0.0, 0.5, "at_bound"))[
        "reference_half_life"
    ]
    assert (half_life.lower, half_life.estimate) == (0.25, math.inf)
    assert Estimate.from_json(half_life.to_json()) == half_life


def test_animals_that_differ_widen_the_quantities_and_leave_the_limits_by_steps():
    errors = {"step_rate": 0.1, "habitat.slope": 0.02}
    alike, differing = derived(errors), derived(errors, widening=3.0)
    for name, scale in (("mean_step", math.log), ("preferred.slope", float)):
        one, wide = alike[name], differing[name]
        assert (wide.step_lower, wide.step_upper) == (one.lower, one.upper)
        assert scale(wide.upper) - scale(wide.lower) == pytest.approx(
            3 * (scale(one.upper) - scale(one.lower))
        )
