"""Random effects and `sample`, through the commands, on synthetic animals that differ."""

import json
import shutil
from dataclasses import replace

import arviz
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.forecast.metrics import distance_and_area, settled
from rovedist.results.hindcast import MEASURES
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from tests.program import rovedist, rovedist_json

pytestmark = pytest.mark.slow

RATES = 0.008 * np.exp(np.linspace(-0.9, 0.9, 6))
MODEL = {"burn_in": "0d", "memories": ["reference"], "fixed": {"reference_learning": 0.08}}
DESIGN = Design(
    len(RATES),
    200,
    blocks=1,
    max_step=600.0,
    max_learning_distance=150.0,
    truth=tuple(replace(TRUTH, step_rate=it, baseline=0.02, working_learning=0.0) for it in RATES),
    model=MODEL | {"random": ["step_rate", "habitat.forest"]},
    optimiser={"particles": 8, "generations": 3},
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("population"), DESIGN, seed=1)


@pytest.fixture(scope="module")
def run(study):
    options = ["--out", study.with_name("run"), "--workers", 2, "--tables"]
    assert "spread.step_rate" in rovedist("fit", study, *options).stdout
    return study.with_name("run")


@pytest.fixture(scope="module")
def sampled(run):
    folder = shutil.copytree(run, run.with_name("sampled"))
    folder.with_name("priors.toml").write_text("spread.step_rate = [0, 1.5]\nstep_shape = [0.5, 2]")
    options = "--draws", 100, "--priors", folder.with_name("priors.toml"), "--workers", 2
    return folder, rovedist_json("sample", folder, *options)


@pytest.fixture(scope="module")
def sites(study):
    first = pd.read_csv(study.with_name("tracks.csv")).iloc[0]
    study.with_name("sites.csv").write_text(f"site,x,y\nA,{first.x},{first.y}\n")
    return study.with_name("sites.csv")


def test_the_population_and_each_animal_come_back(run):
    result = json.loads((run / "result.json").read_text())
    mean, spread = (result["parameters"][it] for it in ("step_rate", "spread.step_rate"))
    assert result["converged"] and mean["lower"] < 0.008 < mean["upper"]
    assert 0.2 < spread["lower"] < np.log(RATES).std(ddof=1) < spread["upper"]
    assert result["parameters"]["spread.habitat.forest"]["lower"] == 0
    assert spread["step_lower"] is None and result["df"] == 10
    assert result["aic"] == pytest.approx(20 - 2 * result["loglik"])
    own = pd.read_csv(run / "animal-effects.csv").query("parameter == 'step_rate'")
    assert ((own.lower < RATES) & (own.upper > RATES)).sum() >= 5
    assert np.corrcoef(np.log(own.estimate), np.log(RATES))[0, 1] > 0.9
    assert "spread.step_rate" in set(api.open_run(run).estimates.parameter)
    assert api.status(run)["loglik"] == result["loglik"]
    assert "marginal likelihood" in (run / "report.html").read_text()


def test_the_fit_is_the_same_anywhere_and_beats_the_pooled_one(study, run, tmp_path, no_report):
    rows = api.compare(study, tmp_path, models=["no-memory"], compute=InProcess()).rows
    assert (tmp_path / "result.json").read_text() == (run / "result.json").read_text()
    assert rows[-1].model == "random-effects" and rows[-1].delta_aic < -10


def test_simulated_animals_differ_as_the_population_does(run, tmp_path, no_report):
    folder = shutil.copytree(run, tmp_path / "run")
    api.simulate(folder, runs=8, compute=InProcess())

    def spread(model):
        tracks = (
            api.open_run(folder).simulations.query("model == @model").groupby(["animal", "run"])
        )
        return np.log(tracks.apply(lambda it: np.hypot(it.x.diff(), it.y.diff()).mean())).std()

    assert spread("memory") > 0.3 > 3 * spread("resource_only")


def test_the_posterior_opens_in_arviz_and_as_a_table(sampled):
    folder, printed = sampled
    draws = pd.read_csv(folder / "posterior.csv")
    assert printed == json.loads((folder / "posterior.json").read_text())
    assert len(draws) == 100 and printed["ess"] >= 80 and printed["counts_animals"]
    assert printed["priors"]["step_shape"] == pytest.approx([0.5, 2])
    assert (draws.reference_learning == 0.08).all()
    assert draws.step_rate.quantile(0.025) < 0.008 < draws.step_rate.quantile(0.975)
    assert draws["spread.step_rate"].quantile(0.025) > 0.2
    opened = arviz.from_netcdf(folder / "posterior.nc")
    np.testing.assert_allclose(opened.posterior["spread.step_rate"][0], draws["spread.step_rate"])
    assert float(arviz.ess(opened).step_rate) > 25
    assert api.open_run(folder).posterior.equals(draws)
    assert "The posterior" in (folder / "report.html").read_text()


def test_forecasts_draw_from_the_population_or_if_asked_from_its_posterior(
    sampled, sites, tmp_path
):
    options = {"runs": 20, "assume_memory": True, "compute": InProcess()}
    before = api.forecast(sampled[0], tmp_path, 10, sites, **options).about
    options["posterior"] = True
    after = api.forecast(sampled[0], tmp_path, 10, sites, **options).about
    assert (before["drawn_from"], after["drawn_from"]) == ("intervals", "posterior")
    assert before["spreads"]["step_rate"] > 0.3
    # A tracked animal keeps its own parameters. The ratio is about 4, and noisy with fewer runs.
    options["runs"] = 100
    wide, narrow = api.forecast(
        sampled[0], tmp_path, 10, animals=["synthetic-1", "synthetic-6"], **options
    ).sites
    assert wide["home_range_km2"] > 3 * narrow["home_range_km2"]


def test_the_hindcast_is_of_the_population(run, tmp_path, no_report):
    found = api.validate(shutil.copytree(run, tmp_path / "run"), InProcess()).hindcast
    assert len({it.animal for it in found.later}) == len(RATES)
    # Six animals cannot show a coverage, so the intervals are tried on many more of their kind.
    rates = 0.008 * np.exp(np.log(RATES).std(ddof=1) * norm.ppf((np.arange(200) + 0.5) / 200))
    truth = tuple(replace(DESIGN.truth[0], step_rate=it) for it in rates)
    design = replace(DESIGN, animals=len(rates), fixes=121, truth=truth)
    others = pd.read_csv(write_synthetic(tmp_path, design, seed=1).with_name("tracks.csv"))
    places = np.reshape([others.y, others.x], (2, len(rates), 121))
    moved = places[..., settled(121)] - places[..., :1]
    for measure, values in zip(MEASURES, distance_and_area(*moved), strict=True):
        rows = [it for it in found.releases if (it.days, it.measure) == (30, measure)]
        held = np.mean([(it.lower <= values) & (values <= it.upper) for it in rows])
        assert held == pytest.approx(0.9, abs=0.05)
    assert max(it.factor for it in found.calibration.values()) < 1.5  # or that makes them hold


def test_a_pooled_posterior_is_used_only_if_asked_for_and_with_a_warning(
    sites, tmp_path, no_report
):
    run = tmp_path / "run"
    design = replace(DESIGN, model=MODEL | {"random": []})
    api.fit(write_synthetic(tmp_path, design, seed=1), run, compute=InProcess())
    options = {"runs": 20, "assume_memory": True, "compute": InProcess()}
    pooled = api.sample(run, 100, priors={"reference_decay": [0.005, 0.1]}, compute=InProcess())
    assert not pooled.counts_animals and "POOLED" in pooled.notes[0]
    other = api.sample(run, 100, priors={"reference_decay": [0.005, 0.01]}, compute=InProcess())
    assert other.summary["reference_decay"].upper < pooled.summary["reference_decay"].upper
    before = api.forecast(run, tmp_path / "plan", 10, sites, **options).about
    assert (before["spreads"], before["drawn_from"]) == ({}, "intervals")
    after = api.forecast(run, tmp_path / "plan", 10, sites, posterior=True, **options)
    assert after.about["drawn_from"] == "posterior"
    assert any("too narrow for new ones" in line for line in after.warnings)


def test_a_poor_sample_is_refused_and_nothing_is_written(small_run, tmp_path, monkeypatch):
    folder = shutil.copytree(small_run, tmp_path / "run")
    monkeypatch.setattr("rovedist.inference.posterior.MAX_POINTS_PER_ESS", 0)
    with pytest.raises(api.RovedistError, match="too poor to use.*--priors"):
        api.sample(folder, 10_000, compute=InProcess())
    assert not list(folder.glob("posterior*")) and api.open_run(folder).posterior is None


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("reference_decay = 0.02", "two numbers"),
        ("reference_decay = ['0.1', 'a']", "two numbers"),
        ("reference_learning = [0.01, 0.1]", "not sampled"),
        ("step_shape = [0,5, 2]", "two numbers"),
    ],
)
def test_bad_priors_are_named(run, tmp_path, priors, message):
    (tmp_path / "priors.toml").write_text(priors)
    with pytest.raises(api.InputError, match=message):
        api.sample(run, priors=tmp_path / "priors.toml", compute=InProcess())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model": MODEL | {"random": ["steprate"]}}, "did you mean step_rate"),
        ({"model": MODEL | {"random": "reference_learning"}}, "is fixed, so it cannot vary"),
        ({"model": MODEL | {"random": ["working_decay"]}}, "not a parameter that can differ"),
        ({"animals": 2}, "at least 3 animals"),
    ],
)
def test_random_effects_that_cannot_be_fitted_are_refused(tmp_path, change, message):
    path = write_synthetic(tmp_path, replace(DESIGN, **change), seed=1)
    with pytest.raises(api.InputError, match=message):
        api.fit(path, tmp_path / "run", compute=InProcess())
    assert not (tmp_path / "run").exists()
