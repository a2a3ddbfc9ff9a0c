import json
import shutil
from dataclasses import replace

import pandas as pd
import pytest

from rovedist.cluster.pool import InProcess
from rovedist.commands.compare import compare
from rovedist.commands.loglik import loglik
from rovedist.errors import InputError
from rovedist.store.run import Run
from rovedist.study.load import load_study
from rovedist.study.models import spaces_of
from tests.program import rovedist_json
from tests.runs import replace_fit

pytestmark = pytest.mark.slow


@pytest.fixture
def folder(small_run, tmp_path):
    return shutil.copytree(small_run, tmp_path / "run")


def test_all_models_are_fitted_beside_one_that_is_kept(small_study, folder):
    first = compare(small_study, folder, models=["no-forgetting"], compute=InProcess())
    assert [row.model for row in first.rows] == ["full", "no-forgetting"]
    printed = rovedist_json("compare", small_study, "--out", folder, "--workers", 2)
    table = pd.read_csv(folder / "comparison.csv", index_col="model")
    assert len(table) == 12 and table.converged.all()
    assert table.loglik["no-forgetting"] == pytest.approx(first.rows[1].loglik, abs=1e-9)
    assert table.loglik.idxmax() == "full" and table.delta_aic.idxmax() != "full"
    assert (table.df["full"], table.df["no-memory"], table.df["without-slope"]) == (12, 5, 10)
    assert table.df["fixed-centre"] == 5 + 2 + 2 * 3
    assert table.loglik["no-memory"] < table.loglik["fixed-centre"] < table.loglik["full"] - 50
    gap = table.loglik["full"] - table.loglik["no-memory"]
    assert table.delta_aic["no-memory"] == pytest.approx(2 * gap - 14)
    assert printed["memory_test"]["statistic"] == pytest.approx(2 * gap)
    assert (
        printed["memory_test"]["p"]
        == json.loads((folder / "result.json").read_text())["memory"]["p"]
        < 0.01
    )


def test_a_full_fit_that_is_beaten_is_improved(small_study, folder):
    good = Run(folder).fit()
    estimates = dict(good.estimates)
    estimates["step_shape"] = replace(estimates["step_shape"], estimate=2.0)
    poor = replace(good, estimates=estimates)
    replace_fit(folder, replace(poor, loglik=loglik(small_study, poor.parameters).loglik))
    found = compare(small_study, folder, models=["exponential-steps"], compute=InProcess())
    assert found.rows[0].loglik == pytest.approx(good.loglik, abs=0.02)
    assert json.loads((folder / "result.json").read_text())["loglik"] == found.rows[0].loglik
    assert Run(folder).group("optimum")["animal_loglik"][:].sum() == pytest.approx(
        found.rows[0].loglik
    )


def test_models_that_the_study_rules_out_are_left_out(small_study):
    study = load_study(small_study)
    choices = {"fixed": {"habitat.slope": 0.5}, "bounds": {"step_shape": (3.0, 5.0)}}
    narrowed = spaces_of(replace(study, model=replace(study.model, **choices)))
    ruled_out = {"exponential-steps", "no-distance-decay", "no-habitat", "without-slope"}
    assert set(spaces_of(study)) - set(narrowed) == ruled_out


def test_an_unknown_model_is_refused_with_the_choices(small_study, tmp_path):
    with pytest.raises(InputError, match="no model without-lake. Choose from .*without-forest"):
        compare(small_study, tmp_path / "run", models=["without-lake"])
