"""What takes the queue minutes to show, on a scripted queue and a clock that the test turns."""

from signal import SIGUSR1

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rovedist.cluster.batch.queues import parse_qstat
from rovedist.cluster.launcher import JobState, Phase, QueueError
from rovedist.cluster.run_status import RunStatus
from rovedist.cluster.stalls import MOST_STALLS, counting_stalls
from rovedist.cluster.stopping import Stopped
from rovedist.cluster.supervisor import PATIENCE, TRIES, JobSupervisor
from rovedist.errors import RovedistError


class Site:
    noun, advice, longest_pause = "worker job", "", 30.0

    def __init__(self, logs, size):
        self.logs, self.status, self.said = logs, RunStatus(), []
        self.jobs, self.workers = {}, set()
        self.now, self.questions, self.limit, self.down = 1.0, 0, 99, False
        self.supervisor = JobSupervisor(self, size, self.status, self.said.append, lambda: self.now)
        self.wait(size)

    def wait(self, seconds):
        for _ in range(int(seconds)):
            self.now += 1
            self.supervisor.tend(self.workers)

    def alive(self):
        phases = (Phase.WAITING, Phase.RUNNING)
        return [job for job, state in self.jobs.items() if state.phase in phases]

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
    for _ in range(TRIES):
        site.end(site.alive()[1])
        site.wait(40)
    assert site.alive() == ["job1"]
    assert "Going on with the others" in site.said[-1]


def test_jobs_that_join_but_never_finish_a_task_are_given_up(tmp_path):
    site = Site(tmp_path, 1)
    with pytest.raises(RovedistError, match="no work done"):
        for _ in range(TRIES):
            job = site.alive()[0]
            site.start(job)
            site.end(job)
            site.wait(5)


def test_a_running_job_whose_workers_never_come_is_replaced(tmp_path):
    site = Site(tmp_path, 1)
    site.jobs["job1"] = JobState(Phase.RUNNING)
    site.wait(PATIENCE + 60)
    assert site.alive() == ["job2"]


def test_a_limit_on_jobs_leaves_fewer_until_it_lifts(tmp_path):
    site = Site(tmp_path, 2)
    site.limit = 1
    site.end("job2", Phase.WITHDRAWN)
    site.wait(2 * PATIENCE)
    assert site.alive() == ["job1"]
    assert sum("refused" in line for line in site.said) == 1
    site.limit = 2
    site.wait(60)
    assert len(site.alive()) == 2


def test_a_silent_queue_is_not_taken_for_lost_jobs_nor_waited_on_for_ever(tmp_path):
    site = Site(tmp_path, 2)
    site.down = True
    site.wait(PATIENCE - 60)
    site.down = False
    site.wait(60)
    assert list(site.jobs) == ["job1", "job2"]
    site.down = True
    with pytest.raises(RovedistError, match="Unable to contact"):
        site.wait(PATIENCE + 60)


def test_qstat_in_the_layout_of_pbs_pro():
    answer = (
        "Job Id: 71.head.example.org\n    Job_Name = rovedist-1\n    job_state = Q\n"
        "    Variable_List = A=1,\n\tB=2\n    Resource_List.walltime = 01:00:00\n\n"
        "Job Id: 712.head.example.org\n    Job_Name = other\n    job_state = R\n"
    )
    found = parse_qstat(answer, ["71.head", "70.head"])
    assert list(found) == ["71.head"]
    assert found["71.head"]["job_state"] == "Q"
    assert found["71.head"]["Resource_List.walltime"] == "01:00:00"


def test_wall_times_without_progress_end_the_restarts(tmp_path):
    def status(generation, tasks_done=1):
        status = RunStatus()
        status.tasks_done = tasks_done
        state = {"model": "full", "stage": "swarm", "best": -1.0, "evaluations": 1}
        status.publish(state | {"generation": generation})
        with pytest.raises(RovedistError) as raised, counting_stalls(tmp_path / "stalls", status):
            raise Stopped(SIGUSR1)
        return raised.value.exit_status

    assert {status(generation) for generation in (1, 1, 1, 2, 3, 4)} == {75}
    assert {status(4, tasks_done=0) for _ in range(5)} == {75}
    assert [status(4) for _ in range(MOST_STALLS)] == [75] * (MOST_STALLS - 1) + [1]
