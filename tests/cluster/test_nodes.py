"""The scripts in deploy/ on several nodes: run scripts/check-nodes or scripts/check-openpbs."""

import json
import os
import re
import shlex
import signal
import subprocess

import psutil
import pytest
import tomli_w

from rovedist.commands.status import status
from tests.cluster import safety
from tests.cluster.toys import ROOT, wait_for

pytestmark = pytest.mark.skipif(
    "ROVEDIST_NODES" not in os.environ,
    reason="needs several nodes: run scripts/check-nodes or scripts/check-openpbs",
)


def call(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options).strip()


class Site:
    def __init__(self, folder):
        self.folder = folder

    def cluster_file(self, **changes):
        table = {"system": self.system, "jobs": 2, "cores": 1, "memory": "2 GB"}
        (path := self.folder / "cluster.toml").write_text(tomli_w.dumps(table | changes))
        return path

    def final_log(self):
        """What the drivers printed, once the queue is empty."""
        wait_for(lambda: not self.jobs(), 400)
        logs = [*self.folder.glob("rovedist-*.log"), *self.folder.glob("rovedist.o*")]
        return "".join(log.read_text() for log in sorted(logs))


class Slurm(Site):
    system, never, deleter = "slurm", "PartitionConfig", "scancel"

    def submit(self, script, *command, options=()):
        path = ROOT / f"deploy/{script}.slurm"
        return call(
            "sbatch", "--parsable", "-p", "drivers", *options, path, *command, cwd=self.folder
        )

    def jobs(self):
        return call("squeue", "--noheader", "--format=%i").split()

    def short_wall_time(self):
        return []

    def run_out(self, job):
        """SLURM then sends the warning itself."""
        call("scontrol", "update", f"JobId={job}", "TimeLimit=3")
        wait_for(lambda: "Restarts=1" in call("scontrol", "show", "job", job), 200)
        call("scontrol", "update", f"JobId={job}", "TimeLimit=60")

    def drain(self, node, drained):
        state = ["State=DRAIN", "Reason=bad disk"] if drained else ["State=RESUME"]
        call("scontrol", "update", f"NodeName={node}", *state)

    one_node = ["--cpus-per-task=2"]


class Pbs(Site):
    system, never, deleter = "pbs", "ncpus (R: 9 A: 3 T: 3)", "qdel"

    def submit(self, script, *command, options=()):
        environment = os.environ | {"ROVEDIST_COMMAND": shlex.join(map(str, command))}
        path = ROOT / f"deploy/{script}.pbs"
        return call("qsub", "-q", "drivers", *options, path, cwd=self.folder, env=environment)

    def jobs(self):
        return call("qselect").split()

    def short_wall_time(self):
        return ["-l", "walltime=00:03:00"]

    def run_out(self, job):
        wait_for(lambda: job not in self.jobs(), 200)

    def drain(self, node, drained):
        call("pbsnodes", *(["-o", "-C", "bad disk"] if drained else ["-r"]), node)

    one_node = ["-l", "select=1:ncpus=2:mem=4gb"]


@pytest.fixture
def site(tmp_path, importable):
    site = (Slurm if "ROVEDIST_SANDBOX" in os.environ else Pbs)(tmp_path)
    yield site
    for node in os.environ["ROVEDIST_NODES"].split():
        call("ip", "link", "set", node, "up")
    if jobs := site.jobs():
        subprocess.run([site.deleter, *jobs])
        print(site.final_log())


@pytest.fixture
def fit(small_study, run):
    return ["fit", str(small_study), "--out", str(run)]


def node_of(pid):
    return call("nsenter", "--uts", "--target", pid, "hostname")


def told(run, text):
    cluster = (run / "run.zarr").exists() and status(run)["cluster"]
    return sum(text in message for _, message in cluster["messages"]) if cluster else 0


def assert_same_fit_and_nothing_left(site, run, small_run):
    log = site.final_log()
    assert (run / "result.json").exists(), log
    ours, local = (json.loads((folder / "result.json").read_text()) for folder in (run, small_run))
    assert (ours["loglik"], ours["parameters"]) == (local["loglik"], local["parameters"])
    assert "Traceback" not in log
    assert not safety.key_files(run)

    def pythons():
        others = (it for it in psutil.process_iter(["name", "status"]) if it.pid != os.getpid())
        alive = (it for it in others if it.info["status"] != psutil.STATUS_ZOMBIE)
        return [it for it in alive if re.match("python|dask", it.info["name"], re.IGNORECASE)]

    wait_for(lambda: not pythons(), 30)  # the check has process ids of its own
    return log


def test_a_fit_through_a_killed_worker_a_hung_one_a_lost_node_and_its_wall_time(
    site, gate, fit, run, small_run
):
    cluster_file = site.cluster_file(setup=gate.setup())
    driver = site.submit("driver", *fit, "--cluster", cluster_file, options=site.short_wall_time())

    killed = gate.hold_after(2)
    assert status(run)["driver"]["host"] == "node1" != node_of(killed)
    os.kill(killed, signal.SIGKILL)

    os.kill(gate.hold_after(4), signal.SIGSTOP)
    wait_for(lambda: told(run, "have not answered") == 1)

    lost = node_of(gate.hold_after(4))
    call("ip", "link", "set", lost, "down")
    wait_for(lambda: told(run, "fell silent") == 2)
    assert node_of(gate.hold_after(6)) != lost
    call("ip", "link", "set", lost, "up")

    site.run_out(driver)
    gate.open()
    log = assert_same_fit_and_nothing_left(site, run, small_run)
    assert log.count("have not answered") == 2
    assert log.count("Stopped near the wall time") == 1
    assert log.count("Dashboard: ") == 2


def test_drained_nodes_are_named_and_deleted_jobs_are_no_fault_of_the_task(
    site, gate, fit, run, small_run
):
    workers = os.environ["ROVEDIST_NODES"].split()[1:]
    for node in workers:
        site.drain(node, True)
    cluster_file = site.cluster_file(jobs=1, setup=gate.setup())
    driver = site.submit("driver", *fit, "--cluster", cluster_file)
    try:
        wait_for(lambda: told(run, "bad disk"))
    finally:
        for node in workers:
            site.drain(node, False)
    wait_for(gate.held)
    for _ in range(5):
        [job] = set(site.jobs()) - {driver}
        held = gate.held()
        call(site.deleter, job)
        wait_for(lambda: gate.held() > held)  # noqa: B023
    gate.open()
    assert assert_same_fit_and_nothing_left(site, run, small_run).count("Starting another") == 5


def test_more_cores_than_a_node_has(site, fit):
    site.submit("driver", *fit, "--cluster", site.cluster_file(cores=9))
    log = site.final_log()
    assert "The queue will never start job" in log
    assert site.never in log


def test_one_node(site, fit, run, small_run):
    site.submit("node", *fit, options=site.one_node)
    assert_same_fit_and_nothing_left(site, run, small_run)
