import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from rovedist.cli.main import main
from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.open_run import open_run
from rovedist.commands.simulate import simulate
from rovedist.errors import InputError
from rovedist.inference.outcome import Estimate
from rovedist.report.simulation import simulation_text
from rovedist.results.simulation import cells_of, simulation_of
from rovedist.store.run import Run
from tests.report.studies import tiny_study
from tests.runs import drop, edit, replace_fit, stages_of
from tests.study.conftest import Folder

NAMES = ("=1+1", 'a, "b"')

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_report")]


@pytest.fixture(scope="module")
def simulated(tmp_path_factory, no_report):
    """Two residents whose burn-in of 19 intervals ends on a missed fix."""
    folder = tmp_path_factory.mktemp("residents")
    fit(tiny_study(folder, NAMES, 400, burn_in="114h"), folder / "run", compute=InProcess())
    simulate(folder / "run", 8, 5, InProcess())
    return folder / "run"


@pytest.fixture
def run(simulated, tmp_path):
    return shutil.copytree(simulated, tmp_path / "run")


def exported(folder):
    paths = [folder / "patterns.json", *sorted(folder.glob("simulated-*.csv"))]
    return [path.read_bytes() for path in paths]


class Dying(InProcess):
    def map(self, label, function, jobs):
        yield from super().map(label, function, jobs[:-1])
        raise KeyboardInterrupt


def test_memory_brings_back_the_revisits_of_the_data(simulated):
    found = json.loads((simulated / "patterns.json").read_text())
    seen, memory, without = (found[name] for name in ("observed", "memory", "resource_only"))
    assert memory["revisited_share"] == pytest.approx(seen["revisited_share"], abs=0.1)
    assert without["revisited_share"] < seen["revisited_share"] / 2
    assert without["revisited_share"] < found["fixed_centre"]["revisited_share"]
    assert memory["mean_step"] == pytest.approx(seen["mean_step"], rel=0.15)


def test_the_csv_has_the_stored_tracks_with_the_times_of_the_data(simulated):
    table, run = pd.read_csv(simulated / "simulated-memory.csv"), Run(simulated)
    data = pd.read_csv(simulated.parent / "tracks.csv")
    assert table.animal.unique().tolist() == ["'=1+1", 'a, "b"']
    for name, cells in zip(NAMES, cells_of(run, "memory"), strict=True):
        rows, own = table[table.animal.str.lstrip("'") == name], data[data.animal == name][20:]
        assert np.array_equal(run.study.grid.cells(rows.x, rows.y), cells.reshape(2, -1))
        assert len({run.tobytes() for run in cells[0]}) == 8
        for _, one in rows.groupby("run"):
            assert one.fix.tolist() == list(range(21, 401))
            assert one.time.tolist() == own.time.tolist()
            assert one.compared.tolist() == own.x.notna().tolist()
            assert (one.x.iloc[0], one.y.iloc[0]) == (own.x.iloc[0], own.y.iloc[0])


def simulated_with(run, parameters, replicates):
    """As if these were the estimates."""
    values = {name: Estimate(value, status="fixed") for name, value in parameters.values().items()}
    fixed = replace(run.fit(), estimates=values, axes=(), covariance=[], edges={}, between=None)
    edit(run.folder, "models/full", fit=fixed.to_json())
    drop(run.folder, "simulations")
    with stages_of(run.folder) as (opened, stages):
        stages.make({"simulations": {"runs": replicates, "seed": 1}}, "simulate")
        return simulation_of(opened)


def test_a_resident_remembers_its_burn_in(run):
    run = Run(run)
    track = run.study.tracks[0]
    clinging = replace(
        run.fit().parameters,
        baseline=1e-9,
        reference_falloff=np.inf,
        reference_decay=0.0,
        working_learning=0.0,
    )
    simulated_with(run, clinging, 1)
    visited = set(zip(*next(cells_of(Run(run.folder), "memory"))[:, 0], strict=True))
    assert len(visited) > 3
    assert visited <= set(zip(track.rows[:21], track.cols[:21], strict=True))


def test_tracks_that_meet_the_end_of_the_data_are_counted(run):
    run = Run(run)

    def ended(step_rate):
        parameters = replace(run.fit("no-memory").parameters, step_rate=step_rate, step_shape=1.0)
        return simulated_with(run, parameters, 4).edge_share["memory"]

    assert (ended(0.1), ended(0.001)) == (0, 1)


def test_dask_workers_draw_the_same_from_the_command_line(simulated, run):
    simulate(run, 2, 6, InProcess())
    assert all(new != old for new, old in zip(exported(run), exported(simulated), strict=True))
    options = ["--runs", "8", "--seed", "5", "--workers", "2", "--json"]
    done = CliRunner().invoke(main, ["simulate", str(run), *options])
    assert json.loads(done.stdout) == json.loads((run / "patterns.json").read_text())
    assert exported(run) == exported(simulated)


def test_draws_do_not_depend_on_packing_or_on_dropping_the_map(simulated, run, monkeypatch):
    monkeypatch.setattr("rovedist.simulation.pipeline.TASK_STEPS", (1, 1))
    monkeypatch.setattr("rovedist.model.block_cache.BUDGET", 0)
    monkeypatch.setattr("rovedist.simulation.terrain.RESERVED", 1)
    monkeypatch.setattr("rovedist.simulation.terrain.AHEAD", 1)
    monkeypatch.setattr("rovedist.store.simulated_tracks.CHUNK", 14)
    monkeypatch.setattr("rovedist.store.simulated_tracks.BUFFER_FIXES", 1)
    simulate(run, 2, 5, InProcess())
    for few, all_runs in zip(*(cells_of(Run(f), "memory") for f in (run, simulated)), strict=True):
        assert np.array_equal(few, all_runs[:, :2])


def test_old_simulations_stay_whole_until_new_ones_are(simulated, run):
    with pytest.raises(KeyboardInterrupt):
        simulate(run, 3, 9, Dying())
    simulate(run, 8, 5, Dying())
    assert exported(run) == exported(simulated)
    assert simulate(run, 3, 9, InProcess()).runs == 3
    assert len(list(Run(run).group("simulations").groups())) == 1


def test_simulations_of_an_earlier_fit_are_not_current(run):
    assert simulation_of(Run(run)).seed == 5
    replace_fit(run, replace(Run(run).fit(), loglik=Run(run).fit().loglik + 1))
    assert simulation_of(Run(run)) is None


@pytest.mark.parametrize("runs", ["0", "1000000000"])
def test_an_unusable_number_of_runs_is_refused(run, runs):
    done = CliRunner().invoke(main, ["simulate", str(run), "--runs", runs])
    assert done.exit_code == 2
    assert "--runs must be between 1 and" in done.stderr


def test_an_unfinished_fit_is_refused(run):
    drop(run, "models/full")
    with pytest.raises(InputError, match="has not finished"):
        simulate(run, compute=InProcess())


def test_a_study_without_memory_times_or_layers_has_one_model(tmp_path):
    fit(tiny_study(tmp_path, plain=True, memories=[]), tmp_path / "run", compute=InProcess())
    found = simulate(tmp_path / "run", 2, compute=InProcess())
    assert found.edge_share == {"resource_only": 0}
    (path,) = (tmp_path / "run").glob("simulated-*.csv")
    assert list(pd.read_csv(path)) == ["animal", "run", "fix", "x", "y", "compared"]


def test_classes_that_the_fit_never_saw_are_named_and_a_changed_layer_is_refused(tmp_path):
    folder = Folder(tmp_path)
    codes = np.random.default_rng(1).integers(1, 3, (120, 120)).astype("uint8")
    codes[:, 30:] = 9
    folder.walk(np.random.default_rng(2).integers(10, 16, (60, 2)))
    study = folder.study(
        layers={"land": {"file": folder.raster("land.tif", codes), "kind": "categorical"}},
        tracks={"keep": ["stationary"]},
        model={"memories": [], "max_step": 100},
        optimiser={"particles": 4, "generations": 1},
    )
    fit(study, folder.path / "run", compute=InProcess())
    found = simulate(folder.path / "run", 2, compute=InProcess())
    assert found.to_json()["unseen_classes"] == {"land": [9]}
    assert "has no coefficient for (9)" in simulation_text(found)
    folder.raster("land.tif", np.where(codes == 1, 2, codes))
    with pytest.raises(InputError, match="has changed since the fit"):
        simulate(folder.path / "run", 3, compute=InProcess())


def test_simulations_skip_a_den_and_start_again_from_the_animals_own_fix(tmp_path):
    study = tiny_study(tmp_path, fixes=300, burn_in="0d")
    fixes = pd.read_csv(tmp_path / "tracks.csv")
    fixes.drop(index=range(100, 200)).to_csv(tmp_path / "tracks.csv", index=False)
    fit(study, tmp_path / "run", compute=InProcess())
    simulate(tmp_path / "run", 3, compute=InProcess())
    table = pd.read_csv(tmp_path / "run/simulated-memory.csv").set_index("fix")
    last = fixes.x.last_valid_index() + 1
    assert set(table.index) == {*range(1, 101), *range(201, last + 1)}
    assert (table.loc[201, ["x", "y"]] == fixes.loc[200, ["x", "y"]]).all(axis=None)
    assert table.loc[last].x.nunique() > 1
    assert len(open_run(tmp_path / "run").simulations) == 3 * len(table)


def test_a_migration_that_the_simulations_never_make_is_named(tmp_path):
    study = tiny_study(tmp_path, fixes=1000, plain=True, burn_in="0d", max_step=2000)
    fixes = pd.read_csv(tmp_path / "tracks.csv")
    fixes["x"] += np.interp(fixes.index, [200, 270, 700, 770], [0, 35_000, 35_000, 0])
    fixes.to_csv(tmp_path / "tracks.csv", index=False)
    fit(study, tmp_path / "run", compute=InProcess())
    found = simulate(tmp_path / "run", 10, compute=InProcess())
    assert any("displacement" in line and "migration" in line for line in found.misfits)
