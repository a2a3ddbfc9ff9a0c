"""Starting or joining the workers that the user chose, and cleaning up after them."""

import gc
import json
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from distributed import Client, Scheduler, Security

from rovedist.cluster import dashboard
from rovedist.cluster.batch.clusterfile import read_cluster_file
from rovedist.cluster.batch.jobs import BatchJobs, listen_options
from rovedist.cluster.compute import Compute
from rovedist.cluster.dask_pool import DaskPool
from rovedist.cluster.existing import WorkerMonitor, existing_client
from rovedist.cluster.garbage import OFTEN, collecting
from rovedist.cluster.inline_results import InlineResults
from rovedist.cluster.keys import private_folder, write_keys
from rovedist.cluster.launcher import Launcher
from rovedist.cluster.local import LocalProcesses, default_workers
from rovedist.cluster.pool import Pool
from rovedist.cluster.run_status import STATUS_FILE, RunStatus
from rovedist.cluster.scheduler import own_scheduler
from rovedist.cluster.stalls import counting_stalls
from rovedist.cluster.stopping import Stopped, StopSignal, stop_on_signals
from rovedist.cluster.supervisor import JobSupervisor
from rovedist.cluster.tasks import COMPILING_TOPIC, WorkerRequirements
from rovedist.cluster.warm_up import WarmUp
from rovedist.cluster.watchdog import Watchdog
from rovedist.errors import InputError
from rovedist.progress import announcing_compilation, listening
from rovedist.store.code_version import code_version
from rovedist.store.files import write_text

FIRST_PROCESSES = 8
"""Local workers that start at once, before it is known how many the work can use."""
_QUEUE_DELAY = 60.0
"""Seconds that the queue may take to say why a job ended."""
_SAVE_EVERY = 2.0
"""Seconds between the snapshots that `rovedist status` reads."""


@contextmanager
def connect(compute: Compute, folder: Path, say: Callable[[str], None]) -> Iterator[Pool]:
    """Start or reach the workers for the run in `folder`, which the caller has locked.

    It returns before the workers have joined; the first `map` waits for them. A signal to stop
    comes out of `map` as `Stopped`. `say` is also called from another thread.
    """
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        raise InputError(
            "Dask needs a temporary folder, and none can be written. Set TMPDIR to one that can."
        ) from None
    folder = folder.resolve()
    home = folder / "cluster"
    for private in (home, home / "logs"):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    stop_signal, status = StopSignal(), RunStatus()
    with (
        stop_on_signals(stop_signal),
        counting_stalls(folder, status),
        listening(status.advance),
        ExitStack() as stack,
    ):
        # Each full collection would search all that has been imported, while the workers wait.
        gc.freeze()
        stack.callback(gc.unfreeze)
        stack.enter_context(collecting(OFTEN))
        private = stack.enter_context(private_folder(home))
        driver = _Driver(stack, private, stop_signal, status, say)
        driver.watch(partial(_save_status, status, folder / STATUS_FILE))
        if compute.client is not None or compute.scheduler is not None:
            pool = driver.join(compute)
        elif compute.cluster is not None:
            pool = driver.start_jobs(Path(compute.cluster))
        else:
            pool = driver.start_processes(compute.workers or default_workers())
        driver.relay_compilation(pool.client)
        yield stack.enter_context(closing(pool))
        if isinstance(stop_signal.error, Stopped):  # any other trouble came too late to matter
            raise stop_signal.error


def _save_status(status: RunStatus, path: Path, done: threading.Event) -> None:
    """Write the status to `path` every few seconds, for `rovedist status`.

    The last snapshot stays, without the dashboard's token.
    """

    def save(**changes: object) -> None:
        with suppress(OSError):  # a full disk is reported by the write that matters
            write_text(path, json.dumps(status.snapshot() | changes))

    save()
    while not done.wait(_SAVE_EVERY):
        save()
    save(dashboard=[])


@dataclass
class _Driver:
    """Makes a pool of local processes, of worker jobs or of a running cluster.

    Whatever it starts is stopped when `stack` closes.
    """

    stack: ExitStack
    private: Path
    stop_signal: StopSignal
    status: RunStatus
    say: Callable[[str], None]

    def start_processes(self, count: int) -> DaskPool:
        self.status.wanted_cores = first = min(count, FIRST_PROCESSES)
        security, logs = Security.temporary(), self.private.parent / "logs"
        client = self.stack.enter_context(
            own_scheduler(security, {"host": "127.0.0.1"}, self.private, logs)
        )
        scheduler = client.cluster.scheduler
        processes = LocalProcesses(scheduler.address, security, logs, self.private)
        return self._launch(processes, count, client, least_cores=first)

    def start_jobs(self, path: Path) -> DaskPool:
        request, security = read_cluster_file(path), Security.temporary()
        client = self.stack.enter_context(
            own_scheduler(
                security, listen_options(request), self.private, self.private.parent / "logs"
            )
        )
        write_keys(security, self.private)
        scheduler = client.cluster.scheduler
        jobs = BatchJobs(
            request, scheduler.contact_address or scheduler.address, self.private, self.say
        )
        self.say(
            f"Asking for as many worker jobs of {jobs.cores} core(s) as the work can use, and at "
            f"most {request.jobs}. Logs: {jobs.logs}"
        )
        return self._launch(
            jobs,
            request.jobs,
            client,
            requirements=self._requirements(),
            least_cores=jobs.cores,
            queue_delay=_QUEUE_DELAY,
        )

    def join(self, compute: Compute) -> DaskPool:
        client = self.stack.enter_context(existing_client(compute, self.say))
        self._serve_dashboard(client, None)
        pool = DaskPool(
            client, self.status, self.stop_signal, "the Dask cluster's logs", self._requirements()
        )
        monitor = WorkerMonitor(client, self.status, self._announce, pool.key_tag)
        monitor.poll()
        self.watch(monitor.watch)
        return pool

    def _launch(self, launcher: Launcher, size: int, client: Client, **options: Any) -> DaskPool:
        """A pool of up to `size` of the launcher's jobs, which are supervised from now on."""
        scheduler = client.cluster.scheduler
        self._serve_dashboard(client, scheduler)
        self.stack.callback(launcher.close)
        watchdog = Watchdog(client, self.status, self._announce)
        supervisor = JobSupervisor(launcher, size, self.status, self._announce)

        def supervise(done: threading.Event) -> None:
            while not done.wait(0 if supervisor.wants_jobs() else 0.25):
                if self.stop_signal.error is not None:
                    return
                names = [str(name) for name in scheduler.aliases.copy()]
                self.status.workers, self.status.cores = len(names), scheduler.total_nthreads
                supervisor.poll(names, watchdog.dropped)

        # Two threads, since the supervisor may wait minutes for the queue's answer.
        self.watch(supervise)
        self.watch(watchdog.watch)
        return DaskPool(
            client,
            self.status,
            self.stop_signal,
            f"the logs in {launcher.logs}",
            inline_results=InlineResults(scheduler),
            warm_up=WarmUp(client),
            **options,
        )

    def relay_compilation(self, client: Client) -> None:
        """Tell the user, once, when a worker has to compile kernels."""
        announce = self.stack.enter_context(announcing_compilation(self.say))
        client.subscribe_topic(COMPILING_TOPIC, lambda _: announce())

        def unsubscribe() -> None:
            if client.status == "running":  # a user's own client lives on
                client.unsubscribe_topic(COMPILING_TOPIC)

        self.stack.callback(unsubscribe)

    def watch(self, watch: Callable[[threading.Event], None]) -> None:
        """Run `watch` in a thread until its event is set. Its error comes out of `map`."""
        done = threading.Event()

        def run() -> None:
            try:
                watch(done)
            except Exception as error:
                self.stop_signal.set(error)

        thread = threading.Thread(target=run, name="rovedist-workers", daemon=True)
        thread.start()
        self.stack.callback(thread.join)
        self.stack.callback(done.set)

    def _announce(self, text: str) -> None:
        """Give news of the workers to the log, the dashboard and `rovedist status`."""
        self.status.add_message(text)
        self.say(text)

    def _serve_dashboard(self, client: Client, scheduler: Scheduler | None) -> None:
        serving = dashboard.serving(client, self.status, scheduler)
        self.status.dashboard = self.stack.enter_context(serving)
        for line in self.status.dashboard:
            self.say(line)

    def _requirements(self) -> WorkerRequirements:
        """What each worker must check before its first task. Creates the file for it to read."""
        marker = self.private / "marker"
        marker.touch(mode=0o600)
        return code_version(), str(marker)
