"""The test of memory as a task."""

from dataclasses import asdict

from rovedist.fitting.work import Attributes, Work
from rovedist.inference.search import Search
from rovedist.memory_test import MemoryTest
from rovedist.store.address import Address, open_at, open_likelihood
from rovedist.study.memory_evidence import memory_test_of


def _test_memory(address: Address) -> MemoryTest:
    return memory_test_of(open_at(address).study, open_likelihood(address).block_cache)


def run_memory_test(work: Work) -> Search[Attributes]:
    """It is a single task, so other stages send theirs before this waits for it."""
    evaluator = work.evaluator
    work.progress.update("test of memory", 0, 1)
    batch = evaluator.pool.map("memory-test", _test_memory, [evaluator.address])
    yield []
    [(_, test)] = batch
    return asdict(test)
