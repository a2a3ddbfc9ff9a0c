"""Lasting memory through the commands."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.model.parameters import MEMORIES, PAPER_MEMORIES
from rovedist.results.lasting import PAPER_HALF_LIFE
from rovedist.simulation.pipeline import remembered_since
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from rovedist.store.run import Run
from rovedist.study.rescaled import at_double_interval, on_cell
from tests.runs import Idle

pytestmark = pytest.mark.slow

LASTING = replace(TRUTH, reference_decay=0.08, lasting_learning=0.01, lasting_falloff=0.05)
DESIGN = Design(4, 1000, 0, 2, 1200.0, 300.0, LASTING, model={"burn_in": "0d"})


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return write_synthetic(tmp_path_factory.mktemp("lasting"), DESIGN, seed=1)


@pytest.fixture(scope="module")
def run(study):
    api.fit(study, study.with_name("run"), compute=InProcess())
    return study.with_name("run")


def with_memories(study, memories):
    path = study.with_name(f"{'-'.join(memories)}.toml")
    path.write_text(study.read_text().replace("[model]", f"[model]\nmemories = {list(memories)}"))
    return path


def test_it_is_included_where_the_data_call_for_it(run):
    result = json.loads((run / "result.json").read_text())
    assert result["converged"] and result["memories"] == list(MEMORIES)
    assert any(line.startswith("Lasting memory was included") for line in result["verdict"])
    decay, derived = result["parameters"]["reference_decay"], result["derived"]
    assert decay["lower"] < LASTING.reference_decay < decay["upper"]
    assert derived[PAPER_HALF_LIFE]["estimate"] > derived["reference_half_life"]["upper"]
    report = (run / "report.html").read_text()
    assert "reference, working and lasting memory" in report and "no lasting memory" in report


def test_it_is_left_out_where_they_do_not(small_run):
    result = json.loads((small_run / "result.json").read_text())
    assert result["memories"] == list(PAPER_MEMORIES) and PAPER_HALF_LIFE not in result["derived"]
    assert any(line.startswith("Lasting memory was left out") for line in result["verdict"])
    assert [*api.open_run(small_run).memory("synthetic-1")] == list(PAPER_MEMORIES)


def test_the_same_command_computes_nothing_and_the_estimates_read_back(study, run, no_figures):
    folder = shutil.copytree(run, run.with_name("again"))
    result = api.fit(study, folder, compute=Idle())
    for path in (study, with_memories(study, PAPER_MEMORIES)):
        assert api.loglik(path, run / "params.toml").loglik == pytest.approx(result.fit.loglik)


@pytest.mark.parametrize("memories", [PAPER_MEMORIES, MEMORIES, ("lasting",)], ids="+".join)
def test_listed_memories_are_obeyed(study, run, memories, tmp_path, no_figures):
    found = api.fit(with_memories(study, memories), tmp_path / "run", compute=InProcess())
    assert found.memories == memories and found.fit.converged
    assert not any(line.startswith("Lasting") for line in found.verdict)
    chosen = api.open_run(run).result
    if memories == MEMORIES:
        assert found.fit.loglik == pytest.approx(chosen.fit.loglik, abs=0.1)
    if memories == PAPER_MEMORIES:
        days = found.derived["reference_half_life"].value.estimate
        assert chosen.derived[PAPER_HALF_LIFE].value.estimate == pytest.approx(days, rel=0.02)


def test_its_map_never_fades(run):
    opened = api.open_run(run)
    first, p = opened.fixes.iloc[0], opened.result.fit.parameters
    lasting = opened.memory(first.animal).lasting.sel(x=first.x, y=first.y).values
    assert lasting[0] == pytest.approx(p.lasting_learning, rel=1e-5)
    assert (np.diff(lasting) >= -1e-6 * lasting[1:]).all()
    assert len([*run.glob("maps/lasting-memory-*.tif")]) == DESIGN.animals
    assert remembered_since(opened.study, 999, [p]) == 0


def test_compare_leaves_it_out_also_in_a_new_run(study, tmp_path, no_figures):
    api.compare(study, tmp_path / "run", models=["no-lasting-memory"], compute=InProcess())
    table = pd.read_csv(tmp_path / "run" / "comparison.csv", index_col="model")
    assert table.df["full"] - table.df["no-lasting-memory"] == 2
    assert table.delta_aic["no-lasting-memory"] > 10


def test_refits_at_other_scales_keep_the_choice(study, run):
    chosen, inputs = Run(run).study, api.load_study(study).inputs
    for other in (at_double_interval(chosen), on_cell(inputs, chosen, 50.0)):
        assert other.as_given().model.memories == MEMORIES and not other.model.choose_memories
