"""The private parts of distributed that we rely on. Run these before raising its upper bound.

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
