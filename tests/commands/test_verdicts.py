"""What is said where the evidence points two ways."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import tomli_w

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.model.parameters import Parameters
from rovedist.report.comparison import comparison_text
from rovedist.report.findings import findings
from rovedist.report.page import page
from rovedist.results.contents import contents_of
from rovedist.simulation.synthetic import Design, write_synthetic
from rovedist.store.run import Run
from scripts.verification.memoryless import FIXED_PLACES

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
OPTIMISER = {"particles": 6, "generations": 2}


def test_unmapped_habitat_gives_no_half_life_but_allows_a_forecast(tmp_path):
    sample = FIXED_PLACES["withheld habitat, a few spots"](np.random.default_rng(0))
    tracks = (
        pd.DataFrame({"animal": animal, "x": 2e4 + track.real, "y": 2e4 + track.imag})
        for animal, track in enumerate(sample.tracks[:3])
    )
    pd.concat(tracks).to_csv(tmp_path / "tracks.csv", index=False)
    study = {
        "tracks": {"files": ["tracks.csv"], "interval": "6h"},
        "grid": {"cell": 25},
        "model": {"memories": ["reference"], "max_learning_distance": 200, "burn_in": "0d"},
        "optimiser": OPTIMISER,
    }
    (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
    run = tmp_path / "run"
    result = api.fit(tmp_path / "study.toml", run, compute=InProcess())
    memory = json.loads((run / "result.json").read_text())["memory"]
    assert memory["site_fidelity"]["supported"] and not memory["supported"]
    assert result.derived["reference_half_life"].value.status == "unsupported"
    contents = contents_of(Run(run))
    assert "may be fixed ones" in findings(contents)[0]
    assert "To settle it" in page(contents, {}) and "Memory half-life" not in page(contents, {})
    ahead = api.forecast(run, tmp_path / "plan", 3, animals="0", runs=3, compute=InProcess())
    assert not any("NOT support" in line for line in ahead.warnings)


@pytest.mark.parametrize("random", [[], ["habitat.forest"]])
def test_compare_says_why_the_aic_and_an_interval_disagree(tmp_path, random):
    """Two animals like the forest much more than the third, and all like the slope."""
    truth = Parameters(0.01, 1.1)
    truths = tuple(replace(truth, habitat={"slope": 1, "forest": it}) for it in (1.5, 1.5, 0.3))
    model = {"memories": [], "random": random}
    design = Design(3, 600, blocks=2, max_step=800, truth=truths, model=model, optimiser=OPTIMISER)
    study, models = write_synthetic(tmp_path, design, seed=1), ["without-forest", "without-slope"]
    found = api.compare(study, tmp_path / "run", models=models, compute=InProcess())
    assert all(row.delta_aic > 10 for row in found.rows if row.model in models)
    [note] = found.notes
    assert note.startswith("without-forest") and "habitat.forest includes 0" in note
    assert "AIC counts steps" in " ".join(comparison_text(found).split())
    assert note.split(". ")[0] in page(contents_of(Run(tmp_path / "run")), {})


def test_the_search_finds_the_wide_memory_that_imitates_a_kept_heading(tmp_path, no_figures):
    """No fit with a memory held wide may beat the free one."""
    rng, logliks = np.random.default_rng(1), []
    headings = np.cumsum(rng.vonmises(0, 2.0, (3, 400)), axis=1)
    places = np.cumsum(rng.exponential(120, headings.shape) * np.exp(1j * headings), axis=1)
    rows = [
        f"{animal},{4e6 + it.real:.0f},{3e6 + it.imag:.0f}"
        for animal, track in zip("abc", places, strict=True)
        for it in track
    ]
    (tmp_path / "tracks.csv").write_text("\n".join(["animal,x,y", *rows]))
    keys = '[tracks]\nfiles = ["tracks.csv"]\ninterval = "6h"\ncrs = "EPSG:3035"\n'
    keys += '[grid]\ncell = 25\n[model]\nburn_in = "0d"\n'
    wide = "[model.bounds]\nreference_falloff = [1e-4, 2e-3]\nworking_falloff = [1e-4, 3e-3]\n"
    for name, text in (("free", keys), ("wide", keys + wide)):
        (tmp_path / f"{name}.toml").write_text(text)
        found = api.fit(tmp_path / f"{name}.toml", tmp_path / name, compute=InProcess())
        assert found.fit.converged and not found.memory.supported
        logliks.append(found.fit.loglik)
    assert logliks[0] > logliks[1] - 0.5
