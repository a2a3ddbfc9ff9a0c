"""How a hindcast chooses a forecast, and widens it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rovedist.forecast.choice import chosen
from rovedist.forecast.widening import widened_ranges, widened_releases

from rovedist.forecast.metrics import Metrics
from rovedist.forecast.summary import site_summary
from rovedist.results.hindcast import MEASURES, Horizon, LaterFixes, coverage


def horizons(limits, observed=(100,) * 10):
    return [
        Horizon(f"{animal}", 30, measure, value, *limits, median=100)
        for animal, value in enumerate(observed)
        for measure in MEASURES
    ]


def test_the_sharper_forecast_is_chosen_only_if_it_holds():
    assert not chosen(horizons((50, 200)), horizons((10, 1000)), 1.0)[1]
    misses = (100,) * 8 + (201, 201)
    assert chosen(horizons((50, 200), misses), horizons((10, 1000), misses), 1.0)[1]


def test_an_animal_has_no_part_in_the_choice_that_it_is_scored_by():
    misses = (100,) * 8 + (201, 201)
    record, varies = chosen(horizons((50, 200), misses), horizons((10, 1000), misses), 1.0)
    assert varies and [it.held for it in record[::2]] == [True] * 8 + [False] * 2


@pytest.mark.parametrize("too_sure", [1, 2, 3])
def test_intervals_that_are_too_sure_are_widened_until_they_hold(too_sure):
    observed = 100 * np.exp(np.random.default_rng(1).normal(0, 0.3 * too_sure, 300))
    rows = horizons(100 * np.exp([-1.645 * 0.3, 1.645 * 0.3]), observed)
    record, factors = widened_releases(rows, 1.0)
    assert coverage(record, "area") == pytest.approx(0.9, abs=0.04)
    assert factors.get("area", 1) == pytest.approx(too_sure, rel=0.15)
    assert (record == rows) == (too_sure == 1)


def test_an_animal_is_not_widened_by_its_own_miss():
    record, factors = widened_releases(horizons((50, 200), (100, 100, 100, 800)), 1.0)
    assert factors["distance"] == pytest.approx(3) and not record[-1].held


@given(st.integers(3, 12), st.integers(0, 1000))
def test_each_animal_gets_the_choice_and_widening_of_a_record_without_it(animals, seed):
    rng = np.random.default_rng(seed)
    seen = [
        (f"{animal}", days, measure, 100 * rng.lognormal(0, 0.7))
        for animal in range(animals + 1)
        for days in range(rng.integers(1, 5))
        for measure in MEASURES
    ]
    alike, varying = (
        [Horizon(*it, 100 / factor, 100 * factor, median=100) for it in seen] for factor in (2, 3)
    )
    choices, widened = chosen(alike, varying, 1.0)[0], widened_releases(alike, 1.0)[0]
    for choice, row in zip(choices, widened, strict=True):
        others = [[it for it in rows if it.animal != row.animal] for rows in (alike, varying)]
        assert choice.upper == (300 if chosen(*others, 1.0)[1] else 200)
        needed = [abs(np.log2(it.observed / 100)) for it in others[0] if it.measure == row.measure]
        factor = np.quantile(needed, 0.9, method="weibull")
        is_poor = coverage(others[0], row.measure) < 0.8
        assert row.upper == pytest.approx(100 * 2 ** (min(factor, 5) if is_poor else 1))


def test_a_sites_limits_are_widened_about_its_median():
    metrics = [Metrics(it, it, None, None, 0, np.empty(0)) for it in (50.0, 100.0, 200.0) * 40]
    row = site_summary(metrics, {"distance": 2.0}, 1.0)
    assert [row[f"distance_m{it}"] for it in ("_lower", "", "_upper")] == [25, 100, 400]
    assert (row["home_range_km2_lower"], row["home_range_km2_upper"]) == (50, 200)


def test_maps_are_smoothed_no_more_than_the_other_animals_call_for():
    def inside(animal, blur):
        share = 0.2 + 0.6 * blur if animal else 0.0
        return LaterFixes(f"{animal}", blur, 100, share, 1.0)

    record, blur = widened_ranges(inside, 4)
    assert blur == 1.0 and [it.days for it in record] == [0.5, 1.0, 1.0, 1.0]
    assert widened_ranges(lambda *_: LaterFixes("a", 1, 100, 0.41, 0.9), 4)[1] == 0
