"""The tests of site fidelity and recency, each as a task."""

from dataclasses import asdict

from rovedist.fitting.work import Attributes, Work
from rovedist.inference.search import Search
from rovedist.memory_test import Hypothesis, ScoreTest, score_test
from rovedist.store.address import Address, open_at, open_likelihood
from rovedist.study.memory_evidence import strata_of


def _test(task: tuple[Address, Hypothesis]) -> ScoreTest:
    address, hypothesis = task
    strata = strata_of(open_at(address).study, open_likelihood(address).block_cache)
    return score_test(strata, hypothesis)


def run_score_test(hypothesis: Hypothesis, work: Work) -> Search[Attributes]:
    """It is a single task, so other stages send theirs before this waits for it."""
    evaluator = work.evaluator
    work.progress.update("test of memory", 0, 1)
    batch = evaluator.pool.map("memory-test", _test, [(evaluator.address, hypothesis)])
    yield []
    [(_, test)] = batch
    return asdict(test)
