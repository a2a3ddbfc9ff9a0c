"""The test of memory as a task."""

from collections.abc import Callable

from rovedist.cluster.pool import Pool
from rovedist.memory_test import MemoryTest
from rovedist.store.address import Address, open_at, open_likelihood
from rovedist.study.memory_evidence import memory_test_of


def _test_memory(address: Address) -> MemoryTest:
    return memory_test_of(open_at(address).study, open_likelihood(address).block_cache)


def start_memory_test(pool: Pool, address: Address) -> Callable[[], MemoryTest]:
    """Returns a function that waits for it."""
    batch = pool.map("memory-test", _test_memory, [address])
    return lambda: dict(batch)[0]
