"""A Pool for a command, without importing Dask unless it is needed."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from rovedist.cluster.compute import Compute
from rovedist.cluster.leftovers import clear_leftovers
from rovedist.cluster.pool import InProcess, Pool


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


class Workers(ExitStack):
    """A command's pool, which starts when it is first needed and lasts until this is closed.

    What killed drivers left in `folder`, which the caller has locked, is cleared away at once,
    since a command that was killed near its end needs no workers when it is given again.
    """

    def __init__(self, compute: Compute | Pool | None, folder: Path, say: Callable[[str], None]):
        super().__init__()
        clear_leftovers(folder, say)
        self._connection = pool_for(compute, folder, say)
        self._pool: Pool | None = None

    def pool(self) -> Pool:
        """The pool, which is started now if it has not been."""
        if self._pool is None:
            self._pool = self.enter_context(self._connection)
        return self._pool

    def at_hand(self) -> Pool:
        """The pool if it has started, or else this process: for work not worth starting workers."""
        return self._pool or InProcess()
