"""What the driver knows about a command in progress: the figures behind its page and `status`."""

import json
import math
import os
import threading
import time
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

STATUS_FILE = "cluster/status.json"
"""Where in a run's folder the driver keeps its latest snapshot."""
_RATE_WINDOW = 10.0
"""Seconds over which evaluations are counted for their rate."""
_MESSAGES = 5


class RunStatus:
    """The state of a command and its workers, as the dashboard and `rovedist status` show it.

    The driver and the threads that watch the workers write it.
    """

    def __init__(self) -> None:
        self.workers = 0
        self.cores = 0
        self.wanted_cores = 1
        """The most that any batch so far could have used."""
        self.waiting_jobs = 0
        self.withdrawals = 0
        """How often workers were lost through no fault of their tasks."""
        self.tasks_done = 0
        self.tasks_left = 0
        self.last_progress = time.time()
        """When a task last ended, or a batch began."""
        self.dashboard: list[str] = []
        self._lock = threading.Lock()
        self._models: dict[str, dict[str, Any]] = {}
        self._progress: dict[str, Any] | None = None
        self._messages: deque[tuple[float, str]] = deque(maxlen=_MESSAGES)
        self._evaluations = 0
        self._counts: deque[tuple[float, int]] = deque()

    def publish(self, state: Mapping[str, Any]) -> None:
        """Record one generation of one model's search."""
        now, name = time.monotonic(), str(state["model"])
        evaluations = int(state["evaluations"])
        with self._lock:
            # A resumed fit's first count includes the work of earlier drivers.
            model = self._models.setdefault(
                name, {"name": name, "best": [], "spread": [], "evaluations": evaluations}
            )
            self._evaluations += max(0, evaluations - model["evaluations"])
            model.update(
                stage=state["stage"], generation=int(state["generation"]), evaluations=evaluations
            )
            if math.isfinite(state["best"]):
                if model["best"] and state["best"] < model["best"][-1][1]:
                    model["best"] = []  # it counts other steps now, as after choosing a burn-in
                model["best"].append([model["generation"], float(state["best"])])
            if spread := state.get("spread"):
                model["spread"] = [
                    [str(parameter), float(share) if math.isfinite(share) else None]
                    for parameter, share in spread.items()
                ]
            self._counts.append((now, self._evaluations))
            while len(self._counts) > 2 and self._counts[1][0] < now - _RATE_WINDOW:
                self._counts.popleft()

    def advance(self, stage: str, done: int, expected: int) -> None:
        """Record the progress of any command."""
        self._progress = {"stage": stage, "done": int(done), "expected": int(expected)}

    def add_message(self, text: str) -> None:
        with self._lock:
            self._messages.append((time.time(), text))

    def snapshot(self) -> dict[str, Any]:
        """Everything on the page, as plain values. Times are seconds since 1970."""
        with self._lock:
            rate = None
            if len(self._counts) > 1:
                since, counted = self._counts[0]
                rate = (self._evaluations - counted) / max(time.monotonic() - since, 1e-3)
            return {
                "pid": os.getpid(),
                "workers": self.workers,
                "cores": self.cores,
                "waiting_jobs": self.waiting_jobs,
                "tasks_done": self.tasks_done,
                "tasks_left": self.tasks_left,
                "seconds_idle": round(time.time() - self.last_progress) if self.tasks_left else 0,
                "evaluations_per_second": rate,
                "progress": self._progress,
                "messages": [list(message) for message in self._messages],
                "dashboard": self.dashboard,
                "models": [{**m, "best": m["best"].copy()} for m in self._models.values()],
            }


def saved_snapshot(folder: Path) -> dict[str, Any]:
    """The last snapshot that a driver of this run wrote; empty if there is none."""
    try:
        return json.loads((folder / STATUS_FILE).read_bytes())
    except (FileNotFoundError, PermissionError, ValueError):  # a crash can leave it empty
        return {}
