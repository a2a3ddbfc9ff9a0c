"""From the user's choice of where to compute to a Pool, and back to a clean state."""

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from distributed import Scheduler, Security

from rovedist.cluster import dashboard
from rovedist.cluster.batch.clusterfile import read_cluster_file
from rovedist.cluster.batch.jobs import BatchJobs, cancel_leftovers, listen_options
from rovedist.cluster.batch.jobscript import job_cores
from rovedist.cluster.compute import Compute
from rovedist.cluster.dask_pool import DaskPool
from rovedist.cluster.existing import WorkerMonitor, existing_client
from rovedist.cluster.inline_results import InlineResults
from rovedist.cluster.keys import private_folder, write_keys
from rovedist.cluster.launcher import Launcher
from rovedist.cluster.local import LocalProcesses, default_workers
from rovedist.cluster.pool import Pool
from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.scheduler import own_scheduler
from rovedist.cluster.stalls import counting_stalls
from rovedist.cluster.stopping import Stopped, StopSignal, stop_on_signals
from rovedist.cluster.supervisor import JobSupervisor
from rovedist.cluster.tasks import Stamp, code_version


@contextmanager
def connect(compute: Compute, folder: Path, say: Callable[[str], None]) -> Iterator[Pool]:
    """Start or reach the workers for the run in `folder`, which the caller has locked.

    It does not wait for them; the first `map` does. A signal to stop comes out of `map` as
    `Stopped`. `say` is also called from another thread.
    """
    home = folder.resolve() / "cluster"
    for private in (home, home / "logs"):
        private.mkdir(mode=0o700, parents=True, exist_ok=True)
    stop_signal, status = StopSignal(), RunStatus()
    with (
        stop_on_signals(stop_signal),
        counting_stalls(home / "stalls.json", status),
        ExitStack() as stack,
    ):
        private = stack.enter_context(private_folder(home))
        cancel_leftovers(home, say)
        driver = _Driver(stack, private, stop_signal, status, say)
        if compute.client is not None or compute.scheduler is not None:
            yield driver.join(compute)
        elif compute.cluster is not None:
            yield driver.start_jobs(Path(compute.cluster))
        else:
            yield driver.start_processes(compute.workers or default_workers())
        if isinstance(stop_signal.error, Stopped):  # any other trouble came too late to matter
            raise stop_signal.error


@dataclass
class _Driver:
    """The three ways to a pool. What they start is undone by `stack`."""

    stack: ExitStack
    private: Path
    stop_signal: StopSignal
    status: RunStatus
    say: Callable[[str], None]

    def start_processes(self, count: int) -> DaskPool:
        security, logs = Security.temporary(), self.private.parent / "logs"
        client = self.stack.enter_context(
            own_scheduler(security, {"host": "127.0.0.1"}, self.private, logs)
        )
        scheduler = client.cluster.scheduler
        self._launch(
            LocalProcesses(scheduler.address, security, logs, self.private), count, scheduler
        )
        where = f"the logs in {logs}"
        return DaskPool(
            client, self.status, self.stop_signal, where, None, InlineResults(scheduler), count
        )

    def start_jobs(self, path: Path) -> DaskPool:
        request, security = read_cluster_file(path), Security.temporary()
        cores, stamp = job_cores(request), self._stamp()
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
        self.say(f"Asking for {request.jobs} worker job(s) of {cores} core(s). Logs: {jobs.logs}")
        self._launch(jobs, request.jobs, scheduler)
        where = f"the logs in {jobs.logs}"
        return DaskPool(
            client, self.status, self.stop_signal, where, stamp, InlineResults(scheduler), cores
        )

    def join(self, compute: Compute) -> DaskPool:
        client = self.stack.enter_context(existing_client(compute, self.say))
        self._show(self.stack.enter_context(dashboard.page_alone(client, self.status)))
        monitor = WorkerMonitor(client, self.status, self.say)
        monitor.count()
        self._watch(monitor.take)
        return DaskPool(
            client, self.status, self.stop_signal, "the Dask cluster's logs", self._stamp()
        )

    def _launch(self, launcher: Launcher, size: int, scheduler: Scheduler) -> None:
        self._show(dashboard.add_page(scheduler, self.status))
        self.stack.callback(launcher.close)
        self._watch(
            partial(self._tend, JobSupervisor(launcher, size, self.status, self.say), scheduler)
        )

    def _tend(self, supervisor: JobSupervisor, scheduler: Scheduler, done: threading.Event) -> None:
        while (
            not done.wait(0 if supervisor.wants_jobs() else 0.25) and self.stop_signal.error is None
        ):
            names = [str(name) for name in scheduler.aliases.copy()]
            self.status.workers, self.status.cores = len(names), scheduler.total_nthreads
            supervisor.tend(names)

    def _watch(self, watch: Callable[[threading.Event], None]) -> None:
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

    def _show(self, port: int) -> None:
        for line in dashboard.directions(port):
            self.say(line)

    def _stamp(self) -> Stamp:
        marker = self.private / "marker"
        marker.touch(mode=0o600)
        return code_version(), str(marker)
