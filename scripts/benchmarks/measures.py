"""Timing commands as users run them, and the workers' memory meanwhile."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from rovedist.progress import Progress


@dataclass(frozen=True)
class Measured:
    """Wall seconds, the most megabytes that any child process held, and the JSON printed."""

    seconds: float
    worker_megabytes: float
    printed: dict[str, Any]


class Stopwatch(Progress):
    """The seconds from the first report of progress to the last."""

    def __init__(self) -> None:
        self._times: list[float] = []

    def update(self, stage: str, done: int, expected: int, best: float | None = None) -> None:
        self._times.append(time.perf_counter())

    @property
    def seconds(self) -> float:
        return self._times[-1] - self._times[0]


def python(*arguments: object) -> Measured:
    start, most = time.perf_counter(), 0
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        while True:
            try:
                printed, progress = process.communicate(timeout=0.25)
                break
            except subprocess.TimeoutExpired:
                with suppress(psutil.Error):
                    children = psutil.Process(process.pid).children(recursive=True)
                    most = max([most, *map(peak_bytes, children)])
    if process.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{progress.decode()}")
    return Measured(time.perf_counter() - start, most / 1e6, json.loads(printed))


def rovedist(*arguments: object) -> Measured:
    return python("-m", "rovedist", *arguments, "--json")


def peak_bytes(process: psutil.Process) -> int:
    """The high-water mark where the system keeps one, and otherwise what is held just now."""
    with suppress(OSError):
        for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return 1024 * int(line.split()[1])
    return int(process.memory_info().rss)


def row(what: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "MISSED"}[met]
    print(f"{what:<52}{figure:<42}{target:<16}{verdict}".rstrip(), flush=True)
