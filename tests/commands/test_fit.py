import json
import re
import shutil
import signal
import subprocess
import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace

import pytest

from rovedist.cluster.pool import InProcess
from rovedist.commands.fit import fit
from rovedist.commands.loglik import loglik
from rovedist.commands.open_run import open_run
from rovedist.commands.status import status
from rovedist.errors import InputError
from rovedist.report.estimates import result_text
from rovedist.simulation.synthetic import TRUTH
from rovedist.study.load import load_study
from rovedist.study.study import Optimiser
from tests.program import PROGRAM, rovedist, rovedist_json

pytestmark = pytest.mark.slow


def result(folder):
    return json.loads((folder / "result.json").read_text())


class Failing(InProcess):
    """Packs for many cores, notes the batches sent and done, and fails on the nth of one kind."""

    def __init__(self, label=None, nth=0):
        self.label, self.nth, self.seen, self.done = label, nth, [], []

    def cores(self):
        return 50

    def map(self, label, function, jobs):
        self.seen.append(label)
        if label == self.label and self.seen.count(label) == self.nth:
            raise InterruptedError
        return self._noted(label, super().map(label, function, jobs))

    def _noted(self, label, results):
        yield from results
        self.done.append(label)


def test_the_estimates_are_a_params_file_with_the_fits_likelihood(small_study, small_run):
    assert loglik(small_study, small_run / "params.toml").loglik == result(small_run)["loglik"]


def test_the_summary_fits_a_screen_and_leaves_the_tables_to_an_option(small_run):
    found = open_run(small_run).result
    short, full = (result_text(found, TRUTH.values(), tables) for tables in (False, True))
    assert len(short.splitlines()) <= 20 and short.startswith("Memory is supported")
    assert "Memory half-life: " in short and re.search(r"hold 1[0-2] of 12 true values", short)
    assert "step_rate" not in short and re.search(r"step_rate +0.004 ", full)
    assert result(small_run)["summary"][0] == found.verdict[0]


def test_a_killed_fit_on_two_workers_resumes_on_one_to_the_same_result(
    small_study, small_run, tmp_path
):
    command = ["fit", str(small_study), "--out", str(tmp_path / "run")]
    with subprocess.Popen(
        [*PROGRAM, *command, "--workers", "2"], stderr=subprocess.DEVNULL
    ) as first:
        try:
            generation = 0
            while generation < 2:
                assert first.poll() is None
                time.sleep(0.02)
                with suppress(InputError):
                    generation = status(tmp_path / "run")["generation"]
            first.send_signal(signal.SIGSTOP)  # alive, but it cannot finish under our hands
            assert rovedist_json("status", tmp_path / "run")["state"] == "running"
            assert f"process {first.pid}" in rovedist(*command, status=2).stderr
        finally:
            first.kill()
    assert status(tmp_path / "run")["state"] == "stopped"
    assert rovedist_json(*command, "--workers", 1) == result(small_run)
    assert status(tmp_path / "run")["state"] == "finished"


def test_every_stage_resumes_without_repeating_work(small_study, small_run, tmp_path):
    unbroken, pools = Failing(), []
    fit(small_study, tmp_path / "whole", compute=unbroken)
    for label, nth in [("likelihood", 4), ("refinement", 5), ("intervals", 3), ("memory", 1)]:
        pools.append(Failing(label, nth))
        with pytest.raises(InterruptedError):
            fit(small_study, tmp_path / "run", compute=pools[-1])
    pools.append(Failing())
    fit(small_study, tmp_path / "run", compute=pools[-1])
    assert result(tmp_path / "run") == result(tmp_path / "whole") == result(small_run)
    # Each stop sends its own batch again, and the last also the two tests of memory beside it.
    again = Counter(label for pool in pools for label in pool.seen) - Counter(unbroken.seen)
    assert again == Counter([*(pool.label for pool in pools[:-1]), *["memory-test"] * 2])
    assert {"likelihood", "memory-test", "memory"} <= set(unbroken.done)
    assert [label for pool in pools for label in pool.done] == unbroken.done


def test_a_finished_fit_starts_no_work(small_study, small_run, tmp_path):
    pool = Failing()
    fit(small_study, shutil.copytree(small_run, tmp_path / "run"), compute=pool)
    assert pool.seen == []


def test_fixed_values_bounds_and_an_absent_memory_are_obeyed(small_study, tmp_path):
    study = load_study(small_study)
    settings = replace(
        study.model,
        learning="linear",
        memories=("reference",),
        fixed={"step_shape": 1.0},
        bounds={"reference_decay": (0.2, 0.9)},
    )
    found = fit(
        replace(study, model=settings, optimiser=Optimiser(generations=2)),
        tmp_path,
        compute=InProcess(),
    )
    estimates = found.fit.estimates
    assert found.fit.converged and found.fit.df == 7 and "working_decay" not in estimates
    assert (estimates["step_shape"].estimate, estimates["baseline"].estimate) == (1, 1)
    decay = estimates["reference_decay"]
    assert decay.at_bound and decay.lower == decay.estimate == 0.2 < decay.upper < 0.9
    assert "On a bound: reference_decay = 0.2." in found.verdict


def test_a_model_with_everything_fixed_has_its_likelihood(small_study, tmp_path):
    study = load_study(small_study)
    fixed = replace(study, model=replace(study.model, fixed=TRUTH.values()))
    found = fit(fixed, tmp_path, compute=InProcess()).fit
    assert (found.df, found.loglik) == (0, loglik(study, TRUTH).loglik)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit"], "either a study file or --example"),
        (["fit", "absent.toml", "--out", "run"], "absent.toml"),
        (["status", "."], "is not a run"),
    ],
)
def test_bad_input_ends_in_a_message(arguments, message, tmp_path):
    assert message in rovedist(*arguments, status=2, cwd=tmp_path).stderr
    assert list(tmp_path.iterdir()) == []
