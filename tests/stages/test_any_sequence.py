"""Whatever was done before, a command's files are those of a fresh folder with the same stages."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test

from rovedist import api
from rovedist.cluster.pool import InProcess
from rovedist.stages.publish import publish
from rovedist.store.opening import create_or_open, open_for_reading
from tests.runs import stages_of
from tests.stages.world import Stopping, World, files_of

pytestmark = pytest.mark.slow

STOPS = st.lists(st.integers(0, 12), max_size=2)
"""After how many tasks a command is stopped, each time, before it is left to finish."""
ON_THE_LAND = {"layers", "simulations", "hindcast", "releases", "later_fixes"}
"""The results that land beyond the tracks' reach bears on."""


class Commands(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.world, self.kept = World(self.root / "study"), set()
        self.sites, self.plan = self.world.write_sites(), self.world.write_land(name="plan.shp")

    def teardown(self):
        shutil.rmtree(self.root)

    def is_fitted(self):
        return (self.world.run / "result.json").exists()

    def fresh(self):
        """A new run of the files as they are now, with the stages that the old one has."""
        results, folder = open_for_reading(self.world.run).results, self.root / "fresh/run"
        assert self.kept <= results.keys(), "a result was lost"
        self.kept = set(results)
        shutil.rmtree(folder, ignore_errors=True)
        with create_or_open(folder, api.load_study(self.world.study), None):
            pass
        with stages_of(folder) as (run, stages):
            wanted = {n: it.options for n, it in results.items() if n not in ("study", "inputs")}
            stages.make(wanted, "fresh")
            publish(run, InProcess())
        return folder

    def run_command(self, command, stops, finish, made):
        """`made` are the results that it must have when it has finished."""
        for tasks in stops:
            with suppress(InterruptedError):
                command(Stopping(tasks))
        if finish or not stops:
            command(InProcess())
            self.kept |= made
            assert files_of(self.world.run) == files_of(self.fresh())

    @rule(stops=STOPS, finish=st.booleans())
    def fit(self, stops, finish):
        def command(pool):
            api.fit(self.world.study, self.world.run, compute=pool)

        self.run_command(command, stops, finish, {"models/full"})

    @rule(model=st.sampled_from(["no-habitat", "no-dates"]), stops=STOPS, finish=st.booleans())
    def compare(self, model, stops, finish):
        def command(pool):
            api.compare(self.world.study, self.world.run, models=[model], compute=pool)

        self.run_command(command, stops, finish, {f"models/{model}", "comparison"})

    @precondition(is_fitted)
    @rule(runs=st.sampled_from([10, 30]), stops=STOPS, finish=st.booleans())
    def simulate(self, runs, stops, finish):
        def command(pool):
            assert api.simulate(self.world.run, runs, compute=pool).runs == runs

        self.run_command(command, stops, finish, {"simulations"})

    @precondition(is_fitted)
    @rule(stops=st.lists(st.integers(0, 60), max_size=2), finish=st.booleans())
    def validate(self, stops, finish):
        def command(pool):
            api.validate(self.world.run, pool)

        self.run_command(command, stops, finish, {"validation", "hindcast"})

    @precondition(is_fitted)
    @rule(seed=st.sampled_from([1, 2]), stops=STOPS, finish=st.booleans())
    def sample(self, seed, stops, finish):
        def command(pool):
            assert api.sample(self.world.run, 100, seed, compute=pool).seed == seed

        self.run_command(command, stops, finish, {"posterior"})

    @precondition(is_fitted)
    @rule(planned=st.booleans(), stop=st.none() | st.integers(0, 4))
    def forecast(self, planned, stop):
        def command(run, pool):
            layers = {"land": self.plan} if planned else {}
            options = {"runs": 10, "layers": layers, "compute": pool}
            api.forecast(run, run.with_name("plan"), 130, self.sites, **options)
            return files_of(run.with_name("plan"))

        if stop is None:
            assert command(self.world.run, InProcess()) == command(self.fresh(), InProcess())
        else:
            with suppress(InterruptedError):
                command(self.world.run, Stopping(stop, "forecast"))

    @precondition(is_fitted)
    @rule()
    def report(self):
        """It reads no file anew, so `fit` comes first where a dated layer has other maps now."""
        api.fit(self.world.study, self.world.run, compute=InProcess())
        api.report(self.world.run)
        assert files_of(self.world.run) == files_of(self.fresh())

    @rule(cols=st.sampled_from([128, 140, 200]))
    def widen_a_raster(self, cols):
        self.world.write_slope(cols)
        self.kept -= ON_THE_LAND

    @rule(far=st.sampled_from(["wood", "moor"]))
    def edit_a_far_polygon(self, far):
        self.world.write_land(far=far)
        self.kept -= ON_THE_LAND

    @rule(far=st.sampled_from(["wood", "moor"]))
    def edit_the_plan(self, far):
        self.world.write_land(far=far, name="plan.shp")

    @rule(month=st.sampled_from([-1, 4, 5]))
    def add_or_remove_an_unused_map(self, month):
        if self.world.food(month).exists():
            self.world.food(month).unlink()
        else:
            self.world.write_food(month)

    @rule(separator=st.sampled_from(",;"))
    def save_the_tracks_anew(self, separator):
        self.world.write_tracks(self.world.fixes, sep=separator)

    @precondition(is_fitted)
    @rule(command=st.sampled_from(["fit", "simulate"]))
    def change_what_the_fit_used_and_undo_it(self, command):
        world, before = self.world, files_of(self.world.run)
        content = world.food(1).read_bytes()
        shutil.copy(world.food(2), world.food(1))
        arguments = (world.study, world.run) if command == "fit" else (world.run,)
        with pytest.raises(api.InputError, match=f"Layer food: .*{world.food(1).name} has changed"):
            getattr(api, command)(*arguments, compute=InProcess())
        assert files_of(world.run) == before
        world.food(1).write_bytes(content)


def test_any_sequence_of_commands_edits_and_stops(no_figures, monkeypatch):
    monkeypatch.setattr("rovedist.forecast.released.REPLICATES", 10)
    monkeypatch.setattr("rovedist.forecast.tracked.REPLICATES", 4)
    monkeypatch.setattr("rovedist.report.figures.forecast.FILES", ())
    monkeypatch.setattr("rovedist.report.figures.forecast.draw", lambda *_: None)
    chosen = settings(
        max_examples=4,
        stateful_step_count=20,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    run_state_machine_as_test(Commands, settings=chosen)
