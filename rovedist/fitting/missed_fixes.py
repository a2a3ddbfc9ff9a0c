"""Correcting the estimates for missed fixes, by a parametric bootstrap.

At a missed fix the model lets memory fade and learns nothing, although the animal was somewhere and
learnt there. To measure what that does, animals are simulated from the estimates and fitted twice
on the same steps: with memory from every fix, and from only those that the real collars gave. The
difference is the bias, and it is measured once more at the corrected values.
"""

from dataclasses import dataclass, field, replace
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from rovedist.fitting.evaluator import Evaluator
from rovedist.fitting.tasks import evaluate_piece, open_likelihood, results_of
from rovedist.inference.maximise import Stopping, maximise
from rovedist.inference.outcome import Fit
from rovedist.inference.search import Request, Value, solve
from rovedist.inference.shift import shifted
from rovedist.inference.space import Space
from rovedist.model.grid import MISSING, Floats, Track
from rovedist.model.likelihood import Likelihood
from rovedist.model.simulator import Simulator
from rovedist.progress import Progress
from rovedist.store.address import Address, open_at
from rovedist.study.study import Study

GOOD_FIX_RATE = 0.9
"""The fix rate from which estimates are corrected only if the study asks for it."""
BIAS_ROUNDS = 2
SIMULATED_STEPS, MAX_SAMPLES = 6000, 16
"""The scored steps in one simulated sample, of which there are enough for twice the study's."""
STOPPING = Stopping(enough=0.03, tolerance=1e-3, rounds=20)
PRIOR_PRECISION = 1.0
"""The precision, on the search's scales, of a prior that keeps both fits together on a ridge."""


@dataclass(frozen=True, eq=False)
class _Complete(Track):
    """A track with every fix, of which only some steps are scored."""

    steps: NDArray[np.bool_] = field(kw_only=True)

    @property
    def scored(self) -> NDArray[np.bool_]:
        return self.steps.copy()


@dataclass(frozen=True, eq=False)
class _Sample:
    """Simulated animals with the schedules of the study's `animals`."""

    address: Address
    space: Space
    x: Floats
    animals: tuple[int, ...]
    number: int


def _refit(likelihood: Likelihood, space: Space, x: Floats) -> Floats:
    def evaluate(requests: list[Request]) -> list[Value]:
        everyone = range(len(likelihood.tracks))
        return [evaluate_piece(likelihood, it, everyone).value.summed() for it in requests]

    return solve(maximise(space, x, STOPPING, prior=PRIOR_PRECISION), evaluate).x


def _bias(job: _Sample) -> Floats:
    """The fit of one simulated sample with the real gaps, less its fit without them."""
    real = open_likelihood(job.address)
    rng = np.random.default_rng([open_at(job.address).seed, job.number])
    simulator = Simulator(real.block_cache, real.spec, job.space.parameters(job.x), real.length)
    gappy, complete = [], []
    for track in (real.tracks[animal] for animal in job.animals):
        known = int(track.observed.argmax()) + 1
        rows, cols = simulator.track(
            track.rows[:known],
            track.cols[:known],
            len(track.rows),
            rng,
            conditions=track.conditions,
        )
        seen_rows, seen_cols = np.where(track.observed, [rows, cols], MISSING)
        gappy.append(replace(track, rows=seen_rows, cols=seen_cols, positions=None))
        complete.append(
            _Complete(track.animal, rows, cols, conditions=track.conditions, steps=track.scored)
        )
    with_gaps, without = (
        _refit(Likelihood(real.spec, tracks, real.block_cache), job.space, job.x)
        for tracks in (gappy, complete)
    )
    return with_gaps - without


def _samples(study: Study, seed: int) -> list[tuple[int, ...]]:
    """The animals whose schedules each simulated sample has."""
    order = cycle(np.random.default_rng(seed).permutation(len(study.tracks)).tolist())
    samples = []
    for _ in range(min(-(-2 * study.n_steps // SIMULATED_STEPS), MAX_SAMPLES)):
        animals, steps, fixes = list[int](), 0, 0
        while steps < SIMULATED_STEPS and fixes < 20 * SIMULATED_STEPS:
            animals.append(next(order))
            steps += int(study.tracks[animals[-1]].scored.sum())
            fixes += len(study.tracks[animals[-1]].rows)
        samples.append(tuple(animals))
    return samples


def needs_correction(study: Study) -> bool:
    if study.model.bias_correction is None:
        return study.fix_rate < GOOD_FIX_RATE
    return study.model.bias_correction and not all(t.observed.all() for t in study.tracks)


def correct(evaluator: Evaluator, space: Space, fit: Fit, progress: Progress) -> Fit:
    """The fit, moved by the bias that its missed fixes cause."""
    samples, x = _samples(evaluator.run.study, evaluator.run.seed), space.point(fit.values)
    bias = np.zeros(len(x))
    for done in range(BIAS_ROUNDS):
        progress.update("missed fixes", done, BIAS_ROUNDS)
        at = space.project(x - bias)
        jobs = [_Sample(evaluator.address, space, at, it, n) for n, it in enumerate(samples)]
        found = results_of(evaluator.run, evaluator.pool, "missed-fixes", _bias, jobs)
        bias = np.mean(found, axis=0)
    return shifted(fit, -bias)
