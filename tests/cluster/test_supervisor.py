"""What takes the queue minutes to show, on a scripted queue and a clock that the test turns."""

import itertools
from contextlib import nullcontext
from signal import SIGUSR1

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.cluster.launcher import JobState, Phase, QueueError
from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.stalls import MAX_STALLS, counting_stalls
from rovedist.cluster.stopping import Stopped
from rovedist.cluster.supervisor import (
    GRACE_PERIOD,
    MAX_FAILURES,
    NEW_REASON_SECONDS,
    JobSupervisor,
)
from rovedist.errors import InputError, RovedistError
from rovedist.store.files import CHECKPOINTS


class Site:
    noun, advice, longest_pause, cores = "worker job", "", 30.0, 8

    def __init__(self, logs, size, wanted_cores=1000):
        self.logs, self.status, self.said = logs, RunStatus(), []
        self.status.wanted_cores = wanted_cores
        self.jobs, self.workers, self.silent, self.drained = {}, set(), set(), []
        self.now, self.questions, self.limit, self.down = 1.0, 0, 99, False
        self.supervisor = JobSupervisor(self, size, self.status, self.said.append, lambda: self.now)
        self.wait(size)

    def wait(self, seconds):
        for _ in range(int(seconds)):
            self.now += 1
            self.supervisor.poll(self.workers, self.silent)

    def alive(self):
        return [job for job, state in self.jobs.items() if not state.phase.is_over]

    def start(self, job):
        self.jobs[job] = JobState(Phase.RUNNING)
        self.workers.add(f"{job}-0")
        self.wait(1)

    def end(self, job, phase=Phase.ENDED):
        self.jobs[job] = JobState(phase)
        self.workers.discard(f"{job}-0")

    def submit(self, name, log):
        if self.down or len(self.alive()) >= self.limit:
            raise QueueError("QOSMaxSubmitJobPerUserLimit")
        self.jobs[name] = JobState(Phase.WAITING, "Priority")
        return name

    def states(self, jobs):
        self.questions += 1
        if self.down:
            raise QueueError("Unable to contact slurm controller")
        return self.jobs

    def unavailable_nodes(self):
        return self.drained

    def cancel(self, jobs):
        for job in jobs:
            self.end(job, Phase.WITHDRAWN)


@given(
    size=st.integers(1, 4),
    events=st.lists(st.tuples(st.sampled_from(["cancel", "time out", "start"]), st.integers(0, 3))),
)
def test_lost_jobs_are_replaced_one_for_one(tmp_path_factory, size, events):
    site = Site(tmp_path_factory.getbasetemp(), size)
    for event, position in events:
        job = site.alive()[position % size]
        if event == "cancel":
            site.end(job, Phase.WITHDRAWN)
        else:
            site.start(job)
            site.status.tasks_done += 1
            if event == "time out":
                site.end(job)
        site.wait(40)
        assert len(site.alive()) == size


def test_a_long_wait_is_reported_and_does_not_pester_the_queue(tmp_path):
    site = Site(tmp_path, 3)
    site.wait(3600)
    assert site.said[0].startswith("3 of 3 worker jobs are waiting in the queue (Priority).")
    assert 10 <= len(site.said) <= 13
    assert site.questions < 150
    assert len(site.jobs) == site.status.waiting_jobs == 3


def test_a_bad_node_does_not_stop_the_others(tmp_path):
    site = Site(tmp_path, 2)
    site.start("job1")
    for _ in range(MAX_FAILURES):
        site.end(site.alive()[1])
        site.wait(40)
    assert site.alive() == ["job1"]
    assert "Going on with the others" in site.said[-1]


def test_jobs_that_join_but_never_finish_a_task_are_given_up(tmp_path):
    site = Site(tmp_path, 1)
    with pytest.raises(RovedistError, match="no work done"):
        for _ in range(MAX_FAILURES):
            job = site.alive()[0]
            site.start(job)
            site.end(job)
            site.wait(5)


def test_a_running_job_whose_workers_never_come_is_replaced(tmp_path):
    site = Site(tmp_path, 1)
    site.jobs["job1"] = JobState(Phase.RUNNING)
    site.wait(GRACE_PERIOD + 60)
    assert site.alive() == ["job2"]


def test_a_limit_on_jobs_leaves_fewer_until_it_lifts(tmp_path):
    site = Site(tmp_path, 2)
    site.limit = 1
    site.end("job2", Phase.WITHDRAWN)
    site.wait(2 * GRACE_PERIOD)
    assert site.alive() == ["job1"]
    assert sum("refused" in line for line in site.said) == 1
    site.limit = 2
    site.wait(60)
    assert len(site.alive()) == 2


def test_a_silent_queue_is_not_taken_for_lost_jobs_nor_waited_on_for_ever(tmp_path):
    site = Site(tmp_path, 2)
    site.down = True
    site.wait(GRACE_PERIOD - 60)
    site.down = False
    site.wait(60)
    assert list(site.jobs) == ["job1", "job2"]
    assert sum("does not answer: Unable to contact" in line for line in site.said) == 1
    assert "The queue answers again." in site.said
    site.down = True
    with pytest.raises(RovedistError, match="Unable to contact"):
        site.wait(GRACE_PERIOD + 60)


def test_no_more_jobs_are_asked_for_than_the_work_can_use(tmp_path):
    site = Site(tmp_path, 64, wanted_cores=17)
    assert len(site.jobs) == 3
    site.status.wanted_cores = 1000
    site.wait(100)
    assert len(site.jobs) == 64


def test_a_new_reason_to_wait_is_told_at_once_with_the_drained_nodes(tmp_path):
    site = Site(tmp_path, 1)
    site.jobs["job1"] = JobState(Phase.WAITING, "ReqNodeNotAvail")
    site.drained = ["node2 is drained (bad disk)"]
    site.wait(NEW_REASON_SECONDS + 5)
    assert "(ReqNodeNotAvail). Nodes that take no jobs: node2 is drained (bad" in site.said[-1]


def test_held_jobs_are_waited_for_only_while_there_is_another(tmp_path):
    site = Site(tmp_path, 2)
    site.jobs["job1"] = held = JobState(Phase.HELD, "JobHeldAdmin")
    site.wait(2 * GRACE_PERIOD)
    site.jobs["job2"] = held
    site.wait(GRACE_PERIOD - 60)
    with pytest.raises(RovedistError, match="held for 10 minutes .JobHeldAdmin"):
        site.wait(120)


@pytest.mark.parametrize("granted", [False, True])
def test_a_request_is_impossible_only_if_it_was_never_granted(tmp_path, granted):
    site = Site(tmp_path, 2)
    if granted:
        site.start("job1")
    site.jobs["job2"] = JobState(Phase.STUCK, "PartitionConfig")
    with nullcontext() if granted else pytest.raises(InputError, match="PartitionConfig"):
        site.wait(60)


def test_a_reason_that_may_pass_has_a_grace_period_each_time(tmp_path):
    site, blocked = Site(tmp_path, 1), JobState(Phase.BLOCKED, "InvalidAccount")
    for state in (blocked, JobState(Phase.WAITING, "Priority"), blocked):
        site.jobs["job1"] = state
        site.wait(GRACE_PERIOD - 60)
    assert "(InvalidAccount)" in site.said[-1]
    with pytest.raises(InputError, match="for 10 minutes: InvalidAccount"):
        site.wait(150)


def test_a_request_that_was_granted_before_waits_for_as_long_as_it_is_blocked(tmp_path):
    site = Site(tmp_path, 1)
    site.start("job1")
    site.workers, site.jobs["job1"] = set(), JobState(Phase.BLOCKED, "PartitionNodeLimit")
    site.wait(3 * GRACE_PERIOD)
    assert site.alive() == ["job1"]


@pytest.mark.parametrize(
    ("state", "withdrawals", "alive"),
    [
        (JobState(Phase.WITHDRAWN, "PREEMPTED"), 1, "job2"),
        (JobState(Phase.SUSPENDED, "SUSPENDED"), 1, "job2"),
        (JobState(Phase.TIMED_OUT, "TIMEOUT"), 1, "job2"),
        (JobState(Phase.WAITING, "BeginTime"), 1, "job1"),
        (JobState(Phase.ENDED, "OUT_OF_MEMORY"), 0, "job2"),
    ],
)
def test_which_losses_are_no_fault_of_the_task(tmp_path, state, withdrawals, alive):
    site = Site(tmp_path, 1)
    site.start("job1")
    site.workers, site.jobs["job1"] = set(), state
    site.wait(60)
    assert (site.status.withdrawals, site.alive()) == (withdrawals, [alive])


def test_a_job_is_replaced_once_all_its_workers_have_fallen_silent(tmp_path):
    site = Site(tmp_path, 1)
    site.start("job1")
    site.silent = {"job1-1"}
    site.wait(60)
    assert site.alive() == ["job1"]
    site.workers = set()
    site.wait(1)
    assert site.alive() == ["job2"]


def test_wall_times_that_save_nothing_new_end_the_restarts(tmp_path):
    notes = itertools.count()

    def turn(name, saved, tasks_done=1):
        status = RunStatus()
        status.tasks_done = tasks_done
        files = {name: saved, "cluster/log": next(notes)}
        with pytest.raises(RovedistError) as raised, counting_stalls(tmp_path, status):
            for path, content in files.items():
                (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / path).write_text(str(content))
            raise Stopped(SIGUSR1)
        return raised.value.exit_status

    (tmp_path / "cluster").mkdir()
    assert {turn("run.zarr/models/full/swarm/0", saved) for saved in (1, 1, 1, 2, 3)} == {75}
    journal = f"{CHECKPOINTS}/validate/journal"
    assert {turn(journal, saved) for saved in range(5)} == {75}
    assert {turn(journal, 4, tasks_done=0) for _ in range(5)} == {75}
    assert [turn(journal, 4) for _ in range(MAX_STALLS)] == [75] * (MAX_STALLS - 1) + [1]


def test_a_driver_that_is_killed_in_its_first_wall_time_leaves_no_count_of_stalls(tmp_path):
    (tmp_path / "cluster").mkdir()
    with counting_stalls(tmp_path, RunStatus()):
        assert not [*(tmp_path / "cluster").iterdir()]
