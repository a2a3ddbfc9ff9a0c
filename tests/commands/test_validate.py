import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.loglik import loglik
from rovedist.commands.validate import validate
from rovedist.results.validation import validation_of
from rovedist.store import optimum
from rovedist.store.run import Run
from rovedist.study.load import load_study
from rovedist.study.study import Optimiser
from tests.program import rovedist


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
    brief = replace(study, model=replace(study.model, bounds={"working_decay": (0.1, 1.0)}))
    others = fit(part(brief, [1, 2]), tmp_path, compute=InProcess()).fit
    expected = loglik(part(study, [0]), others.parameters).loglik
    table = pd.read_csv(run.folder / "held-out.csv")
    assert table.memory[0] == pytest.approx(expected, abs=0.5)
    assert (table.memory > table[["resource_only", "fixed_centre"]].max(axis=1)).all()
    assert (table.memory < optimum.animal_logliks(run)).all()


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
