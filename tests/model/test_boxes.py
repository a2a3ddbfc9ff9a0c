"""The sums by boxes keep their bound on the maps that are worst for them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from scipy.interpolate import BarycentricInterpolator

from rovedist.model.kernels import boxes, cache
from rovedist.model.kernels.box_kernels import BoxKernels
from rovedist.model.kernels.movement import LOG_SCALE, Movements
from rovedist.model.parameters import Parameters
from rovedist.model.spec import ModelSpec
from tests.worlds import TERMS, World

SHAPES = st.sampled_from([0.1, 0.6, 1.0, 1.3, 2.0, 3.5, 8.0, 20.0])
PERSISTENCES = st.sampled_from([0.0, 0.0, 0.3, -2.0, 15.0])


def interpolation_error(scale, shape, persistence, angle, top, left, side):
    """In each cell of a box, of a kernel without its constant factor."""

    def kernel(rows, cols):
        d = np.hypot(rows[:, None], cols).clip(0.1)
        turn = persistence * np.cos(np.arctan2(rows[:, None], cols) - angle)
        return np.exp((shape - 2) * np.log(d) - (d / scale) ** shape + turn)

    cells, nodes = np.arange(side), (side - 1) * (1 + np.polynomial.chebyshev.chebpts1(8)) / 2
    weights = BarycentricInterpolator(nodes, np.eye(8))(cells)
    return weights @ kernel(top + nodes, left + nodes) @ weights.T - kernel(
        top + cells, left + cells
    )


@settings(max_examples=150)
@given(st.floats(0, 8), SHAPES, PERSISTENCES, st.integers(0, 9999))
@example(log_scale=2.90625, shape=8.0, persistence=0.0, seed=1140)
def test_a_box_errs_by_no_more_than_its_table_says(log_scale, shape, persistence, seed):
    scale, rng = np.exp(log_scale), np.random.default_rng(seed)
    movements = Movements.of([(1 / scale, shape, persistence)], 300.0, 1.0)
    (errors,), factor = (
        BoxKernels.of(movements, 1.0).errors,
        np.exp(movements.formulas[0, LOG_SCALE]),
    )
    assume(np.isfinite(factor))
    for level, side in list(enumerate(boxes.SIDES)) * 8:
        top, left = rng.integers(-min(3 * side, 200), min(2 * side, 200), 2)
        gap = int(np.hypot(*(max(it, 1 - side - it, 0) for it in (top, left))))
        error = interpolation_error(scale, shape, persistence, rng.uniform(0, 7), top, left, side)
        assert factor * np.linalg.norm(error) <= errors[level, gap]


def lone_step(scores, persistence):
    """An animal comes from the west to the middle of a map, and takes one more step."""
    layers = np.stack([scores, 0 * scores]).astype(np.float32)
    spec = ModelSpec(1.0, 250.0, 5.0, TERMS, turning=bool(persistence))
    return World(layers, (0, 0), [[(250, 240), (250, 243), (251, 245)]], spec)


def assert_last_step_is_right(land, p, tolerance):
    *_, before, here, there = land.fixes[0]
    expected = land.twin(p).log_probabilities(here, before)[there]
    found = land.likelihood().at(p, tolerance, shared=False).animal(0).steps[-1]
    assert found == pytest.approx(expected, abs=tolerance, rel=1e-12)


@settings(max_examples=40)
@given(
    st.floats(1.5, 7),
    SHAPES,
    PERSISTENCES,
    st.sampled_from(boxes.SIDES),
    st.sampled_from([-1, 1]),
    st.sampled_from([1e-5, 1e-5, 1e-3]),
)
def test_the_bound_holds_on_a_map_that_follows_the_errors(
    log_scale, shape, persistence, side, sign, tolerance
):
    """Q is in proportion to a box's error wherever that has one sign, and next to 0 elsewhere."""
    scores, scale = np.empty((512, 512)), np.exp(log_scale)
    for top, left in side * np.indices((512 // side,) * 2).reshape(2, -1).T:
        error = sign * interpolation_error(
            scale, shape, persistence, 0, top - 250, left - 243, side
        )
        far = max(abs(top + side / 2 - 250), abs(left + side / 2 - 243)) > side
        share = far * error / (abs(error).max() + 1e-300)
        scores[top : top + side, left : left + side] = np.log(share.clip(1e-6))
    p = Parameters(1 / scale, shape, habitat={"height": 1.0}, persistence=persistence or None)
    assert_last_step_is_right(lone_step(scores, persistence), p, tolerance)


@settings(max_examples=40)
@given(st.floats(1.5, 7), SHAPES, PERSISTENCES, st.integers(0, 999), st.sampled_from([8, 16, 90]))
def test_the_bound_holds_where_a_few_cells_have_all_the_weight(
    log_scale, shape, persistence, seed, peak
):
    rng, scores = np.random.default_rng(seed), np.zeros((512, 512))
    scores[*(16 * rng.integers(1, 32, (2, 3)) - rng.integers(2, size=(2, 3)))] = peak  # corners
    p = Parameters(
        np.exp(-log_scale), shape, habitat={"height": 1.0}, persistence=persistence or None
    )
    assert_last_step_is_right(lone_step(scores, persistence), p, 1e-5)


def test_values_do_not_depend_on_how_many_boxes_and_blocks_are_kept(monkeypatch):
    land = lone_step(np.random.default_rng(1).normal(size=(512, 512)), 0.5)
    land.fixes = [[(250 + time % 7, 100 + 3 * time) for time in range(100)]]
    p = Parameters(0.03, 1.1, 0.1, 0.2, 0.1, 0.5, habitat={"height": 0.5}, persistence=0.5)
    roomy = land.likelihood().at(p, gradient=True).animal(0)
    land.likelihood().at(replace(p, reference_learning=0)).animal(0)  # gives up the arrays
    monkeypatch.setattr(boxes, "CACHE_BYTES", 2**13)
    monkeypatch.setattr(cache, "STEADY_BLOCKS", 66)
    np.testing.assert_equal(land.likelihood().at(p, gradient=True).animal(0), roomy)
    land.likelihood().at(p).animal(0)  # and the small ones too
