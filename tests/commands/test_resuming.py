"""Commands that are stopped again and again end as unbroken ones do, and repeat no work."""

import os
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.fitting.evaluator import evaluator_for
from rovedist.inference.search import Request
from rovedist.model import walker
from rovedist.progress import Progress
from rovedist.simulation.pipeline import Plan, Start, simulate_plan
from rovedist.simulation.synthetic import TRUTH
from rovedist.store.address import Address, open_likelihood
from rovedist.store.damage import faults_of
from rovedist.store.holding import hold
from rovedist.store.optimum import read_memory
from rovedist.store.run import Run
from rovedist.store.track_memory import MemoryWriter
from tests.report.studies import tiny_study

pytestmark = pytest.mark.usefixtures("no_report")


class Stopping(InProcess):
    """Stops after so many tasks, which it takes last first, and counts the work that was in them.

    A batch of points counts as one task, since it is packed by the clock.
    """

    def __init__(self, tasks=np.inf, cores=1, only=None):
        self.tasks, self._cores, self._only, self.work = tasks, cores, only, Counter()

    def cores(self):
        return self._cores

    def map(self, label, function, jobs):
        for index, job in reversed(list(enumerate(jobs))):
            pieces = [place for _, places in getattr(job, "pieces", ()) for place in places]
            if self._only in (None, label) and (not pieces or index == len(jobs) - 1):
                if self.tasks == 0:
                    raise InterruptedError
                self.tasks -= 1
            self.work[label] += len(pieces or getattr(job, "numbers", getattr(job, "animals", "1")))
            yield index, function(job)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory, no_report):
    folder = tmp_path_factory.mktemp("resuming")
    study = tiny_study(folder, ("a", "b"), 200, memories=["reference"], bias_correction=False)
    api.fit(study, folder / "run", compute=InProcess())
    api.simulate(folder / "run", 1, compute=InProcess())
    return folder / "run"


def forecast(run, compute, **options):
    options = {"animals": ["a", "b"], "runs": 60, "assume_memory": True} | options
    return api.forecast(run, run / "plan", 30, compute=compute, **options)


def outputs(run):
    files = (path.relative_to(run) for path in run.rglob("*") if path.is_file())
    own = (path for path in files if path.suffix not in (".html", ".json"))  # these name the run
    return {path: (run / path).read_bytes() for path in own if "run.zarr" not in path.parts}


@pytest.mark.parametrize(
    ("command", "tasks", "cores"),
    [
        (lambda run, pool: api.simulate(run, 40, compute=pool), 4, [1, 9]),
        (api.validate, 45, [1]),
        (forecast, 2, [1]),
    ],
    ids=["simulate", "validate", "forecast"],
)
def test_a_command_that_is_stopped_repeats_no_work(command, tasks, cores, fitted, tmp_path):
    whole, broken = (shutil.copytree(fitted, tmp_path / name) for name in ("whole", "broken"))
    command(whole, unbroken := Stopping())
    pools = []
    while not pools or pools[-1].tasks == 0:
        pools.append(Stopping(tasks, cores[len(pools) % len(cores)]))
        try:
            command(broken, pools[-1])
            break
        except InterruptedError:
            assert len(pools) < 30
    assert len(pools) > 2 and outputs(broken) == outputs(whole)
    assert sum((pool.work for pool in pools), Counter()) <= unbroken.work


@pytest.mark.parametrize("change", ["seed", "layer"])
def test_a_forecast_of_something_else_takes_nothing_over(change, fitted, tmp_path):
    run = shutil.copytree(fitted, tmp_path / "run")
    layer = shutil.copy(fitted.with_name("forest.tif"), tmp_path)
    with pytest.raises(InterruptedError):
        forecast(run, first := Stopping(2, only="forecast"), layers={"forest": layer})
    if change == "layer":
        os.utime(layer, (0, 0))
    forecast(run, second := Stopping(), layers={"forest": layer}, seed=1 + (change == "seed"))
    assert first.work["forecast"] > 0 and second.work["forecast"] == 120


def test_requests_of_every_kind_are_kept(fitted, tmp_path):
    own = TRUTH, replace(TRUTH, reference_decay=0.1)
    requests = [
        Request(parameters, 1e-4, gradient, "test", by_animal=by_animal)
        for parameters in (TRUTH, own)
        for gradient in (False, True)
        for by_animal in (False, True)
    ]
    with hold(shutil.copytree(fitted, tmp_path / "run")) as run:
        with (
            pytest.raises(InterruptedError),
            evaluator_for(run, "sample", InProcess(), Progress()) as evaluator,
        ):
            values = evaluator.evaluate(requests)
            raise InterruptedError
        with evaluator_for(run, "sample", Stopping(0), Progress()) as evaluator:
            np.testing.assert_equal(evaluator.evaluate(requests), values)


@pytest.mark.parametrize("damage", [0, 1])
def test_the_memory_maps_of_finished_animals_are_kept_unless_damaged(damage, small_run, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run")

    def attempt(pool):
        with hold(folder) as run, evaluator_for(run, "fit", pool, Progress()) as evaluator:
            evaluator.store_optimum()

    with hold(folder) as run:
        run.discard("optimum")
    with pytest.raises(InterruptedError):
        attempt(first := Stopping(1, cores=9))
    if damage:
        file = min((folder / "run.zarr/optimum/reference/c").glob("*/0/0/0"))
        file.write_bytes(file.read_bytes()[:-9])
    attempt(second := Stopping(cores=9))
    assert first.work["memory"] + second.work["memory"] == 3 + damage
    for animal in range(3):
        np.testing.assert_equal(*(read_memory(Run(it), animal) for it in (folder, small_run)))


def test_a_worker_that_thaws_and_repeats_its_task_does_no_damage(small_run, tmp_path):
    with hold(shutil.copytree(small_run, tmp_path / "run")) as run:
        address = Address.of(run)
    MemoryWriter(address).write(open_likelihood(address).at(run.fit().parameters).inputs(1), 1)
    assert faults_of(run.store, lambda key: True) == {}


def cells_of(terrain, cells, conditions):
    return cells


def test_a_long_track_goes_on_from_its_workers_checkpoint(fitted, tmp_path, monkeypatch):
    run, times, walk = Run(fitted), [], walker.walk
    start = Start(np.array([[128], [128]]), 26_000)
    plan = Plan(run.study.grid, run.study.sources, [start], TRUTH, 1, 1, cells_of)

    def simulated():
        with run.resuming("test", tmp_path):
            ((_, found),) = simulate_plan(run, plan, InProcess(), tmp_path, "test", Progress())
            assert not list(tmp_path.rglob("*.zip"))
        return found.summaries

    def dying(*arguments):
        times.append(arguments[-2][0])
        if times[-1] > 15_000 > times[0]:
            raise InterruptedError
        return walk(*arguments)

    whole = simulated()
    monkeypatch.setattr("rovedist.store.track_checkpoint.SECONDS", 0)
    monkeypatch.setattr(walker, "walk", dying)
    with pytest.raises(InterruptedError):
        simulated()
    stopped_at = times.pop()
    times.clear()
    np.testing.assert_equal(simulated(), whole)
    assert times[0] == stopped_at


def longest_step(terrain, cells, conditions):
    return np.hypot(*np.diff(cells)).max()


def test_a_starts_own_draws_take_the_place_of_the_plans(fitted, tmp_path):
    run = Run(fitted)
    here, slow = np.array([[128], [128]]), replace(TRUTH, step_rate=0.2)
    starts = [Start(here, 50), Start(here, 50, draws=[slow] * 2)]
    land = run.study.grid, run.study.sources
    plan = Plan(*land, starts, TRUTH, 2, 1, longest_step, [TRUTH] * 2)
    found = dict(simulate_plan(run, plan, InProcess(), tmp_path, "test", Progress()))
    assert max(found[1].summaries) < 3 < min(found[0].summaries)
