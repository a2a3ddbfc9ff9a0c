"""How hindcasts calibrate a release's limits, and weigh the parts of a tracked animal's map."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.forecast.calibration import Spread
from rovedist.forecast.metrics import Metrics
from rovedist.forecast.record import about_run
from rovedist.forecast.released import Outcome, scored
from rovedist.forecast.stacking import PRIOR, WIDTHS, Past, log_score, stacked
from rovedist.forecast.summary import site_summary
from rovedist.forecast.utilisation import Utilisation, Visits, values_at
from rovedist.model.grid import BLOCK
from rovedist.results.hindcast import MEASURES, Calibration, Hindcast, LaterFixes, record_of
from rovedist.store.run import Run


def outcomes(errors, medians=1000.0):
    """A forecast with a deviation of 0.5 on the log scale, and animals so many deviations off."""
    return [
        Outcome(
            f"{animal}",
            30,
            measure,
            median * np.exp(0.5 * error),
            [*median * np.exp([-1.645 * 0.5, 0, 1.645 * 0.5])],
            Spread(np.log(median), 0.5, 1.0),
        )
        for animal, (error, median) in enumerate(np.broadcast(errors, medians))
        for measure in MEASURES
    ]


@pytest.mark.parametrize(("shift", "factor"), [(0, 1), (0, 2), (0, 0.5), (1.2, 1), (-1, 1.5)])
def test_limits_are_moved_widened_or_narrowed_until_they_hold(shift, factor):
    found = scored(outcomes(np.random.default_rng(1).normal(shift, factor, 300)))
    assert found.skill("area").held == pytest.approx(0.9, abs=0.04)
    assert found.calibration["area"] == pytest.approx((shift, factor), abs=0.25)
    assert found.skill("area").width == pytest.approx(np.exp(1.645 * factor), rel=0.3)


def test_limits_hold_for_few_animals_whose_errors_are_skewed():
    rng = np.random.default_rng(1)
    studies = (scored(outcomes(1.5 * (rng.exponential(size=5) - 1))) for _ in range(200))
    assert 0.85 < np.mean([it.skill("distance").held for it in studies]) < 0.95


@given(st.integers(2, 12), st.integers(0, 1000))
def test_each_animal_gets_the_calibration_of_a_record_without_it(animals, seed):
    rows = outcomes(np.random.default_rng(seed).normal(0.5, 2, animals))
    for own, row in zip(rows, scored(rows).releases, strict=True):
        others = scored([it for it in rows if it.animal != own.animal]).calibration[own.measure]
        assert (row.lower, row.upper) == pytest.approx(own.spread.calibrated(own.quantiles, others))
        assert row.lower <= row.median <= row.upper


def test_the_record_says_whether_the_other_animals_outcomes_would_have_done_better():
    rng = np.random.default_rng(1)
    medians = 1000 * rng.lognormal(0, 1, 60)
    informed = record_of(scored(outcomes(rng.normal(size=60), medians)), released=True)
    assert informed[1] and "WORSE" not in informed[0]
    alike = np.log(1000 / medians) / 0.5 + rng.normal(0, 0.1, 60)
    misled = record_of(scored(outcomes(alike, medians)), released=True)
    assert not misled[1] and "WORSE" in misled[0]


def test_a_sites_limits_are_calibrated_and_its_median_is_not():
    metrics = [Metrics(it, it, None, None, 0, np.empty(0)) for it in (50.0, 100.0, 200.0) * 40]
    row = site_summary(metrics, {"distance": Calibration(0.0, 2.0)}, 1.0)
    limits = [row[f"distance_m{it}"] for it in ("_lower", "", "_upper")]
    assert limits == pytest.approx([25, 100, 400])
    assert (row["home_range_km2_lower"], row["home_range_km2_upper"]) == (50, 200)


def test_a_forecast_takes_the_record_of_the_nearest_horizon_and_warns_far_beyond_it(small_run):
    week = LaterFixes("a", 7, 28, 0.5, 0.95, 10, 7, 1.0, 5.0, -10.0, -10.5)
    month = replace(week, days=30, horizon=30, log_score=-11.0)
    found = Hindcast(later=[week, month], weights={7: [[1.0]], 30: [[2.0]]})
    assert [found.weights_for(days) for days in (1, 14, 15, 365)] == [[[1]], [[1]], [[2]], [[2]]]
    assert record_of(found, False, 10)[1] and "0.50 above" in record_of(found, False, 10)[0]
    assert not record_of(found, False, 20)[1] and "0.50 below" in record_of(found, False, 20)[0]
    short, far = (
        about_run(Run(small_run), Hindcast(later=[week]), None, False, it) for it in (14, 15)
    )
    assert short["hindcast_holds"] and not far["hindcast_holds"]


def test_stacking_finds_the_weights_that_the_fixes_were_drawn_with():
    rng = np.random.default_rng(1)
    true, centres = rng.dirichlet(np.ones(PRIOR.size)), 4.0 * np.arange(PRIOR.size)
    fixes = rng.normal(rng.choice(centres, (300, 40), p=true))
    densities = np.exp(-((fixes[:, None] - centres[:, None]) ** 2) / 2)
    found = stacked([(it.reshape(*PRIOR.shape, -1), np.zeros(40)) for it in densities])
    np.testing.assert_allclose(found.ravel(), true, atol=0.01)
    assert stacked([]) is PRIOR and PRIOR.sum() == pytest.approx(1)


@pytest.fixture
def past(small_run):
    study = Run(small_run).study
    return Past.of(study, study.tracks[0], 400), study, study.tracks[0]


def flat(blocks):
    return dict.fromkeys(blocks, np.zeros((BLOCK, BLOCK), np.float32))


def test_the_naive_map_is_one_of_the_mixtures(past):
    past, study, track = past
    weights = np.zeros_like(PRIOR)
    weights[2] = 1 / len(WIDTHS)
    nowhere = Visits(*np.array([[500], [500], [1]]))
    use = dict(Utilisation(past.kernels(nowhere, weights), flat).blocks())
    assert sum(it.sum(dtype=float) for it in use.values()) == pytest.approx(1, abs=1e-5)
    mapped = values_at(use, track.rows[401:], track.cols[401:]) / past.cell**2
    direct = past.naive_density(study.positions(track)[401:])
    assert np.abs(np.log(mapped / direct)).mean() < 0.1


def test_the_rival_and_the_score_are_those_of_the_reference(past, reference_data):
    past, study, track = past
    theirs = runpy.run_path(str(reference_data / "naive_forecast.py"))
    before, later = np.split(study.positions(track), [401])
    expected = theirs["log_score"](theirs["naive_density"](before, 4, later), before, later)
    assert log_score(past.naive_density(later), past.floor(later)) == pytest.approx(expected)


def test_past_fixes_where_a_new_layer_has_no_data_are_left_out(past):
    past = past[0]
    shore = past.cells[1, -1] - 3

    def flooded(blocks):
        cols = np.indices((BLOCK, BLOCK))[1]
        return {(i, j): np.where(cols + j * BLOCK < shore, np.nan, 0.0) for i, j in blocks}

    assert past.cells[1].min() < shore - 10
    here = Visits(*np.array([[0], [0], [1]]))
    use = dict(Utilisation(past.kernels(here, PRIOR), flooded).blocks())
    assert sum(it.sum(dtype=float) for it in use.values()) == pytest.approx(1, abs=1e-5)
    assert not any(use[at][np.isnan(it)].any() for at, it in flooded(use).items())
