"""A synthetic study with every option, through every command."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.fitting.tasks import evaluate_piece
from rovedist.inference.state_order import in_order
from rovedist.simulation.seasonal import OPTIONS, truth_of, write_seasonal
from rovedist.simulation.synthetic import Design
from rovedist.study.likelihood import likelihood_of
from rovedist.study.models import spaces_of
from tests.program import rovedist, rovedist_json

pytestmark = pytest.mark.slow

FIXED = {"working_learning": 0.0, "reference_learning": 0.08}
DESIGN = Design(
    4,
    300,
    blocks=2,
    max_step=900.0,
    max_learning_distance=150.0,
    model={"burn_in": "0d", "fixed": FIXED},
    optimiser={"particles": 6, "generations": 2},
)
HERE = {"compute": InProcess()}


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    design = replace(DESIGN, truth=replace(DESIGN.truth, working_learning=0.0))
    return write_seasonal(tmp_path_factory.mktemp("seasonal"), design, list(OPTIONS), seed=1)


@pytest.fixture(scope="module")
def run(study):
    rovedist("fit", study, "--out", study.with_name("run"), "--workers", 2)
    return study.with_name("run")


@pytest.fixture
def sites(tmp_path):
    (tmp_path / "sites.csv").write_text("site,x,y\nA,4303000,2997000\n")
    return tmp_path / "sites.csv"


def test_the_fit_on_workers_finds_the_truth_and_its_files_agree(study, run):
    opened = api.open_run(run)
    fit, table = opened.result.fit, opened.estimates.set_index("parameter")
    assert fit.converged and fit.loglik > api.loglik(study, study.with_name("truth.toml")).loglik
    truth = {n: v for n, v in truth_of(DESIGN, OPTIONS).items() if n in fit.space.names}
    covered = [not (table.lower[n] > v or table.upper[n] < v) for n, v in truth.items()]
    assert len(covered) == 19 and sum(covered) >= 15
    assert rovedist_json("loglik", study, run / "params.toml")["loglik"] == pytest.approx(
        fit.loglik
    )
    assert table.estimate["mean_step[state=1]"] < table.estimate["mean_step[state=2]"]
    female, male = (table.estimate[f"reference_decay[sex={sex}]"] for sex in "fm")
    assert table.estimate["difference.reference_decay[sex=m]-[sex=f]"] == pytest.approx(
        male - female
    )
    assert "Only two animals have steps at sex=f" in " ".join(opened.result.verdict)
    assert {"states", "responses", "estimates"} <= {it.stem for it in run.glob("figures/*.png")}


def test_decoded_states_tell_short_steps_from_long_ones(run):
    states, opened = pd.read_csv(run / "states.csv"), api.open_run(run)
    assert len(states) == opened.study.n_steps and list(opened.states.state) == list(states.state)
    lengths = np.hypot(*(states.groupby("animal")[axis].diff(-1) for axis in "xy"))
    assert 1.5 * lengths[states.state == 1].mean() < lengths[states.state == 2].mean()
    assert np.mean((states.state_2_chance > 0.5) == (states.state == 2)) > 0.8


@pytest.mark.parametrize("learning", ["saturating", "linear"])
def test_swapped_states_are_the_same_model_and_are_put_back(run, learning):
    opened = api.open_run(run)
    study = replace(opened.study, model=replace(opened.study.model, learning=learning, fixed={}))
    space, values = spaces_of(study)["full"], opened.result.fit.values
    x = space.point(
        {
            n.translate(str.maketrans("12", "21")) if "state" in n else n: v
            for n, v in values.items()
        }
    )
    ordered = in_order(space, x)
    assert in_order(space, ordered) is ordered and not np.allclose(x, ordered)
    before, after = (api.loglik(study, space.parameters(it)).loglik for it in (x, ordered))
    assert after == pytest.approx(before, abs=0.01)


@pytest.mark.parametrize("model", ["full", "one-state", "without-sex", "no-dates", "fixed-centre"])
def test_gradients_on_the_searchs_scales_match_differences(run, model):
    study = api.open_run(run).study
    space, likelihood = spaces_of(study)[model], likelihood_of(study)

    def value(x, gradient=False):
        return evaluate_piece(likelihood, space.request(x, 1e-5, gradient, ""), [0, 1]).value

    x = space.typical()
    changes = [
        (value(x + 0.01 * it).loglik - value(x - 0.01 * it).loglik) / 0.02 for it in np.eye(len(x))
    ]
    np.testing.assert_allclose(
        space.by_coordinates(x, value(x, True)).gradient, changes, rtol=0.003, atol=0.05
    )


def test_compare_simulate_and_validate(study, run, tmp_path):
    run = shutil.copytree(run, tmp_path / "run")
    models = ["no-turning", "one-state", "no-dates", "without-sex"]
    rows = {it.model: it for it in api.compare(study, run, models=models, **HERE).rows}
    assert all(it.converged for it in rows.values())
    assert [rows["full"].df - rows[it].df for it in models] == [2, 6, 0, 1]
    assert min(rows[it].delta_aic for it in models[:2]) > 10 and rows["no-dates"].delta_aic > 0
    patterns = api.simulate(run, 4, **HERE).to_json()
    assert patterns["memory"]["mean_step"] == pytest.approx(
        patterns["observed"]["mean_step"], rel=0.25
    )
    female = api.validate(run, **HERE).animals[0]
    assert (
        "reference_decay[sex=f]" in female.own.estimates
        and "reference_decay[sex=m]" not in female.own.estimates
    )
    assert female.memory > female.resource_only


def test_a_forecast_compares_release_dates_and_says_what_it_assumed(run, sites, tmp_path):
    dates = ["--release-date", "2024-03-05", "--release-date", "2031-04-20"]
    found = rovedist_json(
        "forecast",
        run,
        "--sites",
        sites,
        "--days",
        10,
        "--runs",
        6,
        "--out",
        tmp_path / "a",
        "--workers",
        1,
        "--assume-memory",
        *dates,
    )
    assert [(it["site"], it["release_date"]) for it in found["sites"]] == [
        (f"A {it}", it) for it in dates[1::2]
    ]
    assert found["sites"][0]["habitat_score"] != found["sites"][1]["habitat_score"]
    said = " ".join(found["warnings"])
    assert all(
        it in said for it in ("repeats the same season", "mixed in sex", "warmth is taken from")
    )
    assert "NO map" not in said


def test_a_forecast_takes_a_group_covariates_other_maps_and_tracked_animals(
    study, run, sites, tmp_path
):
    def forecast(name, **options):
        options = {"sites": sites, "runs": 4, "assume_memory": True} | options
        return api.forecast(run, tmp_path / name, 10, **options, **HERE)

    def habitat(name, **options):
        return forecast(name, **options).sites[0]["habitat_score"]

    usual = forecast("usual")
    assert "The release is on 2024-03-0" in usual.warnings[0]
    copy = shutil.copytree(study.with_name("greenness"), tmp_path / "copy")
    assert habitat("copied", layers={"greenness": copy}) == pytest.approx(
        usual.sites[0]["habitat_score"]
    )
    assert habitat("f", group={"sex": "F"}) != habitat("m", group={"sex": "m"})
    assert "BEYOND the values" in " ".join(forecast("hot", covariates={"warmth": "40"}).warnings)
    assert forecast("on", sites=None, animals=["synthetic-2"]).sites[0]["range_95_km2"] > 0
    for options, said in [
        ({"group": {"sex": "x"}}, "has sex=f, sex=m"),
        ({"covariates": {"snow": 1}}, "which has warmth"),
        ({"covariates": {"warmth": "hot"}}, "needs a number"),
        ({"release_dates": ["01/04/2025"]}, "write it like 2025-04-01"),
    ]:
        with pytest.raises(api.InputError, match=said):
            forecast("wrong", **options)


def test_a_run_goes_on_with_moved_files_and_refuses_other_sexes(study, run, tmp_path):
    moved = shutil.copytree(study.parent, tmp_path / "moved")
    assert api.fit(moved / "study.toml", moved / "run", **HERE).fit == api.open_run(run).result.fit
    (moved / "animals.csv").write_text(
        "animal,sex\n" + "".join(f"synthetic-{i + 1},{'ffmm'[i]}\n" for i in range(4))
    )
    with pytest.raises(api.InputError, match="differs from this one in its tracks"):
        api.fit(moved / "study.toml", moved / "run", **HERE)


def test_init_finds_dated_and_vector_layers(study, tmp_path):
    layers = [
        "--layer",
        f"green={study.parent}/greenness/*.tif",
        "--layer",
        f"road={study.parent}/roads.geojson",
    ]
    more = [
        "--animals",
        study.with_name("animals.csv"),
        "--covariate",
        "warmth",
        "--out",
        tmp_path / "s.toml",
    ]
    rovedist("init", study.with_name("tracks.csv"), *layers, *more)
    text = (
        (tmp_path / "s.toml")
        .read_text()
        .replace("# [model.by]", "[model.by]")
        .replace("# sex =", "sex =")
    )
    (tmp_path / "s.toml").write_text(text)
    checked = api.check(tmp_path / "s.toml").study
    assert checked.model.dated == (0,) and checked.bands[1].unit == "m"
    assert "reference_decay[sex=m]" in checked.model.names
