"""How scripts/chaos counts the work that a fault cost."""

from collections import Counter

from scripts.faults.losses import DRIVER, Fault, count_losses
from scripts.faults.tracing import Task


def task(units, pid, start, end=None):
    return Task(list(units), pid, 0.0, None, start, end)


def test_repeated_work_is_charged_to_the_fault_that_lost_it():
    worker, driver = Fault("kill a worker", 13, worker=1), Fault(DRIVER, 100)
    tasks = [task("a", 1, 0, 10), task("b", 1, 10), task("b", 2, 14, 20), task("cd", 2, 20, 30)]
    assert count_losses([*tasks, task("c", 3, 104, 109)], [worker, driver], Counter()) == 0
    assert (worker.lost, worker.age) == (3, 0)
    assert (driver.lost, driver.age, driver.pause) == (5, 70, 9)


def test_work_that_is_repeated_without_a_fault_is_counted_unless_it_always_is():
    tasks = [task("ab", 1, 0, 1), task("ab", 1, 1, 2)]
    assert count_losses(tasks, [], Counter("aab")) == 1
