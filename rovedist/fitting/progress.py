"""Telling the terminal, the dashboard and `status` how a model's fit is going."""

import json
import time

import numpy as np

from rovedist.fitting.work import Work
from rovedist.inference.reduced import FULL
from rovedist.inference.space import Space
from rovedist.inference.swarm import Generation
from rovedist.progress import Progress
from rovedist.store.files import PROGRESS, write_text

USUAL_ROUNDS = {"refinement": 30, "intervals": 15, "animals": 3}
SAVE_EVERY = 2.0
"""Seconds between the rounds that `status` is told of."""


class FitProgress:
    """Follows the search of a `model` whose swarm has so many `generations`.

    `history` has the best log-likelihood after each round of the refinement. The terminal hears
    nothing of a `quiet` search, since many of those run side by side.
    """

    def __init__(self, work: Work, model: str, generations: int, quiet: bool = False):
        self.model, self.generations = model, generations
        self.history: list[float] = []
        self._work, self._progress = work, Progress() if quiet else work.progress
        self._rounds = dict.fromkeys(USUAL_ROUNDS, 0)
        self._best, self._saved_at, self._evaluations_seen = -np.inf, 0.0, -1

    def generation(self, generation: Generation, space: Space) -> None:
        spreads = generation.positions.std(axis=0) / [axis.spread for axis in space.axes]
        self._best = float(generation.best_logliks.max())
        spread = dict(zip(space.names, spreads.tolist(), strict=True))
        self._tell("swarm", generation.number, self.generations, generation.number, spread=spread)
        self._save("swarm", generation.number)

    def round(self, stage: str, loglik: float) -> None:
        """Report a round of the search. It counts once, however many searches ran side by side."""
        self._best = max(self._best, loglik)
        if self._evaluations_seen == self._work.evaluator.evaluations:
            return
        self._evaluations_seen = self._work.evaluator.evaluations
        self._rounds[stage] += 1
        if stage == "refinement":
            self.history.append(self._best)
        done, number = self._rounds[stage], self.generations + sum(self._rounds.values())
        self._tell(stage, done, max(USUAL_ROUNDS[stage], done + 3), number)
        if time.monotonic() - self._saved_at > SAVE_EVERY:
            self._save(stage, self.generations)

    def _tell(self, stage: str, done: int, expected: int, number: int, **more: object) -> None:
        evaluator = self._work.evaluator
        state = {"model": self.model, "stage": stage, "best": self._best, "generation": number}
        evaluator.pool.publish(state | {"evaluations": evaluator.evaluations} | more)
        self._progress.update(stage, done, expected, self._best)

    def _save(self, stage: str, generation: int) -> None:
        """Write the progress for `status`, once the journal holds all that led to it."""
        journal = self._work.run.journal
        if self.model == FULL and journal.folder:
            journal.flush()
            best = self._best if np.isfinite(self._best) else None
            state = {"stage": stage, "generation": generation, "best": best}
            write_text(journal.folder / PROGRESS, json.dumps(state))
            self._saved_at = time.monotonic()
