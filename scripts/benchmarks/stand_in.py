"""A stand-in worker's task. It imports nothing, so that many workers fit on one machine."""

import time


def wait(job: tuple[float, int, object]) -> bytes:
    seconds, size, _ = job
    time.sleep(seconds)
    return bytes(size)
