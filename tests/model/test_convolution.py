"""The habitat's sums on two grids, against a plain convolution in double precision."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from scipy.signal import fftconvolve

from rovedist.model import likelihood, shared_sums
from rovedist.model.convolution import COARSEST, SINGLE, SPLITS, Convolution, SplitKernel
from rovedist.model.kernels.movement import movement
from rovedist.model.parameters import Parameters
from tests.worlds import TYPICAL, world

pytestmark = pytest.mark.slow

SIDE, MIDDLE = 384, 192


def quadrant_of(scale, shape, reach):
    table = movement(1 / scale, shape, reach, 1.0, False)
    return table.weights[: reach + 1, table.middle : table.middle + reach + 1]


def whole(quadrant):
    away = np.abs(np.arange(1 - len(quadrant), len(quadrant)))
    return quadrant[away][:, away]


@settings(max_examples=60)
@example(30.0, 20.0, 23, SPLITS[0], 2)
@given(
    st.floats(1, 3000),
    st.sampled_from([0.1, 0.6, 1.0, 2.0, 5.0, 20.0]),
    st.integers(3, 150),
    st.sampled_from(SPLITS),
    st.integers(0, 63),
)
def test_the_bound_holds_for_the_worst_of_all_fields(scale, shape, reach, split, phase):
    """One cell of 1 shows the error at each distance, and the worst field is 1 where that is too
    large."""
    quadrant, source = quadrant_of(scale, shape, reach), MIDDLE + np.array(divmod(phase, 8))
    kernel, field = SplitKernel(quadrant, split), np.zeros((SIDE, SIDE), np.float32)
    field[*source] = 1
    inner = np.indices((SIDE - 64, SIDE - 64)).reshape(2, -1) + 32
    found = Convolution([kernel], field.shape, np.float64, inner)(field)[0]
    exact = fftconvolve(field.astype(float), whole(quadrant), "same")[*inner]
    for sign in (1, -1):  # the sum at u from x is the sum at x from u
        field[*inner] = sign * (found - exact) > 0
        worst = Convolution([kernel], field.shape, np.float64, source[:, None])(field)[0, 0]
        true = np.sum(
            field[*(slice(it - reach, it + reach + 1) for it in source)] * whole(quadrant)
        )
        assert abs(worst - true) <= kernel.error() + SINGLE * true + 1e-30


@pytest.mark.parametrize(("height", "all_pass"), [(0.2, True), (2.5, False)])
def test_the_fft_on_every_cell_leaves_the_cells_that_it_would_get_wrong(
    height, all_pass, monkeypatch
):
    """With a large coefficient its rounding swamps the sums far from the best cell."""
    land = world(3, size=260, length=150, animals=1, max_step=700.0, stride=12)
    land.layers[0] += np.linspace(-4, 3, 267)
    p, found, plain = (
        Parameters(0.0004, 0.6, habitat={"height": height}),
        [],
        likelihood.shared_sums,
    )
    monkeypatch.setattr(shared_sums, "CELLS_PER_STEP", 1e9)
    monkeypatch.setattr(shared_sums, "SPLITS", [])
    monkeypatch.setattr(
        likelihood, "shared_sums", lambda *it: found.append(plain(*it)) or found[-1]
    )
    steps = land.likelihood().at(p).animal(0).steps
    np.testing.assert_allclose(steps, land.twin(p).logliks(land.fixes[0]), rtol=0, atol=1e-5)
    passed = np.isfinite(np.concatenate([logs for logs, _ in found]))
    assert passed.any() and passed.all() == all_pass


@pytest.mark.parametrize("split", [COARSEST, *SPLITS])
def test_steps_and_their_derivatives_agree_with_the_twin_on_each_grid(split, monkeypatch):
    land = world(3, size=260, length=150, animals=1, max_step=2600.0, stride=25)
    land.layers[0] = np.where(
        np.isnan(land.layers[0]), np.nan, 8 * gaussian_filter(np.nan_to_num(land.layers[0]), 3)
    )
    p, used = Parameters(0.004, 1.1, habitat={"height": 0.2, "height^2": -0.1, "forest": 0.3}), []
    tolerance = {8: 0.2, 4: 3e-3 if split.near == 16 else 2e-5}.get(split.spacing, 1e-5)
    monkeypatch.setattr(shared_sums, "CELLS_PER_STEP", 1e9)
    monkeypatch.setattr(shared_sums, "SPLITS", [split])
    monkeypatch.setattr(shared_sums, "COARSEST", split)
    monkeypatch.setattr(
        shared_sums, "Convolution", lambda *it: used.append(it[0][0].spacing) or Convolution(*it)
    )
    found = land.likelihood().at(p, tolerance, gradient=True).animal(0)
    expected = land.twin(p).logliks(land.fixes[0])
    np.testing.assert_allclose(found.steps, expected, atol=tolerance)
    assert used == [split.spacing] * 2
    for name, value in p.values().items():
        if name.startswith(("step", "habitat")):
            moved = value * np.exp(1e-6) if name.startswith("step") else value + 1e-6
            twin = land.twin(Parameters.from_values(p.values() | {name: moved}, p.learning))
            scores = (twin.logliks(land.fixes[0]) - expected) / 1e-6
            error = found.gradient[land.spec.names.index(name)] - scores.sum()
            assert abs(error) < 1e-3 * np.linalg.norm(scores)


@pytest.mark.parametrize("hole", [False, True])
def test_without_terms_the_sum_is_the_kernels_own_unless_land_is_missing(hole):
    land = world(2, size=40, length=80, animals=1)
    land.fixes = [[fix and (fix[0] + 100, fix[1] + 100) for fix in land.fixes[0]]]
    land.layers, land.corner = np.zeros((2, 256, 256), np.float32), (0, 0)
    if hole:
        land.layers[:, 95:100, 90:140] = np.nan
    p, land.spec = replace(TYPICAL, habitat={}), replace(land.spec, terms=())
    likelihood = land.likelihood()
    assert likelihood.region_is_open(0) != hole
    found = likelihood.at(p, gradient=True).animal(0)
    expected = land.twin(p).logliks(land.fixes[0])
    np.testing.assert_allclose(found.steps, expected, atol=1e-5)
    moved = land.twin(replace(p, step_shape=p.step_shape * np.exp(1e-6))).logliks(land.fixes[0])
    assert found.gradient[1] == pytest.approx((moved - expected).sum() / 1e-6, abs=2e-3)
