"""Each vector operation against numpy."""

import numba
import numpy as np
import pytest

from rovedist.model.kernels import vector as v

TEMPLATES = {np.float32: v.single_tile, np.float64: v.double_tile}
PRECISIONS = pytest.mark.parametrize("precision", list(TEMPLATES))


def applied(operation, *arrays):
    """The result of an operation on tiles, for each 64 values of the arrays."""
    template, operation = TEMPLATES[arrays[0].dtype.type], numba.njit(operation)

    @numba.njit
    def each(first, second, out):
        for at in range(0, len(out), v.LANES):
            a, b = v.load(first, (at,), template()), v.load(second, (at,), template())
            v.store(out, (at,), operation(a, b))

    out = np.empty_like(arrays[0])
    each(arrays[0], arrays[-1], out)
    return out


def numbers(precision):
    return np.random.default_rng(1).normal(size=(2, v.LANES)).astype(precision)


@PRECISIONS
def test_arithmetic_works_lane_by_lane_and_with_scalars(precision):
    def formula(a, b):
        return (a - 2) * b / (3.0 + a * a) + (1 - b) * 0.5

    a, b = numbers(precision)
    np.testing.assert_allclose(
        applied(formula, a, b), formula(a, b), atol=4 * np.finfo(a.dtype).eps
    )


@PRECISIONS
def test_choices_between_lanes(precision):
    a, b = numbers(precision)
    a[::5], a[1] = np.nan, -np.inf
    found = applied(lambda a, b: v.maximum(a, b) + 4 * v.fill_nan(a, 7.0), a, b)
    np.testing.assert_allclose(found, np.fmax(a, b) + 4 * np.where(np.isnan(a), 7, a), rtol=1e-6)
    found = applied(lambda a, b: v.where(v.lanes_above(a, b), a, 2 * b), a, b)
    np.testing.assert_array_equal(found, np.where(a > b, a, 2 * b))


def test_sets_of_lanes_and_sums_over_them():
    @numba.njit
    def summary(values, folded):
        tile = v.load(values, (0,), v.single_tile())
        v.store(folded, (0,), v.fold(v.convert(tile, v.double_tile()), v.double_line()))
        lanes = v.lanes_above(tile, 1.0)
        return lanes, v.first_lane(lanes), v.total(tile), v.largest(tile)

    values, folded = numbers(np.float32)[0], np.empty(8)
    values[-1] = 5
    above = np.flatnonzero(values > 1).tolist()
    expected = sum(1 << lane for lane in above), above[0], pytest.approx(values.sum(), 1e-5), 5
    assert summary(values, folded) == expected
    np.testing.assert_allclose(folded, values.astype(float).reshape(8, 8).sum(axis=0))


def test_tiles_are_loaded_turned_and_stored_by_rows():
    @numba.njit
    def moved(source, out):
        tile = v.load_tile(source, (1, 2, 3), v.single_tile())
        tile = (tile + v.load_flat_tile(source, 159, tile)) / 2
        v.prefetch(source, (0, 0, 0))
        v.store_tile(out, (0, 1, 2), v.transpose(tile))
        v.store_tile(out, (1, 0, 0), v.load_repeated(source, (0, 4, 5), tile))
        v.store_tile(out, (2, 0, 0), 10 * v.row_numbers(tile) + v.column_numbers(tile))
        return v.total(v.load_tile(source, (1, 9, 12), v.one_cell()))

    source, out = np.arange(260.0).reshape(2, 10, 13), np.zeros((3, 9, 11), np.float32)
    expected = out.copy()
    expected[0, 1:, 2:10], expected[1, :8, :8] = source[1, 2:, 3:11].T, source[0, 4, 5:]
    expected[2, :8, :8] = np.add.outer(10 * np.arange(8), np.arange(8))
    assert moved(source, out) == 259
    np.testing.assert_array_equal(out, expected)


@PRECISIONS
def test_exp_is_accurate_within_its_limits_and_flat_beyond(precision):
    low, high = v.EXP_LIMITS[np.finfo(precision).bits]
    x = np.linspace(low + 1e-3, high, 64_000).astype(precision)
    x[:4] = -np.inf, np.nan, low - 1, np.inf
    found = applied(lambda a, _: v.exp(a), x)
    assert not found[:3].any() and found[3] == found[-1]
    allowed = 1.2e-7 + np.finfo(precision).eps * (1 + abs(x[4:]) / 30)
    assert (abs(found[4:] / np.exp(x[4:].astype(float)) - 1) <= allowed).all()


def test_the_quick_bounds_lie_on_their_sides_and_close_by():
    x = np.linspace(*v.EXP_LIMITS[32], 64_000).astype(np.float32)
    excess = np.log(applied(lambda a, _: v.exp_above(a), x).astype(float)) - x
    shortfall = x - applied(lambda a, _: v.log_below(a), np.exp(x))
    for gap in (excess, shortfall):
        assert gap.min() >= 0 and gap.max() <= v.ROUGHNESS
    np.testing.assert_array_equal(applied(lambda a, _: v.sqrt(a * a), x), abs(x))


def test_aligned_arrays_start_on_a_cache_line():
    assert all(v.aligned((3, n), np.float32).ctypes.data % v.CACHE_LINE == 0 for n in range(1, 30))


@pytest.mark.parametrize(
    ("access", "last"),
    [
        (lambda a, i, j: v.total(v.load(a, (i, j), v.single_line())), (9, 4)),
        (lambda a, i, j: v.store(a, (i, j), v.single_line()), (9, 4)),
        (lambda a, i, j: v.total(v.load_tile(a, (i, j), v.single_tile())), (2, 12)),
        (lambda a, i, j: v.total(v.load_flat_tile(a, 52 * (i + j), v.single_tile())), (1, 0)),
        (lambda a, i, j: v.store_tile(a, (i, j), v.single_tile()), (2, 12)),
        (lambda a, i, j: v.total(v.load_repeated(a, (i, j), v.single_tile())), (9, 12)),
    ],
)
def test_with_bounds_checks_no_lane_may_leave_its_array(access, last):
    checked, array = numba.njit(boundscheck=True)(access), np.zeros((10, 20), np.float32)
    checked(array, 0, 0)
    checked(array, *last)
    for outside in [(-1, 0), (0, -1), (last[0] + 1, last[1]), (last[0], last[1] + 1)]:
        with pytest.raises(IndexError):
            checked(array, *outside)
