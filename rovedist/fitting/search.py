"""One model's fit from start to end, with its checkpoints and its progress."""

import time
from collections.abc import Sequence

import numpy as np

from rovedist.fitting import burn_in
from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.missed_fixes import correct, needs_correction
from rovedist.inference.between_animals import count_animals
from rovedist.inference.estimate import ROUGH, estimate
from rovedist.inference.maximise import maximise
from rovedist.inference.outcome import Fit
from rovedist.inference.reduced import FIXED_CENTRE, FULL, NO_MEMORY
from rovedist.inference.sample_steps import sampled
from rovedist.inference.search import Search
from rovedist.inference.space import Space
from rovedist.inference.swarm import Generation, swarm
from rovedist.model.grid import Floats
from rovedist.progress import Progress
from rovedist.store.run import model_path
from rovedist.store.swarms import SwarmLog
from rovedist.study.models import has_memory, spaces_of

LEADERS = 3
"""The full model is refined from this many of the swarm's best points."""
USUAL_ROUNDS = {"refinement": 30, "intervals": 15, "animals": 3}
NOTE_EVERY = 2.0
WITH_INTERVALS = (FULL, NO_MEMORY)


class FitProgress:
    """Tells the terminal, the dashboard and `status` how a model's fit is going."""

    def __init__(self, evaluator: Evaluator, model: str, progress: Progress, generations: int):
        self._evaluator, self._model, self.progress = evaluator, model, progress
        self._generations, self._noted, self._seen = generations, 0.0, -1
        self._rounds = dict.fromkeys(USUAL_ROUNDS, 0)
        self._best = -np.inf
        self.history: list[float] = []

    def generation(self, generation: Generation, space: Space) -> None:
        spreads = generation.positions.std(axis=0) / [axis.spread for axis in space.axes]
        self._best = float(generation.best_logliks.max())
        spread = dict(zip(space.names, spreads.tolist(), strict=True))
        self._tell("swarm", generation.number, self._generations, generation.number, spread=spread)

    def round(self, stage: str, loglik: float) -> None:
        """Searches that run side by side each report; a round counts once."""
        self._best = max(self._best, loglik)
        if self._seen == self._evaluator.evaluations:
            return
        self._seen, self._rounds[stage] = self._evaluator.evaluations, self._rounds[stage] + 1
        if stage == "refinement":
            self.history.append(self._best)
        done, number = self._rounds[stage], self._generations + sum(self._rounds.values())
        self._tell(stage, done, max(USUAL_ROUNDS[stage], done + 3), number)

    def _tell(self, stage: str, done: int, expected: int, number: int, **more: object) -> None:
        state = {"model": self._model, "stage": stage, "best": self._best}
        state["evaluations"] = self._evaluator.evaluations
        self._evaluator.pool.publish(state | {"generation": number} | more)
        self.progress.update(stage, done, expected, self._best)
        if self._model == FULL and time.monotonic() - self._noted > NOTE_EVERY:
            self._evaluator.run.note("progress", **state)
            self._noted = time.monotonic()


def fit_model(
    evaluator: Evaluator,
    model: str,
    space: Space,
    seed: int,
    progress: Progress,
    starts: Sequence[Floats] = (),
) -> Search[Fit]:
    """Swarm, refine from its leaders and from `starts`, and save the fit.

    A reduced model has a start from the full fit, so a swarm of half as many generations guards
    against that being a trap. Without memory the surface has no plateaus, and one start of the
    model's own will do.
    """
    run, size = evaluator.run, evaluator.run.study.optimiser
    generations = size.generations if model == FULL else -(-size.generations // 2)
    generations = 0 if model in (NO_MEMORY, FIXED_CENTRE) else generations
    chooses = model == FULL and burn_in.is_open(run.study, space)
    if generations:
        log, monitor = SwarmLog(run, model), FitProgress(evaluator, model, progress, generations)
        searched = burn_in.later_steps(run.study, space) if chooses else space
        searched, weight = sampled(
            searched, run.study.as_given().tracks if chooses else run.study.tracks
        )

        def save(generation: Generation) -> None:
            log.save(generation, space.names, generations)
            monitor.generation(generation, space)

        saved, own_seed = log.generations(), [seed, *model.encode()]
        last = saved[-1] if saved else None
        last = yield from swarm(searched, size.particles, generations, own_seed, last, save, weight)
        starts = [*starts, *last.leaders(LEADERS if model == FULL else 1)]
    elif model == FIXED_CENTRE:  # its points are dear, and its optimum is near that of no pull
        plain = spaces_of(run.study)[NO_MEMORY]
        found = yield from maximise(plain, plain.typical(), ROUGH)
        starts = [space.point(plain.parameters(found.x).values())]
    else:
        starts = [space.typical()]
    if chooses:
        progress.update("choosing the burn-in", 0, 1)
        starts = yield from burn_in.choose_burn_in(evaluator, space, starts)
    monitor = FitProgress(evaluator, model, progress, generations)  # it counts other steps now
    fit = yield from refine(evaluator, model, space, starts, monitor)
    run.note(model_path(model), refinement=monitor.history)
    run.save_fit(model, fit)
    return fit


def refine(
    evaluator: Evaluator, model: str, space: Space, starts: Sequence[Floats], monitor: FitProgress
) -> Search[Fit]:
    """Only the models that are reported on their own get intervals."""
    study, intervals = evaluator.run.study, model in WITH_INTERVALS
    fit = yield from estimate(space, starts, intervals, monitor.round)
    if intervals:
        fit = yield from count_animals(space, fit, study.steps_by_animal)
    if model == FULL and fit.converged and has_memory(space) and needs_correction(study):
        fit = correct(evaluator, space, fit, monitor.progress)
    return fit
