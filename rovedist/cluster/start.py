"""A Pool for a command, without importing Dask unless it is needed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.pool import Pool


@contextmanager
def pool_for(
    compute: Compute | Pool | None, folder: Path, say: Callable[[str], None]
) -> Iterator[Pool]:
    """Start or reach the workers, with their logs under `folder`; or use a given pool."""
    if compute is None or isinstance(compute, Compute):
        from rovedist.cluster.connect import connect

        with connect(compute or Compute(), folder, say) as pool:
            yield pool
    else:
        yield compute
