"""A Dask cluster that someone else started."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from distributed import Client, Security

from rovedist.cluster.compute import Compute
from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.watchdog import TIMEOUT, Watchdog, WorkerInfo
from rovedist.errors import InputError, RovedistError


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
        client = Client(address, security=security, timeout=TIMEOUT, set_as_default=False)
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


class WorkerMonitor(Watchdog):
    """Counts the workers of a cluster that someone else runs, and drops those that hang."""

    def __init__(
        self, client: Client, status: RunStatus, say: Callable[[str], None], key_tag: str
    ) -> None:
        """`key_tag` is in the key of each of our tasks."""
        super().__init__(client, status, say)
        self._key_tag, self._said_empty = key_tag, False

    def workers(self) -> dict[str, WorkerInfo]:
        """The workers by address. Raises a RovedistError when the scheduler is gone."""
        client = self._client
        if client.status != "running":
            raise RovedistError(
                "The Dask scheduler is gone. The same command goes on from what was saved."
            )
        identity = client.sync(client.scheduler.identity, n_workers=-1, callback_timeout=TIMEOUT)
        workers = {
            address: WorkerInfo(str(it["name"]), it["host"], it["nthreads"], it["last_seen"])
            for address, it in identity["workers"].items()
        }
        self._status.workers = len(workers)
        self._status.cores = sum(worker.threads for worker in workers.values())
        if not workers and not self._said_empty:
            self._say("The Dask cluster has no workers. Work starts with the first that joins.")
        self._said_empty = not workers
        return workers

    def may_drop(self, address: str) -> bool:
        """Whether a silent worker holds some of our tasks or results, and none of anyone else's."""
        client, scheduler = self._client, self._client.scheduler
        keys = [
            key
            for question in (scheduler.processing, scheduler.has_what)
            for key in client.sync(question, callback_timeout=TIMEOUT).get(address, ())
        ]
        return bool(keys) and all(self._key_tag in str(key) for key in keys)
