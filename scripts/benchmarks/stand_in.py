"""Hundreds of stand-in workers in one process, each with its own TLS streams to the scheduler.

A stand-in speaks Dask's protocol, waits as long as its task took when it was recorded, and sends
the recorded result. A real worker's machinery would need more memory and processor than one
machine has for so many, so its delay is measured beforehand and added to each wait.
"""

import asyncio
import io
import pickle
import subprocess
import sys
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any

from distributed import Security
from distributed.comm import connect
from distributed.versions import get_versions

from rovedist.cluster.launcher import JobState, Phase
from scripts.benchmarks.recording import Recording

_VERSIONS = get_versions()
_METRICS = {
    "bandwidth": {"total": 1e8, "workers": {}, "types": {}},
    "digests_total_since_heartbeat": {},
    "memory": 0,
    "spilled_bytes": {"memory": 0, "disk": 0},
}


class StandIns:
    """A Launcher with the arguments of LocalProcesses, after the recording and a worker's delay."""

    noun, advice, longest_pause, cores = "stand-in", "", 1.0, 1

    def __init__(
        self,
        recording: Recording,
        delay: float,
        address: str,
        keys: Security,
        logs: Path,
        *_: object,
    ) -> None:
        self.logs = logs
        self._process = subprocess.Popen([sys.executable, "-m", __name__], stdin=subprocess.PIPE)
        self._send((recording, delay, address, keys))

    def _send(self, value: object) -> None:
        pickle.dump(value, self._process.stdin)
        self._process.stdin.flush()

    def submit(self, name: str, log: Path) -> str:
        self._send(name)
        return name

    def states(self, jobs: Collection[str]) -> dict[str, JobState]:
        return dict.fromkeys(jobs if self._process.poll() is None else [], JobState(Phase.RUNNING))

    def unavailable_nodes(self) -> list[str]:
        return []

    def cancel(self, jobs: Collection[str]) -> None:
        raise RuntimeError(f"The stand-ins {jobs} fell silent: the machine is too busy.")

    def close(self) -> None:
        self._process.kill()
        self._process.wait()


class _JobReader(pickle.Unpickler):
    """Reads a task's job, where a worker's unpickling would run it."""

    def find_class(self, module: str, name: str) -> Any:
        return lambda work, *_: pickle.loads(work)[1]


async def _heartbeats(comm: Any, address: str) -> None:
    while True:
        await comm.write({"op": "heartbeat_worker", "address": address, "metrics": _METRICS})
        await asyncio.sleep((await comm.read())["heartbeat-interval"])


async def _compute(stream: Any, order: dict[str, Any], recording: Recording, delay: float) -> None:
    start = time.time()
    results, seconds = recording.answer(_JobReader(io.BytesIO(order["run_spec"].args[0])).load())
    outcome = pickle.dumps((results, None))
    await asyncio.sleep(start + seconds + delay - time.time())
    finished = {
        **{"op": "task-finished", "status": "OK", "key": order["key"], "run_id": order["run_id"]},
        **{"nbytes": len(outcome), "type": pickle.dumps(bytes), "typename": "bytes", "thread": 1},
        "startstops": [{"action": "compute", "start": start, "stop": time.time()}],
        "metadata": {"outcome": outcome},
        "stimulus_id": f"task-finished-{start}",
    }
    await stream.write([finished])


async def _stand_in(name: str, recording: Recording, delay: float, to: str, keys: Security) -> None:
    tls, address = keys.get_connection_args("worker"), f"tls://127.0.0.1:{name[3:]}"
    stream, beats = await connect(to, **tls), await connect(to, **tls)
    await stream.write(
        {
            **{"op": "register-worker", "reply": False, "address": address, "status": "running"},
            **{"nthreads": 1, "name": name, "now": time.time(), "resources": {}, "nanny": None},
            **{"memory_limit": 0, "local_directory": "", "services": {}, "extra": {}},
            **{"versions": _VERSIONS, "metrics": _METRICS, "stimulus_id": name, "server_id": name},
        }
    )
    await stream.read()
    async with asyncio.TaskGroup() as group:
        group.create_task(_heartbeats(beats, address))
        while True:
            for order in await stream.read():
                if order["op"] == "compute-task":
                    group.create_task(_compute(stream, order, recording, delay))


async def _main() -> None:
    given = pickle.load(sys.stdin.buffer)
    async with asyncio.TaskGroup() as group:
        while True:
            name = await asyncio.to_thread(pickle.load, sys.stdin.buffer)
            group.create_task(_stand_in(name, *given))


if __name__ == "__main__":
    asyncio.run(_main())
