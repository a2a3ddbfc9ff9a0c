"""Task functions for the tests, and helpers to wait for what other processes do."""

import gc
import os
import resource
import signal
import time
import weakref
from pathlib import Path

import numpy as np

from rovedist.errors import InputError

ROOT = Path(__file__).parents[2]
TOY_DRIVER = ROOT / "tests/cluster/toy_driver.py"


def wait_for(condition, seconds=120):
    """The first true value of `condition()`. The limit only keeps a failure from hanging."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def results(pool, function, jobs, label="likelihood"):
    arrived = list(pool.map(label, function, jobs))
    assert sorted(index for index, _ in arrived) == list(range(len(jobs)))
    return [result for _, result in sorted(arrived, key=lambda pair: pair[0])]


def square(number):
    return number * number


def echo(value):
    return value


def refuse(text):
    raise InputError(text[::-1])


def divide(number):
    return 1 / number


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def freeze_once(flag):
    if not flag.exists():
        flag.write_text(str(os.getpid()))
        os.kill(os.getpid(), signal.SIGSTOP)
    return os.getpid()


class Cycle:
    """As a run's likelihood, which only the garbage collector frees."""

    alive, cached = weakref.WeakSet(), None

    def __init__(self):
        self.me = self
        self.alive.add(self)


def cache_a_cycle(_):
    """Replace the one that is cached, and count those that are still there."""
    Cycle.cached = Cycle()
    gc.freeze()  # as if it had outlived the young generations
    gc.unfreeze()
    return len(Cycle.alive)


def die_once(flag):
    if not flag.exists():
        flag.touch()
        die(None)
    return "survived"


def meet(job):
    """Return the process id once `count` workers are in this task together."""
    folder, count = job
    (folder / f"{os.getpid()}.met").touch()
    wait_for(lambda: len(list(folder.glob("*.met"))) >= count)
    return os.getpid()


def sign(job):
    """Add a word to this process's file."""
    folder, word = job
    with (folder / f"{os.getpid()}.signed").open("a") as file:
        file.write(f"{word} ")


def sign_and_meet(folder):
    sign((folder, "work"))
    return meet((folder, 2))


def take_turn(job):
    """Note the start of task `index`. Task 0 lasts until all `count` have started."""
    log, index, count = job
    with log.open("a") as file:
        file.write(f"{index} ")
    if index == 0:
        wait_for(lambda: len(log.read_text().split()) == count)


def threads(_):
    import numba

    return numba.get_num_threads(), os.environ["OMP_NUM_THREADS"]


def faults_of_a_second_temporary(size):
    np.ones(size // 8).sum()
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    np.ones(size // 8).sum()
    return resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before


def negative(number):
    return -number


def compile_and_call(number):
    from rovedist.model.kernels.jit import kernel

    return kernel(negative)(number)
