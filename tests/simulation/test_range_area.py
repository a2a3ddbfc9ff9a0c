import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from rovedist.simulation.range_area import convex_areas


@given(st.integers(0, 2**32), st.integers(1, 200), st.sampled_from([1, 2, 5, 1000]), st.booleans())
def test_areas_are_those_of_the_hull_of_all_the_nearer_fixes(seed, fixes, side, in_line):
    x, y = np.random.default_rng(seed).integers(side, size=(2, 4, fixes))
    y = 2 * x if in_line else y
    for area, points in zip(convex_areas(x, y), np.dstack([x, y]), strict=True):
        away = np.hypot(*(points - points.mean(axis=0)).T)
        nearer = points[away <= np.quantile(away, 0.95)]
        flat = np.linalg.matrix_rank(nearer - nearer[0]) < 2
        assert area == pytest.approx(0 if flat else ConvexHull(nearer).volume)


def test_a_thin_range_with_many_fixes_in_the_same_cells():
    rng = np.random.default_rng(1)
    core = rng.normal(0, 1.5, (2, 3000, 110)).round()
    trips = rng.integers(-50, 50, (3000, 10))
    x, y = np.concatenate([core, [-trips // 3 + rng.integers(6, size=trips.shape), trips]], axis=2)
    for area, points in zip(convex_areas(x, y), np.dstack([x, y]), strict=True):
        away = np.hypot(*(points - points.mean(axis=0)).T)
        assert area == pytest.approx(ConvexHull(points[away <= np.quantile(away, 0.95)]).volume)
