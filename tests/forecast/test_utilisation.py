"""The map of expected use and the summaries, on made-up fixes whose truth is known."""

import json

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from rovedist.forecast.metrics import Metrics
from rovedist.forecast.ranges import range_of
from rovedist.forecast.summary import ranking, site_summary
from rovedist.forecast.utilisation import Utilisation, Visits, thresholds, widening_kernels
from rovedist.model.grid import BLOCK, Grid
from rovedist.report.ranges import write_ranges
from rovedist.simulation.range_area import convex_areas


def landscape(score):
    def read(blocks):
        rows, cols = np.indices((BLOCK, BLOCK))
        return {(i, j): score(rows + i * BLOCK, cols + j * BLOCK).astype("f4") for i, j in blocks}

    return read


def visits_of(cells):
    rows, cols = np.round(cells).astype(np.int64).T
    return Visits.total([Visits(rows, cols, np.ones(len(rows), np.int64))])


def utilisation_of(visits, start, runs, read):
    use = Utilisation(widening_kernels(visits, start, runs), read)
    return dict(use.with_habitat_of(visits, start))


def stripes(rows, cols):
    return np.where(rows < -5, np.nan, cols // 7 % 2)


@given(
    st.lists(st.tuples(st.integers(-5, 150), st.integers(-150, 150)), min_size=1, max_size=5),
    st.integers(2, 10_000),
)
def test_use_sums_to_one_covers_the_fixes_and_avoids_the_sea(cells, runs):
    use = utilisation_of(visits_of(cells), (0, 0), runs, landscape(stripes))
    assert sum(values.sum(dtype=float) for values in use.values()) == pytest.approx(1, abs=1e-5)
    scores = landscape(stripes)(use)
    assert not any(use[block][np.isnan(scores[block])].any() for block in use)
    assert all(use[r // BLOCK, c // BLOCK][r % BLOCK, c % BLOCK] > 0 for r, c in cells)


@pytest.mark.parametrize("runs", [100, 1500])
def test_ranges_do_not_grow_with_the_runs(runs):
    """Each animal keeps to four small patches, drawn from a normal with a deviation of 60 cells."""
    rng = np.random.default_rng(runs)
    cells = rng.normal(0, 60, (4 * runs, 1, 2)) + rng.normal(0, 1, (4 * runs, 20, 2))
    flat = landscape(lambda rows, cols: 0 * rows)
    use = utilisation_of(visits_of(cells.reshape(-1, 2)), (-70, 1000), runs, flat)
    for share, level in zip((0.5, 0.95), thresholds(use, (0.5, 0.95)), strict=True):
        area = range_of(use, level, Grid(0, 0, 1, 0, 0, None))
        assert area.area == pytest.approx(-2 * np.pi * 60**2 * np.log(1 - share), rel=0.15)
        assert area.centroid.distance(shapely.Point(1000, 70)) < 12


def test_smoothing_keeps_the_preference_for_habitat():
    rng = np.random.default_rng(1)
    cells = np.abs(rng.normal(0, 100, (4000, 2))).round()
    cells = cells[rng.random(4000) < np.where(stripes(*cells.T), 1, 0.1)]
    use = utilisation_of(visits_of(cells), (0, 0), 100, landscape(stripes))
    scores = landscape(stripes)(use)
    share = sum(use[block][scores[block] == 1].sum() for block in use)
    assert share == pytest.approx(stripes(*cells.T).mean(), abs=0.01)


@given(
    st.lists(st.floats(0, 1, width=32), min_size=1, max_size=40).filter(any),
    st.sampled_from([0.01, 0.5, 0.95]),
)
def test_a_threshold_is_that_of_the_sorted_cells(values, share):
    rng = np.random.default_rng(1)
    cells = (rng.choice(values, (3, 500)) * rng.choice([1, 1.0001, 1.001], (3, 500))).astype("f4")
    cells[0, 0] = max(values)
    falling = np.sort(cells, axis=None)[::-1]
    running = np.cumsum(falling, dtype=float)
    expected = falling[np.searchsorted(running, share * running[-1])]
    assert thresholds({(0, j): it for j, it in enumerate(cells)}, [share]) == [expected]


def test_visits_add_up_by_cell_on_all_sides_of_the_start():
    cells = np.random.default_rng(1).integers(-3, 4, (600, 2)) * 10_000
    total = Visits.total([visits_of(part) for part in np.split(cells, 3)])
    expected, counts = np.unique(cells, axis=0, return_counts=True)
    assert np.array_equal(total, [*expected.T, counts])


def test_home_range_leaves_out_excursions():
    x, y = np.tile([[0.0, 100, 100, 0], [0, 0, 50, 50]], 25)
    assert convex_areas(np.append(x, [900, -900])[None], np.append(y, [900, -900])[None]) == [5000]
    assert convex_areas(np.zeros((1, 1)), np.zeros((1, 1))) == [0]


def test_limits_of_animals_and_of_their_median():
    """Tables give the 40th and 61st of 100 values as the 95% limits of a median."""
    row = site_summary(
        [Metrics(n, 0, None, None, 0, np.empty(0)) for n in range(100, 0, -1)], {}, 1.0
    )
    ends = ("", "_lower", "_upper", "_median_lower", "_median_upper")
    assert [row[f"distance_m{end}"] for end in ends] == pytest.approx([50.5, 3.475, 97.525, 40, 61])
    assert "stays_inside" not in row


def test_ranking_is_no_surer_than_the_coefficients():
    used = np.array([0.0, 1.0]).reshape(2, 1, 1).repeat(500, axis=1)
    draws = np.random.default_rng(1).normal(1, 1, (4000, 1))
    _, better = ranking(dict(enumerate(used)), np.zeros(1), np.ones(1), draws, seed=1)
    assert (better["rank"], better["habitat_score"]) == (1, 1)
    assert better["chance_best"] == pytest.approx(0.84, abs=0.02)
    assert better["habitat_score_lower"] == pytest.approx(1 - 1.96, abs=0.1)


def test_sites_that_cannot_be_told_from_the_first_are_tied_with_it():
    rng = np.random.default_rng(1)
    used = {at: rng.normal(mean, 1, (400, 1)) for at, mean in enumerate([1.0, 0.98, 0.5, 1.0])}
    rows = [*ranking(used, np.zeros(1), np.ones(1), np.ones((1000, 1)), seed=1)]
    assert [it["tied_with_best"] for it in rows] == [True, True, False, True]
    assert sum(it["chance_best"] for it in rows) == pytest.approx(1)
    twins = ranking({0: used[0], 1: used[0]}, np.zeros(1), np.ones(1), np.ones((9, 1)), seed=1)
    assert [(it["rank"], it["chance_best"]) for it in twins] == [(1, 0.5)] * 2


def test_range_is_cut_at_the_antimeridian(tmp_path):
    fiji = shapely.MultiPolygon([shapely.box(810_000, 8_130_000, 830_000, 8_140_000)])
    write_ranges(tmp_path / "a.geojson", "a", {95: fiji}, Grid(0, 0, 25, 0, 0, "EPSG:32760"))
    feature = json.loads((tmp_path / "a.geojson").read_text())["features"][0]
    parts = shapely.geometry.shape(feature["geometry"]).geoms
    assert sorted(round(part.centroid.x) for part in parts) == [-180, 180]
    assert all(part.exterior.is_ccw and part.length < 1 for part in parts)
