import math
import statistics
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.model.grid import MISSING, Track
from rovedist.results.patterns import Patterns, Tally, observed_cells
from rovedist.simulation.patterns import patterns_of
from rovedist.simulation.range_area import monthly_areas
from rovedist.study.load import load_study

CELL, DAY = 25.0, 86400.0
places = st.tuples(st.integers(-2, 2), st.integers(-2, 2))
walks = st.tuples(places, st.lists(st.none() | places, max_size=40), places).map(
    lambda parts: [parts[0], *parts[1], parts[2]]
)


def track_of(walk, burn_in=0):
    rows, cols = np.array([place or (MISSING, MISSING) for place in walk]).T
    return Track("a", rows, cols, burn_in=burn_in)


def observed(tracks, interval=DAY):
    return patterns_of(tracks, map(observed_cells, tracks), CELL, interval)


def spelled(tally):
    return np.repeat(tally.values, tally.counts).tolist()


def plain_patterns(walk):
    steps, turns, waits, revisits, last = [], [], [], Counter(), {}
    for time, (a, b, c) in enumerate(
        zip(walk, [*walk[1:], None], [*walk[2:], None, None], strict=True)
    ):
        if a and b:
            steps.append(CELL * math.dist(a, b))
        if a and b and c and a != b != c:
            first, second = (math.atan2(p[0] - q[0], q[1] - p[1]) for p, q in ((a, b), (b, c)))
            turn = 45 * round(math.degrees(second - first) / 45)
            turns.append(180 - (180 - turn) % 360)
        if a:
            again = time - last.get(a, time) > 1
            waits += [time - last[a]] if again else []
            revisits[a], last[a] = revisits[a] + again, time
    return steps, turns, list(revisits.values()), waits


@given(st.lists(walks, min_size=1, max_size=3))
def test_patterns_are_those_counted_fix_by_fix(animals):
    found = observed([track_of(walk) for walk in animals])
    tallies = found.steps, found.turning_angles, found.revisits_per_cell, found.days_since_visit
    for tally, parts in zip(tallies, zip(*map(plain_patterns, animals), strict=True), strict=True):
        assert spelled(tally) == pytest.approx(sorted(sum(parts, [])))
    assert Patterns.from_json(found.to_json()) == found


@given(st.lists(walks, min_size=1, max_size=3))
def test_displacement_is_the_running_mean_of_the_mean_over_animals(animals):
    found, squares = observed([track_of(walk) for walk in animals]), {}
    for walk in animals:
        for time, place in enumerate(walk):
            if place:
                squares.setdefault(time, []).append((math.dist(place, walk[0]) * CELL / 1000) ** 2)
    assert found.days == sorted(squares)
    for day, value in zip(found.days, found.displacement, strict=True):
        near = [np.mean(it) for t, it in squares.items() if abs(t - day) <= found.window_days / 2]
        assert value == pytest.approx(np.mean(near), abs=1e-12)


def test_the_window_is_five_days():
    assert observed([track_of([(0, 0)] * 200)], DAY / 4).window_days == 5


def test_a_missed_fix_makes_no_step_or_turn():
    found = observed([track_of([(0, 0), (0, 1), None, (50, 50), (49, 50), (49, 49)])])
    assert spelled(found.steps) == [25, 25, 25]
    assert spelled(found.turning_angles) == [90]  # north, then west


def test_patterns_of_a_resident_start_at_its_first_fix_after_the_burn_in():
    rest = [(3, 3), (3, 4), (3, 3), (0, 0)]
    assert observed([track_of([(0, 0), (9, 9), None, *rest], 2)]) == observed([track_of(rest)])


def test_runs_are_pooled_apart_and_seen_only_when_the_collar_gave_a_fix():
    track = track_of([(0, 0), (0, 1), None, (0, 1)])
    runs = np.array([[[0, 0, 70, 0], [0, 0, 0, 0]], [[0, 2, 70, 0], [0, 4, 0, 3]]])
    found = patterns_of([track], [runs], CELL, DAY)
    assert spelled(found.steps) == [50, 100]
    assert spelled(found.revisits_per_cell) == [0, 0, 0, 0, 1]


def test_bounds_come_from_one_run_of_each_animal():
    distances = np.arange(40)
    runs = np.zeros((2, 40, 2), int)
    runs[1, :, 1] = distances
    found = patterns_of([track_of([(0, 0), (0, 1)])] * 2, [runs, runs], 1000.0, DAY)
    means = (distances[:, None] ** 2 + distances**2) / 2
    assert found.displacement[1] == pytest.approx(means.mean())
    assert 0.03 < (means < found.lower[1]).mean() < 0.07
    assert 0.03 < (means > found.upper[1]).mean() < 0.07


@given(st.lists(st.integers(0, 9), min_size=1))
def test_a_tally_has_the_median_and_mean_of_its_values(values):
    tally = Tally(*map(list, zip(*sorted(Counter(values).items()), strict=True)))
    assert tally.quantile(0.5) == statistics.median(values)
    assert tally.mean() == pytest.approx(statistics.mean(values))


def test_the_deer_have_the_patterns_of_the_paper(reference_data):
    study = load_study(reference_data / "aspromonte" / "no-habitat.toml")
    median, mean, share, *_ = observed(study.tracks, study.interval).summary().values()
    assert (round(median, 1), round(mean, 1), round(share, 3)) == (55.9, 141.1, 0.338)


def test_monthly_areas_skip_months_with_few_fixes():
    corners = np.tile([[0, 0, 4, 4], [0, 2, 2, 0]], 70)[:, None]
    cells, seen = np.concatenate([corners, 3 * corners], axis=1), np.ones(280, bool)
    assert np.array(monthly_areas(cells, seen, 6 * 3600)).tolist() == [[8, 72], [8, 72]]
    seen[:61] = False
    assert len(monthly_areas(cells, seen, 6 * 3600)) == 1
