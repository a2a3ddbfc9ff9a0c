"""With `random` unset, on synthetic animals that differ in what they make of forest."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.inference.outcome import Estimate
from rovedist.report.findings import findings
from rovedist.results.contents import contents_of
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from rovedist.store.run import Run
from rovedist.study.inputs import Inputs
from rovedist.study.load import load_study
from rovedist.study.rescaled import on_cell

pytestmark = pytest.mark.slow

FOREST = np.linspace(-1.5, 1.5, 5)
HABITAT = ("habitat.slope", "habitat.slope^2", "habitat.forest")
MOVING = replace(TRUTH, step_rate=0.008, reference_learning=0.0, working_learning=0.0)
DESIGN = Design(
    len(FOREST),
    250,
    blocks=2,
    max_step=600.0,
    truth=tuple(replace(MOVING, habitat={**TRUTH.habitat, "forest": it}) for it in FOREST),
    model={"memories": []},
    optimiser={"particles": 8, "generations": 3},
)


def study_of(folder, animals=DESIGN.animals, **model):
    design = replace(DESIGN, animals=animals, model=DESIGN.model | model)
    return write_synthetic(folder, design, seed=1)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    api.fit(study_of(folder), folder / "run", compute=InProcess())
    return folder / "run"


@pytest.mark.parametrize(
    ("change", "random"),
    [
        ({}, HABITAT),
        ({"animals": 4}, ()),
        ({"random": []}, ()),
        ({"habitat": []}, ()),
        ({"fixed": {"habitat.slope": 0.3}}, HABITAT[1:]),
        ({"random": ["step_rate"]}, ("step_rate",)),
        ({"animals": 4, "random": ["step_rate", "habitat"]}, ("step_rate", *HABITAT)),
    ],
)
def test_what_varies(tmp_path, change, random):
    assert load_study(study_of(tmp_path, **change)).model.random == random


def test_a_pooled_run_stays_pooled_on_another_cell(tmp_path):
    pooled = load_study(study_of(tmp_path, random=[]))
    assert on_cell(Inputs.read(study_of(tmp_path)), pooled, 50.0).model.random == ()


def test_the_limits_by_steps_are_the_pooled_fits(run, tmp_path, no_report):
    pooled = api.fit(study_of(tmp_path, random=[]), tmp_path / "run", compute=InProcess()).to_json()
    found = json.loads((run / "result.json").read_text())
    for kind in ("parameters", "derived"):
        for name, it in pooled[kind].items():
            for limit in ("step_lower", "step_upper"):
                assert found[kind][name][limit] == it[limit]
    assert found["converged"] and found["aic"] < pooled["aic"] - 20
    forest, spread = (found["parameters"][f"{it}habitat.forest"] for it in ("", "spread."))
    assert forest["lower"] < -0.5 and forest["upper"] > 0.5 and spread["lower"] > 0.4


def test_each_animal_comes_back_between_its_own_value_and_the_mean(run):
    own = pd.read_csv(run / "animal-effects.csv").query("parameter == 'habitat.forest'")
    assert ((own.unshrunken_lower < FOREST) & (own.unshrunken_upper > FOREST)).sum() >= 4
    assert (own.estimate - own["mean"]).div(own.unshrunken - own["mean"]).between(0.5, 1).all()
    assert (run / "figures/animal-effects.png").exists()


def test_a_clear_spread_is_a_main_finding_also_without_an_upper_limit(run):
    contents = contents_of(Run(run))
    assert "The animals clearly differ in habitat.forest." in contents.result.verdict
    population = contents.result.population
    spreads = {**population.spreads, "habitat.forest": Estimate(2.0, 1.0, None, "undetermined")}
    result = replace(contents.result, population=replace(population, spreads=spreads))
    (line,) = (it for it in findings(replace(contents, result=result)) if "animals differ" in it)
    assert "habitat.forest: their own values run from -" in line and "above 1.00" in line


def test_the_posterior_counts_animals_but_forecasts_keep_to_the_intervals(run, tmp_path, no_report):
    folder = shutil.copytree(run, tmp_path / "run")
    found = api.sample(folder, 200, priors={"step_shape": [1.0, 1.01]}, compute=InProcess())
    forest, spread = (found.summary[f"{it}habitat.forest"] for it in ("", "spread."))
    assert found.counts_animals and forest.lower < -0.5 < 0.5 < forest.upper and spread.lower > 0.4
    assert found.summary["step_shape"].estimate == pytest.approx(1.005, abs=0.004)
    about = api.forecast(
        folder, tmp_path / "plan", 5, animals=["synthetic-1"], runs=10, compute=InProcess()
    ).about
    assert about["drawn_from"] == "intervals" and about["spreads"]["habitat.forest"] > 0.4
