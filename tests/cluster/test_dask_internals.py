"""The private parts of Dask that we rely on. Run these before raising its upper bounds.

That tasks are queued in order, that its pages can be added, and that a silent worker can be removed
are tested in test_local.py and test_page.py.
"""

import pytest
from distributed import Client, Scheduler
from distributed.batched import BatchedSend

from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from tests.cluster import toys
from tests.cluster.toys import results


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    with connect(Compute(workers=1), tmp_path_factory.mktemp("run"), print) as pool:
        results(pool, toys.square, [1])
        yield pool


def test_what_we_set_is_there_to_be_set(pool):
    client, scheduler = pool.client, pool.client.cluster.scheduler
    assert callable(Scheduler.is_rootish)
    assert BatchedSend(interval="7ms", loop=client.loop).interval == 0.007
    for stream in (client.scheduler_comm, *scheduler.stream_comms.values()):
        assert isinstance(stream, BatchedSend) and stream.interval < 0.001
    assert isinstance(scheduler.client_comms[client.id], BatchedSend)


def test_small_results_come_with_the_news_that_their_task_ended(pool, monkeypatch):
    monkeypatch.delattr(Client, "gather")
    assert results(pool, toys.square, range(5)) == [0, 1, 4, 9, 16]


@pytest.mark.parametrize("start", ["load()", "ThreadPoolExecutor().submit(load).result()"])
def test_dask_jobqueue_leaves_ctrl_c_alone_and_loads_in_any_thread(spawn, start):
    code = f"""
import signal
from concurrent.futures import ThreadPoolExecutor
signal.signal(signal.SIGINT, signal.default_int_handler)
def load(): import rovedist.cluster.connect
{start}
print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert spawn("-c", code).communicate()[0] == "True\n"


def test_dask_jobqueue_still_needs_to_be_kept_from_ctrl_c(spawn):
    """Once this fails, remove the patch around its import in batch/jobscript.py."""
    code = """
import signal
signal.signal(signal.SIGINT, signal.default_int_handler)
import dask_jobqueue
print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
"""
    assert spawn("-c", code).communicate()[0].endswith("False\n")
