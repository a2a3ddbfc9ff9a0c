from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.inference.space import Axis, Space
from rovedist.inference.trust_region import TrustRegion

NAMES = "baseline", "reference_learning", "working_learning", "reference_falloff", "working_falloff"
FIXED = {"step_rate": 1.0, "step_shape": 1.0, "reference_decay": 0.1, "working_decay": 0.1}
SPACE = Space(tuple(Axis(it, 0, "log", 1e-12, 1.0, 0.1, 1.0) for it in NAMES), FIXED, "saturating")
CANCELLING = np.log([1e-8, 1e-2, 0.999e-2, 1e-2, 1.002e-2])


def gaps(x):
    return np.array([x[1] - x[2], x[4] - x[3]])


def test_a_step_along_the_ridge_of_two_memories_that_cancel_stays_on_it():
    learning, falloff = before = gaps(CANCELLING)
    step = np.array([-2, 0, 2 * learning, 0, -2 * falloff])
    there = TrustRegion(SPACE, CANCELLING).after(step).x
    assert gaps(there) == pytest.approx(np.exp(-2) * before, rel=0.01)


@pytest.mark.parametrize("pull", [[0, 0, 1, 0, 0], [0, 0, 1, 0, -1]])
def test_one_gap_can_close_but_not_all_at_once(pull):
    region = TrustRegion(SPACE, CANCELLING)
    there = region.after(region.best_step(1e3 * np.array(pull), np.eye(5), 1.0)).x
    assert gaps(there).sum() > gaps(CANCELLING).sum() / 3
    assert pull[-1] or gaps(there)[0] == pytest.approx(0, abs=1e-12)


def test_steps_are_straight_where_the_memories_differ():
    x, step = np.log([1e-3, 1e-1, 1e-3, 1e-3, 1e-1]), np.array([0.5, -0.5, 0.5, 0, -0.3])
    assert TrustRegion(SPACE, x).after(step).x == pytest.approx(x + step, abs=1e-4)


def test_steps_are_straight_where_a_fixed_value_sets_the_memories_apart():
    space = replace(SPACE, fixed=FIXED | {"reference_decay": 0.0})
    step = np.array([0.0, 0.0, *gaps(CANCELLING) * [1, 0], -gaps(CANCELLING)[1]])
    assert gaps(TrustRegion(space, CANCELLING).after(step).x) == pytest.approx([0, 0], abs=1e-12)


@given(st.integers(0, 9999), st.sampled_from([None, 1, 2]))
def test_the_jacobian_is_the_derivative_of_where_a_step_leads(seed, held):
    region, rng = TrustRegion(SPACE, CANCELLING), np.random.default_rng(seed)
    step = region.best_step(rng.normal(size=5), np.eye(5), 1.0) / 2
    there, jacobian = region.after(step, held)
    nudged = np.array([region.after(step + 1e-9 * unit, held).x for unit in np.eye(5)])
    np.testing.assert_allclose((nudged - there).T / 1e-9, jacobian, atol=1e-4)
    assert held is None or there[held] == CANCELLING[held] + step[held]
