"""A Dask cluster that someone else started."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from distributed import Client, Security

from rovedist.cluster.compute import Compute
from rovedist.cluster.run_status import RunStatus
from rovedist.errors import InputError, RovedistError

_TIMEOUT = 10
"""Seconds to wait for the scheduler's answer."""


@contextmanager
def existing_client(compute: Compute, say: Callable[[str], None]) -> Iterator[Client]:
    """The user's own client, left open, or a new one for the user's scheduler."""
    if compute.client is not None:
        if compute.client.asynchronous or compute.client.status != "running":
            raise InputError("The Dask client must be open, and not asynchronous.")
        yield compute.client
        return
    files = {
        "tls_ca_file": compute.tls_ca_file,
        "tls_client_cert": compute.tls_cert,
        "tls_client_key": compute.tls_key,
    }
    given = {role: str(path) for role, path in files.items() if path}
    address = str(compute.scheduler)
    if given and "://" not in address:
        address = f"tls://{address}"
    try:
        security = Security(require_encryption=bool(given) or None, **given)
        client = Client(address, security=security, timeout=_TIMEOUT, set_as_default=False)
    except (OSError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"Cannot use the scheduler at {address}: {error.__cause__ or error}\n"
            "Check that it runs, and its address, such as tls://node12:8786. A tls:// address "
            "needs that cluster's --tls-ca-file, --tls-cert and --tls-key; tcp:// takes none."
        ) from None
    try:
        if client.scheduler.address.startswith("tcp://"):
            say(f"{address} has no TLS: whoever can reach it can read your data and run code.")
        yield client
    finally:
        client.close()


class WorkerMonitor:
    """Counts the workers of a cluster that is not ours to mend."""

    def __init__(self, client: Client, status: RunStatus, say: Callable[[str], None]) -> None:
        self._client, self._status, self._say = client, status, say
        self._said_empty = False

    def take(self, done: threading.Event) -> None:
        """Keep the status up to date until `done`. Raises when the scheduler is gone."""
        while not done.wait(1):
            self.count()

    def count(self) -> None:
        client = self._client
        if client.status != "running":
            raise RovedistError(
                "The Dask scheduler is gone. The same command goes on from what was saved."
            )
        try:
            threads = client.sync(client.scheduler.ncores, callback_timeout=_TIMEOUT)
        except OSError:  # a busy scheduler; the client's status tells of a lost one
            return
        self._status.workers, self._status.cores = len(threads), sum(threads.values())
        if not threads and not self._said_empty:
            self._say("The Dask cluster has no workers. Work starts with the first that joins.")
        self._said_empty = not threads
