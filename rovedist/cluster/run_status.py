"""What the driver knows about a run in progress: the figures behind the fit's page."""

import math
import threading
import time
from collections import deque
from collections.abc import Mapping
from typing import Any

_RATE_WINDOW = 10.0
"""Seconds over which evaluations are counted for their rate."""


class RunStatus:
    """Written by the driver and the thread that watches the workers; read by the page."""

    def __init__(self) -> None:
        self.workers = 0
        self.cores = 0
        self.waiting_jobs = 0
        self.tasks_done = 0
        self._lock = threading.Lock()
        self._models: dict[str, dict[str, Any]] = {}
        self._evaluations = 0
        self._counts: deque[tuple[float, int]] = deque()

    def publish(self, state: Mapping[str, Any]) -> None:
        """Take in one generation of one model."""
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
                model["best"].append([model["generation"], float(state["best"])])
            if spread := state.get("spread"):
                model["spread"] = [
                    [str(parameter), float(share) if math.isfinite(share) else None]
                    for parameter, share in spread.items()
                ]
            self._counts.append((now, self._evaluations))
            while len(self._counts) > 2 and self._counts[1][0] < now - _RATE_WINDOW:
                self._counts.popleft()

    def generations(self) -> dict[str, int]:
        """The latest generation of each model."""
        with self._lock:
            return {name: model["generation"] for name, model in self._models.items()}

    def snapshot(self) -> dict[str, Any]:
        """Everything on the page, as plain values."""
        with self._lock:
            rate = None
            if len(self._counts) > 1:
                since, counted = self._counts[0]
                rate = (self._evaluations - counted) / max(time.monotonic() - since, 1e-3)
            return {
                "workers": self.workers,
                "cores": self.cores,
                "waiting_jobs": self.waiting_jobs,
                "tasks_done": self.tasks_done,
                "evaluations_per_second": rate,
                "models": [{**m, "best": m["best"].copy()} for m in self._models.values()],
            }
