import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from rovedist.simulation.range_area import convex_areas


@given(st.integers(0, 2**32), st.integers(1, 200), st.sampled_from([1, 2, 5, 1000]), st.booleans())
def test_areas_are_those_of_the_hull_of_all_the_nearer_fixes(seed, fixes, side, in_line):
    x, y = np.random.default_rng(seed).integers(side, size=(2, 4, fixes))
    y = 2 * x if in_line else y
    for area, points in zip(convex_areas(x, y), np.dstack([x, y]), strict=True):
        away = np.hypot(*(points - points.mean(axis=0)).T)
        nearer = points[away <= np.quantile(away, 0.95)]
        assert area == pytest.approx(shapely.MultiPoint(nearer).convex_hull.area)
