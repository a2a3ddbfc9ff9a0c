"""Curves of habitat selection and their calibration, on animals whose true curves are known."""

import numpy as np
import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.results import tables
from rovedist.study.calendar import daily_waves
from tests.curves import fitted, two_peaks, write_curved

HERE = {"compute": InProcess()}
DAILY = {"habitat.forest:daily.cos24": 0.8, "habitat.forest:daily.sin12": -0.5}


def test_a_smooth_term_finds_two_peaks_that_the_calibration_misses_in_a_line(tmp_path):
    path = write_curved(tmp_path, 1, {"habitat.peaks": 1.0}, fixes=700)
    result, _ = fitted(path, "smooth", habitat=["s(slope, 6)"])
    curve = tables.responses(result).frame()
    true = two_peaks(curve.value) - two_peaks(0.0)
    assert ((curve.lower <= true) & (true <= curve.upper)).mean() > 0.7
    assert np.abs(curve.log_rss - true).mean() < 0.15 and not result.misfits
    straight, _ = fitted(path, "straight", habitat=["slope"])
    assert any("values of slope leave" in it and '"s(slope)"' in it for it in straight.misfits)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, truth = tmp_path_factory.mktemp("daily"), {"habitat.peaks": 1.0, "habitat.forest": 0.4}
    habitat = ["s(slope)", "slope:twilight", "forest", "forest:daily"]
    path = write_curved(folder, 1, truth | DAILY, 3, 500, hours=2, habitat=habitat)
    api.fit(path, folder / "run", **HERE)
    return folder / "run"


@pytest.mark.slow
def test_the_table_has_each_level_and_the_selection_through_the_day(run):
    table = pd.read_csv(run / "responses.csv")
    assert set(table.query("layer == 'slope'").level) == {"twilight=false", "twilight=true"}
    day = table.query("layer == 'forest' and value == 1").dropna()
    assert list(day.level) == [f"hour={it}" for it in range(24)]
    waves = daily_waves(np.arange(24.0))
    true = 0.4 + 0.8 * waves["daily.cos24"] - 0.5 * waves["daily.sin12"]
    assert np.corrcoef(day.log_rss, true)[0, 1] > 0.85
    assert ((day.lower < true) & (true < day.upper)).mean() > 0.7
    page = (run / "report.html").read_text()
    assert all(
        it in page for it in ("natural cubic spline with 4", "local solar time", "within 6°")
    )
    assert api.loglik(run.with_name("study.toml"), run / "params.toml").loglik == pytest.approx(
        api.open_run(run).result.fit.loglik
    )


@pytest.mark.slow
def test_a_forecast_needs_no_values_for_the_time_of_day(run, tmp_path):
    (tmp_path / "sites.csv").write_text("site,x,y\nA,4301600,2998400\n")
    options = {"days": 10, "sites": tmp_path / "sites.csv", "runs": 6, **HERE}
    found = api.forecast(run, tmp_path / "plan", **options)
    assert not any("Covariate" in it for it in found.warnings)
    assert found.sites[0]["novel_habitat"] < 0.05
    with pytest.raises(api.InputError, match="not in the fit"):
        api.forecast(run, tmp_path / "held", covariates={"daily.sin24": 1}, **options)
