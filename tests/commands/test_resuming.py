"""Commands that are stopped again and again end as unbroken ones do, and repeat no work."""

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import rasterio

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.fitting.evaluator import Evaluator
from rovedist.inference.search import Request
from rovedist.progress import Progress
from rovedist.simulation.pipeline import Layers, Plan, Start, simulate_plan
from rovedist.simulation.synthetic import TRUTH
from rovedist.store.files import CHECKPOINTS
from rovedist.store.optimum import read_memories
from rovedist.store.run import Run
from tests.report.studies import tiny_study
from tests.runs import drop, stages_of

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
        (api.validate, 25, [1]),
        (forecast, 6, [1]),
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
        with rasterio.open(layer, "r+") as file:
            file.write(1 - file.read())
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
    run = Run(fitted)
    with pytest.raises(InterruptedError), run.resuming("sample", tmp_path):
        values = Evaluator(run, InProcess()).evaluate(requests)
        raise InterruptedError
    with run.resuming("sample", tmp_path):
        np.testing.assert_equal(Evaluator(run, Stopping(0)).evaluate(requests), values)


@pytest.mark.parametrize("damage", [0, 1])
def test_the_memory_maps_of_finished_animals_are_kept_unless_damaged(damage, small_run, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run")

    def attempt(pool):
        with stages_of(folder, pool) as (_, stages):
            stages.complete("fit")

    drop(folder, "optimum")
    with pytest.raises(InterruptedError):
        attempt(first := Stopping(1, cores=9))
    if damage:
        file = min(folder.glob(f"{CHECKPOINTS}/fit/*/reference/c/*/0/0/0"))
        file.write_bytes(file.read_bytes()[:-9])
    attempt(second := Stopping(cores=9))
    assert first.work["memory"] + second.work["memory"] == 3 + damage
    np.testing.assert_equal(*([*read_memories(Run(it), range(3))] for it in (folder, small_run)))


def longest_step(terrain, cells, conditions):
    return np.hypot(*np.diff(cells)).max()


def test_a_starts_own_draws_take_the_place_of_the_plans(fitted, tmp_path):
    run = Run(fitted)
    here, slow = np.array([[128], [128]]), replace(TRUTH, step_rate=0.2)
    starts = [Start(here, 50), Start(here, 50, draws=[slow] * 2)]
    plan = Plan(Layers.of_study(run), starts, TRUTH, 2, 1, longest_step, [TRUTH] * 2)
    with run.resuming("test", tmp_path):
        found = dict(simulate_plan(run, plan, InProcess(), "test", Progress()))
    assert max(found[1].summaries) < 3 < min(found[0].summaries)
