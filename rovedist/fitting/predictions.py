"""Steps that the model draws one step ahead, from each fix and given the track so far."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.fitting.tasks import open_likelihood, results_of
from rovedist.model.grid import Ints, Track
from rovedist.model.habitat import dated_bands_at
from rovedist.model.likelihood import Likelihood, needs_centre
from rovedist.model.parameters import Parameters
from rovedist.model.simulator import Simulator
from rovedist.store.address import Address, open_at

if TYPE_CHECKING:  # workers do without it
    from rovedist.fitting.evaluator import Evaluator

TASK_FIXES = 2000
"""A task takes animals until it has this many fixes."""


class Predicted(NamedTuple):
    """An animal's scored `times`, and for each the observed step and then the drawn ones.

    A step is cells east + i cells north. `habitat` has the (band, step, end) values at the ends of
    some of the steps: the observed one, the drawn ones, and last an available one.
    """

    times: Ints
    steps: NDArray[np.complex64]
    habitat: NDArray[np.float32] | None = None


@dataclass(frozen=True)
class _Task:
    address: Address
    parameters: Parameters
    animals: tuple[int, ...]
    draws: int
    habitat_every: int


def _habitat_at(
    likelihood: Likelihood, track: Track, at: Ints, moves: Ints, rng: np.random.Generator
) -> NDArray[np.float32]:
    """The bands after these (step, end, 2) moves, and after an available one for each step.

    That has the length of another observed step, in a random direction.
    """
    lengths = rng.permutation(np.hypot(*moves[:, 0].T))
    available = lengths * np.exp(2j * np.pi * rng.random(len(at)))
    more = np.column_stack([available.real, available.imag]).round().astype(np.int64)
    ends = np.hstack([moves, more[:, None]]) + np.column_stack([track.rows, track.cols])[at, None]
    conditions = track.conditions[at.repeat(ends.shape[1])]
    rows, cols = ends.reshape(-1, 2).T
    values = dated_bands_at(likelihood.block_cache, likelihood.spec, rows, cols, conditions)
    return values.reshape(-1, *ends.shape[:2])


def _predict(job: _Task) -> list[Predicted]:
    """On a worker: draw the steps of a task's animals."""
    run, likelihood = open_at(job.address), open_likelihood(job.address)
    spec, simulator, found = likelihood.spec, None, []
    evaluation = likelihood.at(job.parameters, shared=False)
    for animal in job.animals:
        track, rng = run.study.tracks[animal], np.random.default_rng([run.seed, animal])
        if simulator is None or needs_centre(spec, job.parameters):
            simulator = Simulator(
                likelihood.block_cache, spec, job.parameters, likelihood.length, track.centre
            )
        cells, at = np.stack([track.rows, track.cols], axis=1), np.flatnonzero(track.scored)
        states = evaluation.states(animal)
        drawn = simulator.options(track, job.draws, rng, states and states.ahead)[at]
        moves = np.concatenate([cells[at + 1, None], drawn], axis=1) - cells[at, None]
        steps, habitat = (moves[..., 1] - 1j * moves[..., 0]).astype(np.complex64), None
        if every := job.habitat_every:
            habitat = _habitat_at(likelihood, track, at[::every], moves[::every], rng)
        found.append(Predicted(at, steps, habitat))
    return found


def predict(
    evaluator: "Evaluator",
    parameters: Sequence[Parameters],
    draws: int,
    watch: Callable[[int, int], None] = lambda done, tasks: None,
    habitat_every: int = 0,
) -> list[Predicted]:
    """So many `draws` for each scored step of each animal, under its own set of `parameters`.

    Animals with equal parameters go in the same tasks, where they share a simulator. `watch`
    is as for `results_of`. With `habitat_every`, one step in so many has the habitat at its ends.
    """
    tracks, alike, jobs = evaluator.run.study.tracks, defaultdict(list), []
    for animal, own in enumerate(parameters):
        alike[tuple(own.values().items())].append(animal)
    for animals in alike.values():
        first, fixes = 0, 0
        for stop, animal in enumerate(animals, 1):
            fixes += len(tracks[animal].rows)
            if stop == len(animals) or fixes >= TASK_FIXES:
                some = tuple(animals[first:stop])
                jobs.append(
                    _Task(evaluator.address, parameters[animal], some, draws, habitat_every)
                )
                first, fixes = stop, 0
    results = results_of(evaluator.run, evaluator.pool, "prediction", _predict, jobs, watch)
    found = {
        animal: predicted
        for job, some in zip(jobs, results, strict=True)
        for animal, predicted in zip(job.animals, some, strict=True)
    }
    return [found[animal] for animal in range(len(tracks))]
