"""What each fault cost, from the units of work that were begun more than once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from scripts.faults.tracing import Task

DRIVER = "kill the driver"


@dataclass
class Fault:
    """`worker` is the process that it hit, unless that was the driver.

    The rest is in seconds. `lost` is the workers' time on work that was then done again, `age` how
    long the oldest of that had been finished at the fault, and `pause` the longest time afterwards,
    until the next fault, in which no task ended although work was left.
    """

    kind: str
    time: float
    worker: int | None = None
    lost: float = 0.0
    age: float = 0.0
    pause: float = 0.0


def _cause(task: Task, again: Task, faults: Sequence[Fault]) -> Fault | None:
    """The fault that hit a task's worker, or else the next kill of the driver."""
    past = [fault for fault in faults if fault.time < again.start]
    kills = [fault for fault in past if fault.kind == DRIVER]
    own = [fault for fault in past if fault.worker == task.pid and fault.time > task.start]
    later = [fault for fault in kills if fault.time > task.start]
    # A worker goes on with its queue for a moment after a cancel, a thaw or its driver's death.
    outlived = [it for it in past if it.worker in (None, task.pid) and it.time > task.born]
    outlived += [it for it in past if it.worker == again.pid]
    return min([*own, *later] or outlived, key=lambda fault: fault.time, default=None)


def count_losses(tasks: Sequence[Task], faults: Sequence[Fault], unbroken: Counter[str]) -> int:
    """Fill in the faults' costs, and return the number of repeated units that none explains.

    Units that the `unbroken` command repeats too are left out.
    """
    earlier, unexplained = dict[str, Task](), 0
    for task in sorted(tasks, key=lambda it: it.start):
        for unit in (unit for unit in task.units if unbroken[unit] <= 1):
            before, earlier[unit] = earlier.get(unit), task
            if before is None:
                continue
            if fault := _cause(before, task, faults):
                end = min(before.end or fault.time, fault.time)
                fault.lost += max(end - before.start, 0) / len(before.units)
                fault.age = max(fault.age, fault.time - end)
            else:
                unexplained += 1
    ends = sorted(task.end for task in tasks if task.end)
    for fault, following in zip(faults, [*(it.time for it in faults[1:]), ends[-1]], strict=False):
        times = [fault.time, *(it for it in ends if fault.time < it < following), following]
        fault.pause = max(0, *(min(b, ends[-1]) - a for a, b in pairwise(times)))
    return unexplained
