import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import stats

from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.forecast import forecast
from rovedist.commands.loglik import loglik
from rovedist.commands.validate import validate
from rovedist.forecast.metrics import distance_and_area
from rovedist.progress import Progress
from rovedist.report.validation import validation_text
from rovedist.results.validation import refits_of, validation_of
from rovedist.simulation.synthetic import Design, write_synthetic
from rovedist.store.run import Run
from rovedist.study.load import load_study
from rovedist.study.study import Optimiser
from tests.program import rovedist

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(small_run, tmp_path_factory):
    folder = shutil.copytree(small_run, tmp_path_factory.mktemp("validated") / "run")
    assert "Resource-only" in rovedist("validate", folder, "--workers", 2).stdout
    return Run(folder)


def part(study, animals):
    tracks = tuple(study.tracks[animal] for animal in animals)
    return replace(study, tracks=tracks, optimiser=Optimiser(generations=2))


def test_an_animal_is_scored_by_the_fit_to_the_others(run, small_study, tmp_path):
    study = load_study(small_study)
    # Two animals alone can have a second optimum, at which working memory lasts.
    model = replace(study.model, bounds={"working_decay": (0.05, 1.0)}, choose_memories=False)
    brief = replace(study, model=model)
    others = fit(part(brief, [1, 2]), tmp_path, compute=InProcess()).fit
    expected = loglik(part(study, [0]), others.parameters).loglik
    table = pd.read_csv(run.folder / "held-out.csv")
    assert table.memory[0] == pytest.approx(expected, abs=0.5)
    assert (table.memory > table[["resource_only", "fixed_centre"]].max(axis=1)).all()
    pooled = [loglik(part(study, [it]), run.fit().parameters).loglik for it in range(3)]
    assert (table.memory < pooled).all()


def test_tables_are_written_when_ready_and_a_stopped_command_goes_on(run, small_run, tmp_path):
    folder, tables = shutil.copytree(small_run, tmp_path / "run"), {}

    class StopsInTheHindcast(Progress):
        def update(self, stage, done, expected, best=None):
            assert done <= expected
            tables[stage] = {it.name for it in folder.glob("*.csv")}
            if stage == "releases" and done:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        validate(folder, InProcess(), StopsInTheHindcast())
    first = tables["fitting the rivals"]
    assert tables["each animal alone"] - first == {"held-out.csv", "between-animals.csv"}
    assert tables["releases"] - tables["each animal alone"] == {"by-animal.csv"}
    validate(folder, InProcess())
    for name in ("held-out.csv", "by-animal.csv", "hindcast.csv", "later-fixes.csv"):
        assert (folder / name).read_text() == (run.folder / name).read_text()


def test_many_animals_are_left_out_in_twenty_folds(tmp_path, monkeypatch, no_report):
    monkeypatch.setattr("rovedist.forecast.hindcast.PLAN_STARTS", 10)
    monkeypatch.setattr("rovedist.forecast.released.REPLICATES", 20)
    monkeypatch.setattr("rovedist.forecast.tracked.REPLICATES", 5)
    design = Design(23, 45, blocks=2, max_step=1200.0, model={"memories": [], "random": []})
    study = load_study(write_synthetic(tmp_path / "study", design, seed=1))
    pooled = fit(study, tmp_path / "run", compute=InProcess()).fit
    found = validate(tmp_path / "run", InProcess())
    assert found.folds == 20 and "other 19 of 20 folds" in validation_text(found).replace("\n ", "")
    pair = next(it for it in refits_of(Run(tmp_path / "run")).folds if len(it) == 2)
    others = part(study, [it for it in range(23) if it not in pair])
    parameters = fit(others, tmp_path / "others", compute=InProcess()).fit.parameters
    for animal in pair:
        expected = loglik(part(study, [animal]), parameters).loglik
        assert found.animals[animal].resource_only == pytest.approx(expected, abs=0.05)
    by_refits, first_order = found.between_animals["step_rate"], pooled.estimates["step_rate"]
    width = first_order.upper - first_order.lower
    assert by_refits.upper - by_refits.lower == pytest.approx(width, rel=0.3)
    names = [track.animal for track in study.tracks if len(track.rows) == design.fixes]
    assert [it.animal for it in found.hindcast.releases[::2]] == names and len(names) > 20
    assert {it.animal for it in found.hindcast.later} >= {*names}


def test_own_fits_are_those_of_each_animal_alone(run, small_study, tmp_path):
    fit(part(load_study(small_study), [2]), tmp_path, compute=InProcess())
    (alone,) = validate(tmp_path, InProcess()).animals
    assert validation_of(run).animals[2].own.loglik == pytest.approx(alone.own.loglik, abs=0.05)
    assert alone.memory is None


def test_the_true_model_is_calibrated(run):
    calibration = validation_of(run).calibration["memory"]
    assert stats.chisquare(run.study.n_steps * np.array(calibration.ranks)).pvalue > 1e-4
    np.testing.assert_allclose(calibration.observed[2:-2], calibration.predicted[2:-2], atol=26)


def test_an_animal_alone_at_its_level_is_predicted_without_its_own_estimate(small_study, tmp_path):
    study = shutil.copytree(small_study.parent, tmp_path / "study") / "study.toml"
    study.with_name("animals.csv").write_text(
        "animal,age\nsynthetic-1,old\nsynthetic-2,old\nsynthetic-3,none"
    )
    text = study.read_text().replace("[tracks]", '[tracks]\nanimals = "animals.csv"')
    study.write_text(
        text.replace("[model]", '[model]\nmemories = []\nby = { age = ["step_rate"] }')
    )
    result = fit(study, tmp_path / "run", compute=InProcess())
    found = validate(tmp_path / "run", compute=InProcess())
    assert found.between_animals["step_rate[age=none]"].lower is None
    others = fit(_without_third(study), tmp_path / "two", compute=InProcess())
    alone = np.nansum(loglik(_without_third(study, keep=True), others.fit.parameters).steps)
    assert result.fit.converged and found.animals[2].resource_only == pytest.approx(alone, abs=0.5)


def _without_third(study, keep=False):
    """Without the levels; or with `keep` the third animal alone."""
    names = '["synthetic-1", "synthetic-2"]' if keep else '["synthetic-3"]'
    text = study.read_text().replace('by = { age = ["step_rate"] }', "")
    (path := study.with_name(f"{keep}.toml")).write_text(
        text.replace("[tracks]", f"[tracks]\nexclude = {names}")
    )
    return path


def test_the_hindcast_measures_each_animal_as_a_forecast_would(run, tmp_path):
    table, later = (pd.read_csv(run.folder / name) for name in ("hindcast.csv", "later-fixes.csv"))
    assert list(table) == ["animal", "days", "measure", "observed", "lower", "upper"]
    assert sorted(set(table.days)) == [7, 14, 30, 60, 90] and len(table) == 30
    fixes = run.study.fixes.query("animal == 'synthetic-2'")
    late = fixes[61:121][["x", "y"]] - fixes.iloc[0][["x", "y"]].astype(float)
    away = np.hypot(*(late - late.mean()).to_numpy().T)
    area = (
        shapely.MultiPoint(late[away <= np.quantile(away, 0.95)].to_numpy()).convex_hull.area / 1e6
    )
    observed = table.query("animal == 'synthetic-2' and days == 30").observed
    assert list(observed) == pytest.approx([np.hypot(*late.median()), area])
    assert table.observed.between(table.lower, table.upper).mean() > 0.6
    # The intervals span the outcomes under the true parameters, and the doubt about those.
    design = Design(200, 121, blocks=2, max_step=1200.0, max_learning_distance=300.0)
    true = pd.read_csv(write_synthetic(tmp_path, design, seed=1).with_name("tracks.csv"))
    places = true[["x", "y"]].to_numpy().T.reshape(2, design.animals, -1)
    limits = np.quantile(
        distance_and_area(*places[..., 61:] - places[..., :1]), [0.05, 0.95], axis=1
    )
    widths = np.log(table.upper / table.lower)[table.days == 30].to_numpy().reshape(-1, 2)
    factors = [it.factor for it in validation_of(run).hindcast.calibration.values()]
    ratios = widths.mean(axis=0) / factors / np.log(limits[1] / limits[0])
    assert max(factors) < 1.6  # for three animals, whose errors say little
    assert ratios.min() > 0.85 and ratios.max() < 1.5
    month = later.query("horizon == 30")
    assert list(month.cut_day) == [74.75, 99.5, 124.5] * 3
    assert list(month.fixes) == [120, 120, 101] * 3 and (later.inside_50 <= later.inside_95).all()
    assert (month.log_score - month.naive_log_score).mean() > 0.2
    skill = pd.read_csv(run.folder / "release-skill.csv").query("measure == 'area' and days == 30")
    assert skill.width.item() == pytest.approx(np.exp(widths[:, 1].mean()))
    assert later.inside_95.mean() > 0.6 and (run.folder / "figures/hindcast.png").exists()


@pytest.mark.parametrize("released", [True, False])
def test_a_forecast_is_the_same_whatever_ran_before(released, run, small_run, tmp_path):
    (tmp_path / "sites.csv").write_text("site,x,y\nsynthetic-1,4303210,2996790\n")
    start = {"sites": tmp_path / "sites.csv"} if released else {"animals": "synthetic-1"}
    stored, said = Run(small_run).records, []

    class Noting(Progress):
        def update(self, stage, done, expected, best=None):
            said.append(stage)

    options = {"runs": 8, "compute": InProcess(), "progress": Noting(), **start}
    validated = forecast(run.folder, tmp_path / "validated", 6, **options)
    assert not {"releases", "tracked animals"} & {*said}
    fresh = forecast(small_run, tmp_path / "fresh", 6, **options)
    assert ("releases" in said, "tracked animals" in said) == (released, not released)
    assert fresh.to_json() | {"run": ""} == validated.to_json() | {"run": ""}
    for name in ("sites.csv", "synthetic-1.tif"):
        assert len({(tmp_path / it / name).read_bytes() for it in ("fresh", "validated")}) == 1
    assert Run(small_run).records == stored
    if released:
        assert "spanned factors of" in fresh.about["hindcast"]
    else:
        share = pd.read_csv(run.folder / "later-fixes.csv").query("horizon == 7").inside_50.mean()
        assert f"ranges held {share:.0%} and" in fresh.about["hindcast"]
        assert fresh.sites[0]["rank"] is None and fresh.sites[0]["habitat_score"] is not None


def test_animals_that_left_their_model_get_wider_maps_and_a_warning(run, small_study, tmp_path):
    """In its last month each animal walks straight to a far corner."""
    study = shutil.copytree(small_study.parent, tmp_path / "study") / "study.toml"
    fixes = pd.read_csv(study.with_name("tracks.csv"))
    late = (fixes.groupby("animal").cumcount() - 470).clip(0)
    last = fixes[late == 0].groupby("animal").last().reindex(fixes.animal).set_index(fixes.index)
    fixes.loc[late > 0, "x"] = (last.x + (4_306_300 - last.x) * late / 129)[late > 0]
    fixes.loc[late > 0, "y"] = (last.y + (2_993_700 - last.y) * late / 129)[late > 0]
    fixes.to_csv(study.with_name("tracks.csv"), index=False)
    fit(study, tmp_path / "run", compute=InProcess())
    options = {"animals": "synthetic-1", "runs": 20, "assume_memory": True, "compute": InProcess()}
    left, stayed = (
        forecast(it, tmp_path / "plan", 30, **options) for it in (tmp_path / "run", run.folder)
    )
    assert left.sites[0]["range_95_km2"] > 2 * stayed.sites[0]["range_95_km2"]
    assert any(line.startswith("Misfit. Mean cosine") for line in left.warnings)
    assert not any("Misfit" in line for line in stayed.warnings)


def test_without_the_layers_files_the_rest_is_still_validated(small_study, tmp_path):
    study = shutil.copytree(small_study.parent, tmp_path / "study") / "study.toml"
    fit(part(load_study(study), [0]), tmp_path / "run", compute=InProcess())
    study.with_name("slope.tif").rename(tmp_path / "slope.tif")
    assert validate(tmp_path / "run", InProcess()).hindcast is None
    (tmp_path / "slope.tif").rename(study.with_name("slope.tif"))
    found = validate(tmp_path / "run", InProcess()).hindcast
    assert not found.releases and len(found.later_for(7)) == 3
