"""What `fit` does when the study file leaves the choice to it."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import rasterio
import tomli_w
from scipy.ndimage import distance_transform_edt

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.report.comparison import comparison_text
from rovedist.report.estimates import result_json, result_text
from rovedist.report.page import page
from rovedist.results.contents import contents_of
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from rovedist.store.run import Run
from tests.commands.test_fit import Failing
from tests.program import rovedist_json

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]
SMALL = Design(
    4,
    400,
    blocks=2,
    max_step=1200.0,
    max_learning_distance=200.0,
    optimiser={"particles": 6, "generations": 2},
)


def fitted(folder, design, **model):
    study = write_synthetic(folder, replace(design, model=model | {"random": []}), seed=1)
    return api.fit(study, folder / "run", compute=InProcess())


def keep_fixes(folder, share, run=1):
    fixes = pd.read_csv(folder / "tracks.csv")
    fixes[np.random.default_rng(1).random(len(fixes)).repeat(run)[: len(fixes)] < share].to_csv(
        folder / "tracks.csv", index=False
    )


def test_residents_get_a_burn_in_that_mends_their_falloff(tmp_path):
    residents = replace(SMALL, animals=12, unseen=600, truth=replace(TRUTH, reference_decay=0.005))
    chosen, naive = (
        fitted(tmp_path / "a", residents),
        fitted(tmp_path / "b", residents, burn_in="0d"),
    )
    errors = [
        abs(np.log(it.fit.values["reference_falloff"] / TRUTH.reference_falloff))
        for it in (chosen, naive)
    ]
    assert errors[0] < errors[1] - 0.05
    assert any(line.startswith("Burn-in chosen: the first 29.8 days") for line in chosen.verdict)
    assert chosen.n_steps == 12 * (399 - 119) and naive.n_steps == 12 * 399
    assert api.loglik(tmp_path / "a/study.toml", chosen.fit.parameters).n_steps == naive.n_steps
    assert not any("Burn-in" in line for line in naive.verdict)


def test_a_chosen_burn_in_and_the_correction_survive_a_stop_at_any_stage(tmp_path):
    study = write_synthetic(tmp_path, replace(SMALL, animals=3), seed=1)
    keep_fixes(tmp_path, 0.8)
    whole = api.fit(study, tmp_path / "whole", compute=InProcess())
    for label, nth in [
        ("refinement", 2),
        ("intervals", 2),
        ("missed-fixes", 2),
        ("memory-test", 1),
    ]:
        with pytest.raises(InterruptedError):
            api.fit(study, tmp_path / "run", compute=Failing(label, nth))
    printed = rovedist_json("fit", study, "--out", tmp_path / "run", "--workers", 2)
    assert printed == {"json_version": 1, **result_json(whole)}
    assert api.fit(study, tmp_path / "run", compute=InProcess()) == whole
    run = Run(tmp_path / "run")
    assert api.loglik(run.study, whole.fit.at_maximum).loglik == whole.fit.loglik


def test_the_correction_for_missed_fixes_leads_to_the_fit_with_every_fix(tmp_path):
    design = replace(SMALL, animals=20)
    complete = fitted(tmp_path, design, burn_in="0d").fit
    keep_fixes(tmp_path, 0.6, run=8)
    found = api.fit(tmp_path / "study.toml", tmp_path / "gappy", compute=InProcess())
    assert complete.uncorrected is None and any(
        "corrected for missed" in it for it in found.verdict
    )
    before, after = (
        it["reference_falloff"] / complete.values["reference_falloff"]
        for it in (found.fit.uncorrected, found.fit.values)
    )
    assert before + 0.04 < after == pytest.approx(1, abs=0.15)
    assert found.fit.values["reference_decay"] > found.fit.uncorrected["reference_decay"]


@pytest.fixture(scope="module")
def home_ranges(tmp_path_factory):
    """Memoryless animals with lognormal steps, rests and a daily rhythm, each around its centre."""
    folder, rng, rows = tmp_path_factory.mktemp("memoryless"), np.random.default_rng(1), []
    for animal in range(3):
        at = 0j
        for time in range(500):
            length = rng.lognormal(3.5 + 1.6 * (time % 4 < 2), 0.8) * (rng.random() < 0.7)
            at += (min(length, 600) * np.exp(2j * np.pi * rng.random()) - 0.08 * at) * (length > 0)
            rows.append(
                (animal, 5000 + at.real + rng.normal(0, 5), 5000 + at.imag + rng.normal(0, 5))
            )
    pd.DataFrame(rows, columns=["animal", "x", "y"]).to_csv(folder / "tracks.csv", index=False)
    study = {
        "tracks": {"files": ["tracks.csv"], "interval": "6h"},
        "grid": {"cell": 25},
        "model": {"max_learning_distance": 200},
        "optimiser": {"particles": 6, "generations": 2},
    }
    (folder / "study.toml").write_text(tomli_w.dumps(study))
    api.compare(folder / "study.toml", folder / "run", models=["no-memory"], compute=InProcess())
    return folder


def test_animals_without_memory_get_none_whatever_the_aic_says(home_ranges, monkeypatch):
    study, run = home_ranges / "study.toml", home_ranges / "run"
    comparison, result = api.compare(study, run, models=["no-memory"]), api.open_run(run).result
    assert comparison.rows[1].delta_aic > 10 and "NOT supported" in comparison_text(comparison)
    assert not comparison.memory_test.site_fidelity.supported
    stored = json.loads((run / "result.json").read_text())["memory"]
    more = {"json_version": 1, "verdict": result.verdict[0]}
    assert rovedist_json("memory-test", study) == stored | more
    text = result_text(result, None, tables=False)
    assert text.startswith("Memory is NOT supported") and "Daily cycle" in text
    assert "half-life" not in text and "Attraction" not in text
    assert result.derived["reference_half_life"].value.status == "unsupported"
    html = page(contents_of(Run(run)), {})
    assert "half-life" not in html and "Attraction" not in html


def test_a_forecast_rests_on_unsupported_memory_only_when_told_to(home_ranges, tmp_path):
    options = {"days": 3, "animals": "0", "runs": 3, "compute": InProcess()}
    with pytest.raises(api.InputError, match="Memory is not supported.*--assume-memory"):
        api.forecast(home_ranges / "run", tmp_path / "plan", **options)
    assert not (tmp_path / "plan").exists()
    found = api.forecast(home_ranges / "run", tmp_path / "plan", assume_memory=True, **options)
    assert "NOT support memory" in found.warnings[0]


def test_animals_that_follow_the_model_show_no_misfit(small_run):
    result = api.open_run(small_run).result
    assert result.memory.supported and result.misfits == []


def test_two_animals_speak_only_for_themselves(tmp_path):
    result = fitted(tmp_path, replace(SMALL, animals=2), memories=[])
    assert result.memory is None and "describe only these two animals" in " ".join(result.verdict)
    assert all(found == found.by_steps for found in result.fit.estimates.values())
    assert result.fit.estimates["step_rate"].lower


def test_a_cropped_raster_stops_the_fit_until_the_edge_is_named(tmp_path):
    wide = replace(
        SMALL,
        blocks=3,
        truth=replace(TRUTH, step_rate=0.002),
        max_step=2000.0,
        animals=1,
        fixes=1500,
    )
    uncropped = fitted(tmp_path, wide, burn_in="0d").fit
    fixes, study = (
        pd.read_csv(tmp_path / "tracks.csv"),
        tomllib.loads((tmp_path / "study.toml").read_text()),
    )
    with rasterio.open(tmp_path / "slope.tif", "r+") as file:
        near = np.ones(file.shape, bool)
        near[rasterio.transform.rowcol(file.transform, fixes.x, fixes.y)] = False
        file.write(np.where(distance_transform_edt(near) > 8, np.nan, file.read(1)), 1)

    def with_edge(**edge):
        study["model"].pop("edge", None)
        study["model"] |= edge
        (tmp_path / "study.toml").write_text(tomli_w.dumps(study))
        return api.fit(
            tmp_path / "study.toml", tmp_path / str(len(edge) and edge["edge"]), compute=InProcess()
        ).fit

    with pytest.raises(api.InputError, match='(?s)edge = "barrier".*edge = "open"'):
        with_edge()
    errors = [
        abs(np.log(with_edge(edge=edge).values["step_rate"] / uncropped.values["step_rate"]))
        for edge in ("open", "barrier")
    ]
    assert errors[0] < errors[1] / 2


def test_the_burn_in_is_repeated_after_a_long_gap(tmp_path):
    study = write_synthetic(tmp_path, replace(SMALL, animals=2, fixes=700), seed=1)
    fixes = pd.read_csv(tmp_path / "tracks.csv")
    fixes[~(fixes.index % 700).isin(range(3, 300))].to_csv(tmp_path / "tracks.csv", index=False)
    api.fit(study, tmp_path / "run", compute=InProcess())
    for track in Run(tmp_path / "run").study.tracks:
        assert track.burn_in > 15 and np.flatnonzero(track.scored)[0] == 300 + track.burn_in


def test_stubs_of_tracks_do_not_make_one_animal_a_population(tmp_path):
    study = write_synthetic(tmp_path, replace(SMALL, animals=3, model={"memories": []}), seed=1)
    pd.read_csv(tmp_path / "tracks.csv").iloc[np.r_[:403, 800:805]].to_csv(
        tmp_path / "tracks.csv", index=False
    )
    result = api.fit(study, tmp_path / "run", compute=InProcess())
    assert "describe only the animal that has nearly all the steps" in " ".join(result.verdict)
