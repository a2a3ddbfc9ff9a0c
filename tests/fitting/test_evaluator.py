import shutil
from dataclasses import replace

import numpy as np
import pytest

from rovedist.cluster.pool import InProcess
from rovedist.fitting.counter import EvaluationCounter
from rovedist.fitting.evaluator import Evaluator
from rovedist.inference.search import Request
from rovedist.progress import Progress
from rovedist.simulation.synthetic import TRUTH
from rovedist.store.address import Address, open_at
from rovedist.store.opening import create_or_open
from rovedist.store.run import Run
from rovedist.study.load import load_study


class ManyCores(InProcess):
    def cores(self):
        return 20


def test_each_animal_can_have_parameters_of_its_own(small_run):
    evaluator, other = Evaluator(Run(small_run), ManyCores()), replace(TRUTH, reference_decay=0.1)
    common = [Request(p, 1e-6, True, "test", by_animal=True) for p in (TRUTH, other)]
    mixed = Request((other, TRUTH), 1e-6, True, "test", animals=(2, 0), by_animal=True)
    first, second, both = evaluator.evaluate([*common, mixed])
    assert both.logliks == pytest.approx([second.logliks[2], first.logliks[0]], abs=1e-3)
    np.testing.assert_allclose(both.gradients, [second.gradients[2], first.gradients[0]], atol=1e-2)


def test_values_do_not_depend_on_the_packing(small_run):
    request = Request(TRUTH, 1e-4, True, "test")
    (one,), (many,) = (
        Evaluator(Run(small_run), pool).evaluate([request]) for pool in (InProcess(), ManyCores())
    )
    assert all(np.array_equal(*both) for both in zip(one, many, strict=True))


def test_workers_notice_that_a_runs_layers_have_moved(small_run, small_study, tmp_path):
    folder = shutil.copytree(small_run, tmp_path / "run")
    before = open_at(Address.of(Run(folder))).study.sources
    moved = load_study(shutil.copytree(small_study.parent, tmp_path / "study") / "study.toml")
    with create_or_open(folder, moved, None) as run:
        assert open_at(Address.of(run)).study.sources == moved.sources != before


def test_progress_moves_within_a_batch(small_run):
    updates = []

    class Noted(Progress):
        def update(self, *update):
            updates.append(update)

    evaluator = Evaluator(Run(small_run), ManyCores(), counter=EvaluationCounter(Noted(), 3))
    requests = [Request(replace(TRUTH, baseline=it), 1e-4, True, "test") for it in (0.1, 0.2, 0.3)]
    with evaluator.counter.showing("three points", 2):
        evaluator.evaluate(requests)
    evaluator.evaluate(requests)
    *under_way, last = updates
    assert len({done for _, done, _ in under_way}) > 1 and last == ("three points", 9, 9)
    assert all(done < expected for _, done, expected in under_way)
