"""Runs that released versions stored. Never make an archive again; add one for each new format.

format-N.tar.gz is a synthetic study after `fit`, `validate` and `simulate`, with files that they
wrote. format-1-with-inputs.tar.gz has a synthetic study's files, its finished fit, and two fits
that were killed: one in the swarm and one in the refinement. format-2.tar.gz has its study's files
too, a chosen burn-in, a long gap and a correction for missed fixes. format-3.tar.gz is a run with
every option.

format-1-read-otherwise.tar.gz has two studies that format 1 read as no later release does, each
with its fit: one with 2D fixes, and one with animals too far apart for one UTM zone.
format-3-with-inputs.tar.gz has a study with a dated layer, turning and random effects, its run
after every command, and two killed fits; and under `marked` a killed fit with `formats = false`.
format-4.tar.gz has that study with a smooth term and lasting memory, its run after every command
but `scale`, without figures and maps, and a killed fit. They were made in another folder.
"""

import json
import shutil
from itertools import count
from pathlib import Path

import pandas as pd
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.results.estimates import result_of
from rovedist.results.simulation import simulation_of
from rovedist.store import opening
from rovedist.store.fingerprint import fingerprint
from rovedist.store.metadata import FORMAT_VERSION
from rovedist.store.opening import open_for_writing
from rovedist.store.run import Run
from tests.runs import Idle

pytestmark = pytest.mark.slow


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.tar.gz"), folder)
    return folder


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def old(tmp_path):
    """The stored paths of the layers are relative to the archive."""
    for store in unpacked("format-1-with-inputs", tmp_path).glob("*/run.zarr"):
        attributes = store / "study/zarr.json"
        attributes.write_text(attributes.read_text().replace("ARCHIVE", tmp_path.as_posix()))
    return tmp_path


@pytest.mark.parametrize("migrate", [False, True])
def test_a_run_of_format_1_opens_whole(tmp_path, migrate):
    written = json.loads((unpacked("format-1", tmp_path) / "result.json").read_text())
    if migrate:
        with open_for_writing(tmp_path):
            assert Run(tmp_path).version == FORMAT_VERSION
    before, run = files_of(tmp_path), api.open_run(tmp_path)
    found = run.result.to_json()
    for part in ("parameters", "derived"):
        for name, then in written[part].items():
            now = found[part][name]
            assert now["lower"] is now["upper"] is None
            now |= {"lower": now["step_lower"], "upper": now["step_upper"]}
            if then["status"] != "undetermined" or part == "parameters":
                assert {key: now[key] for key in then} == pytest.approx(then)
            assert now["estimate"] == pytest.approx(then["estimate"])
    assert found["memory"] is None
    assert len(run.by_animal) and len(run.simulations) and len(run.figures) == 10
    assert files_of(tmp_path) == before
    patterns = json.loads((tmp_path / "patterns.json").read_text())
    assert {key: simulation_of(Run(tmp_path)).to_json()[key] for key in patterns} == patterns
    again = api.loglik(run.study, run.result.fit.parameters)
    assert again.loglik == pytest.approx(written["loglik"], abs=1e-3)
    api.report(tmp_path)
    assert len(list((tmp_path / "figures").glob("*.png"))) == 10


def test_the_scales_of_a_format_1_covariance_are_those_that_it_was_fitted_on(old):
    axes = {axis.name: (axis.scale, axis.unit) for axis in Run(old / "finished").fit().axes}
    assert axes["reference_decay"] == ("shifted_log", 0.1 / 250)
    assert axes["baseline"] == ("log", 0) and axes["habitat.forest"] == ("linear", 1)


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("name", ["finished", "killed-in-swarm", "killed-in-refinement"])
def test_a_run_of_format_1_reports_resumes_simulates_and_forecasts(old, name):
    written, run = json.loads((old / "finished/result.json").read_text()), old / name
    assert (api.open_run(run).estimates is None) == (name != "finished")
    assert api.report(run).exists()
    found = api.fit(old / "study/study.toml", run, compute=InProcess())
    assert found.fit.loglik == pytest.approx(written["loglik"], abs=0.01)
    assert found.n_steps == written["n_steps"] and Run(run).version == FORMAT_VERSION
    decay, then = found.fit.estimates["reference_decay"], written["parameters"]["reference_decay"]
    assert decay.lower <= decay.step_lower == pytest.approx(then["lower"], rel=0.05)
    assert found.memory.site_fidelity.steps and found.memory.recency.steps
    assert not any(found.burn_in.values()) and not found.fit.uncorrected
    assert api.simulate(run, 2, compute=InProcess()).runs == 2
    ahead = api.forecast(run, old / "plan", 5, animals=["synthetic-1"], runs=3, compute=InProcess())
    assert ahead.sites[0]["range_95_km2"] > 0


def test_a_run_of_format_1_still_refuses_changed_inputs(old):
    lines = (old / "study/tracks.csv").read_text().splitlines()
    (old / "study/tracks.csv").write_text("\n".join(lines[:-1]))
    before = files_of(old / "finished/run.zarr")
    with pytest.raises(api.InputError, match="differs from this one in its tracks"):
        api.fit(old / "study/study.toml", old / "finished", compute=InProcess())
    assert files_of(old / "finished/run.zarr") == before


def test_unchanged_inputs_go_on_from_the_stored_study_however_they_would_be_read_now(
    small_study, small_run, tmp_path, monkeypatch
):
    monkeypatch.setattr("rovedist.study.load.make_terms", lambda *_: ())
    assert fingerprint(api.load_study(small_study)) != Run(small_run).root["fingerprint"]
    run = shutil.copytree(small_run, tmp_path / "run")
    assert api.fit(small_study, run, compute=InProcess()).fit == result_of(Run(small_run)).fit


def test_a_forecast_from_format_1_tests_memory_and_leaves_the_run_as_it_is(old):
    before, options = files_of(old / "finished"), {"runs": 3, "compute": InProcess()}
    ahead = api.forecast(old / "finished", old / "plan", 5, animals=["synthetic-1"], **options)
    site_fidelity = ahead.about["memory"]["site_fidelity"]
    assert ("NOT support" in ahead.warnings[0]) != site_fidelity["supported"]
    assert files_of(old / "finished") == before


@pytest.mark.parametrize("key", ["study/row/c/0", "study/layers/c/0/0/0", "models/full/zarr.json"])
def test_damage_to_a_run_of_format_1_is_named(old, key):
    file = old / "finished/run.zarr" / key
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(api.InputError, match=f"is damaged: {key.partition('/')[0]}"):
        api.report(old / "finished")


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("lost", ["optimum/reference/c", "models/full/swarm/points/c"])
def test_a_lost_part_of_format_1_is_named_and_computed_again(old, lost):
    run, written = old / "finished", json.loads((old / "finished/result.json").read_text())
    shutil.rmtree(run / "run.zarr" / lost)
    with pytest.raises(api.InputError, match="is damaged"):
        api.report(run)
    api.simulate(run, 1, compute=InProcess())
    opened = api.open_run(run)
    assert opened.result.fit.loglik == pytest.approx(written["loglik"], abs=0.01)
    assert opened.memory("synthetic-1").reference.max() > 0 and opened.comparison is None
    assert not (run / "regularised-fixes.csv").exists()


def assert_opens_whole(folder):
    written, run = json.loads((folder / "result.json").read_text()), api.open_run(folder)
    found = run.result.to_json()
    for part in ("parameters", "derived"):
        for name, then in written[part].items():
            assert {key: found[part][name][key] for key in then} == pytest.approx(then)
    assert all(found[key] == written[key] for key in ("burn_in_days", "uncorrected"))
    assert found["memory"]["site_fidelity"] == written["memory"]
    assert found["memory"]["recency"] is None and not found["memory"]["supported"]
    assert "Memory is supported" not in run._repr_html_()
    again = api.loglik(run.study, run.result.fit.at_maximum)
    assert (again.loglik, again.n_steps) == pytest.approx((written["loglik"], written["n_steps"]))
    for name, table in (("comparison", run.comparison), ("held-out", run.held_out)):
        pd.testing.assert_frame_equal(table, pd.read_csv(folder / f"{name}.csv"))
    assert run.simulations.model.nunique() == 3 and "diagnostics" in run.figures
    return run


def test_a_run_of_format_3_opens_whole(tmp_path):
    run = assert_opens_whole(unpacked("format-3", tmp_path) / "run")
    assert list(run.states.state) == list(pd.read_csv(tmp_path / "run/states.csv").state)
    assert api.report(tmp_path / "run").with_name("figures").joinpath("states.png").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_run_of_format_2_opens_whole_and_goes_on(tmp_path):
    folder = unpacked("format-2", tmp_path) / "run"
    run = assert_opens_whole(folder)
    before, after = run.result, api.fit(tmp_path / "study.toml", folder, compute=InProcess())
    assert after.fit == before.fit and after.memory.site_fidelity == before.memory.site_fidelity
    assert after.memory.recency == api.memory_test(Run(folder).study).recency
    assert api.simulate(folder, 1, compute=InProcess()).runs == 1


@pytest.mark.usefixtures("no_figures")
@pytest.mark.parametrize("name", ["marked", "far-apart"])
def test_a_run_of_format_1_that_was_read_otherwise_goes_on_from_its_stored_study(tmp_path, name):
    folder = unpacked("format-1-read-otherwise", tmp_path) / name
    study, run = folder / "study.toml", folder / "run"
    written = json.loads((run / "result.json").read_text())
    assert fingerprint(api.load_study(study))["tracks"] != Run(run).root["fingerprint"]["tracks"]
    found = api.fit(study, run, compute=InProcess())
    assert (found.fit.loglik, found.n_steps) == (written["loglik"], written["n_steps"])

    keys, fixes = study.read_text(), pd.read_csv(folder / "tracks.csv")
    for changed in (
        keys.replace("memories = []", "memories = []\nmax_step = 3000"),
        keys.replace("memories = []", 'memories = []\nburn_in = "2d"'),
        keys.replace("memories = []", 'memories = []\nedge = "open"'),
        keys.replace("[tracks]", '[tracks]\nexclude = ["synthetic-2"]'),
        keys.replace("[tracks]", "[tracks]\nmax_speed = 0.03"),
    ):
        study.write_text(changed)
        with pytest.raises(api.InputError, match="differs from this one"):
            api.fit(study, run, compute=InProcess())
    study.write_text(keys)
    failed = api.scale(study, run, compute=InProcess()).failed
    assert "otherwise" in failed["half-cell"] and "double-interval" not in failed
    swapped = fixes.copy()
    swapped.loc[[3, 9], ["latitude", "longitude"]] = fixes.loc[
        [9, 3], ["latitude", "longitude"]
    ].values
    for changed in (fixes.assign(latitude=fixes.latitude + 0.002), swapped):
        changed.to_csv(folder / "tracks.csv", index=False)
        with pytest.raises(api.InputError, match="differs from this one in its tracks"):
            api.fit(study, run, compute=InProcess())


@pytest.fixture
def third(tmp_path, monkeypatch, no_figures):
    """The stored paths of the layers are relative to the archive."""
    monkeypatch.chdir(unpacked("format-3-with-inputs", tmp_path))
    return tmp_path


class OnlyRecency(Idle):
    """A finished run of format 3 lacks nothing but the test of recency."""

    def map(self, label, function, jobs):
        if label == "memory-test" and [hypothesis for _, hypothesis in jobs] == ["recency"]:
            return InProcess.map(self, label, function, jobs)
        return super().map(label, function, jobs)


def tables_of(run):
    return {path.name: pd.read_csv(path) for path in run.glob("*.csv")}


def test_a_finished_run_of_format_3_keeps_all_its_results(third):
    run, before = third / "finished", tables_of(third / "finished")
    opened = api.open_run(run)
    for name, table in (("posterior", opened.posterior), ("hindcast", opened.hindcast)):
        pd.testing.assert_frame_equal(table, before[f"{name}.csv"])
    api.compare("study/study.toml", run, models=["no-forgetting"], compute=OnlyRecency())
    api.sample(run, 100, compute=Idle())
    for name, table in before.items():
        filled = table.dropna(axis="columns", how="all")
        pd.testing.assert_frame_equal(tables_of(run)[name][filled.columns], filled)
    assert len(before) > 10 and not (run / "outdated").exists()
    options = {"runs": 3, "assume_memory": True, "posterior": True, "compute": InProcess()}
    ahead = api.forecast(run, "plan", 5, animals="synthetic-1", **options)
    assert ahead.about["drawn_from"] == "posterior" and "Hindcast" in ahead.about["hindcast"]


def test_simulate_does_not_trust_format_3_to_have_used_the_present_layers(third):
    api.fit("study/study.toml", "finished", compute=OnlyRecency())
    assert api.open_run("finished").simulations is not None
    with pytest.raises(AssertionError, match="simulation"):
        api.simulate("finished", 2, compute=Idle())


@pytest.mark.parametrize(
    ("name", "saved"), [("killed-in-swarm", 2), ("killed-in-random-effects", 4)]
)
def test_a_killed_run_of_format_3_goes_on(third, name, saved):
    assert (api.status(name)["generation"], api.open_run(name).estimates) == (saved, None)
    first = Run(name).group("models/full/swarm")["points"][:saved]
    found = api.fit("study/study.toml", name, compute=InProcess())
    written = json.loads((third / "finished/result.json").read_text())
    assert found.fit.loglik == pytest.approx(written["loglik"], abs=0.3)
    assert (Run(name).group("models/full/swarm")["points"][:saved] == first).all()


def test_a_run_that_rests_on_deleted_keys_goes_on_once_they_are_deleted(third):
    study = third / "marked/study.toml"
    lines = study.read_text().splitlines()
    study.write_text("\n".join(it for it in lines if not it.endswith("= false")))
    assert api.load_study(study).data_summary["dropped"] == {"2d_fix": 14}
    found = api.fit(study, "marked/run", compute=InProcess())
    assert found.fit.converged and found.n_steps == 2 * 139


@pytest.mark.parametrize(
    ("step", "nth"), [("write_attributes", 2), ("write_manifest", 1), ("remove_unlisted", 1)]
)
def test_a_kill_while_a_store_gets_its_manifest_loses_nothing(third, monkeypatch, step, nth):
    plain, calls, before = getattr(opening, step), count(1), Run("finished").results.keys()

    def dying(*arguments):
        plain(*arguments)
        if next(calls) == nth:
            raise InterruptedError

    with monkeypatch.context() as patch, pytest.raises(InterruptedError):
        patch.setattr(opening, step, dying)
        api.fit("study/study.toml", "finished", compute=Idle())
    assert before <= Run("finished").results.keys()
    api.fit("study/study.toml", "finished", compute=OnlyRecency())
    assert before <= Run("finished").results.keys() and Run("finished").version == FORMAT_VERSION


@pytest.fixture
def fourth(tmp_path, monkeypatch, no_figures):
    monkeypatch.chdir(unpacked("format-4", tmp_path))
    return tmp_path


def test_a_finished_run_of_format_4_keeps_all_its_results(fourth):
    run, before = fourth / "finished", tables_of(fourth / "finished")
    written, opened = json.loads((run / "result.json").read_text()), api.open_run(run)
    found = opened.result.to_json()
    for part in ("parameters", "derived"):
        for name, then in written[part].items():
            assert {key: found[part][name][key] for key in then} == pytest.approx(then)
    assert found["memory"] == written["memory"]
    for name in ("comparison", "held-out", "hindcast", "posterior"):
        table = getattr(opened, name.replace("-", "_"))
        pd.testing.assert_frame_equal(table, before[f"{name}.csv"])
    assert opened.memory("synthetic-1").reference.max() > 0

    api.compare("study/study.toml", run, models=["no-forgetting"], compute=Idle())
    api.simulate(run, 2, compute=Idle())
    api.validate(run, compute=Idle())
    api.sample(run, 100, compute=Idle())
    for name, table in before.items():
        pd.testing.assert_frame_equal(tables_of(run)[name], table)
    options = {"runs": 3, "assume_memory": True, "posterior": True, "compute": InProcess()}
    ahead = api.forecast(run, "plan", 5, animals="synthetic-1", **options)
    assert ahead.about["drawn_from"] == "posterior"


def test_a_killed_run_of_format_4_goes_on(fourth):
    assert (api.status("killed")["generation"], api.open_run("killed").estimates) == (2, None)
    found = api.fit("study/study.toml", "killed", compute=InProcess())
    written = json.loads((fourth / "finished/result.json").read_text())
    assert found.fit.loglik == pytest.approx(written["loglik"], abs=0.01)
