"""What evaluating a study costs in time and memory, before anything has been measured."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from rovedist.cluster.packing import CostGroup, useful_cores
from rovedist.fitting import tasks
from rovedist.inference.reduced import FULL
from rovedist.inference.search import Request
from rovedist.model.block_cache import BUDGET, DATED_BUDGET
from rovedist.model.grid import BLOCK
from rovedist.model.kernels.inputs import TOLERANCE
from rovedist.model.likelihood import Likelihood, shared_share
from rovedist.model.parameters import Parameters
from rovedist.study.likelihood import likelihood_of
from rovedist.study.models import spaces_of
from rovedist.study.study import Study

_WORKER_BYTES = 600 * 2**20
"""Python, the libraries, and the working arrays of a study like the paper's."""
_WRITING = 0.02
"""Seconds in which an animal's memory maps are written."""
_OVERHEAD = 8.0
"""Seconds in which a fit starts its workers and draws its report."""
_GRADIENTS = 7
"""A fit costs about as much as so many gradients for each parameter."""


def guess(likelihood: Likelihood, request: Request) -> list[CostGroup]:
    """Seconds on an ordinary core, until they have been measured."""
    likelihood, request = tasks.narrowed(likelihood, request)
    tracks, margin = likelihood.tracks, 2 * likelihood.spec.step_reach
    animals, factor = tasks.animals_of(request, len(tracks)), 3 if request.gradient else 1
    given = request.parameters
    point = given if isinstance(given, Parameters) else given[0]
    times = [np.flatnonzero(tracks[animal].scored)[-1] + 1 for animal in animals]
    if not (
        tasks.shares_regions(request, likelihood.spec) and shared_share(likelihood.spec, point)
    ):
        step = factor * (8e-6 if likelihood.spec.dated else 4e-6)
        return [CostGroup(2e-3, {i: step * it + 5e-4 for i, it in enumerate(times)})]
    own, partition = [factor * 1.5e-6 * it + 2e-4 for it in times], likelihood.partition
    links = [(i, len(own) + n) for i, animal in enumerate(animals) for n in partition.steps[animal]]
    size = len(own) + len(partition.regions)
    _, labels = connected_components(
        coo_array(([1] * len(links), np.transpose(links)), (size, size))
    )
    groups = {label: CostGroup(2e-4, {}) for label in labels[: len(own)]}
    for i, seconds in enumerate(own):
        groups[labels[i]].animals[i] = seconds
    for region, label in zip(partition.regions, labels[len(own) :], strict=True):
        area = (np.ptp(region.rows) + margin) * (np.ptp(region.cols) + margin)
        groups.get(label, CostGroup(0, {})).shared += factor * 6e-9 * float(area)
    return list(groups.values())


def with_writing(groups: list[CostGroup]) -> list[CostGroup]:
    return [
        CostGroup(it.shared, {a: own + _WRITING for a, own in it.animals.items()}) for it in groups
    ]


@dataclass(frozen=True)
class Resources:
    """About how many `cores` a fit can use, and the `gigabytes` to ask for with each.

    `work` is a rough guess of the seconds that its search takes on one ordinary core.
    """

    cores: int
    gigabytes: float
    work: float

    def seconds(self, workers: int) -> float:
        return _OVERHEAD + self.work / min(workers, self.cores)


def resources(study: Study) -> Resources:
    """By the largest batch: a gradient for each parameter, which measures the Hessian."""
    space, likelihood = spaces_of(study)[FULL], likelihood_of(study)
    groups = guess(likelihood, Request(space.parameters(space.typical()), TOLERANCE, True, ""))
    block = 4 * BLOCK**2
    static = min(BUDGET, block * len(study.blocks) * len(study.bands))
    dated = min(DATED_BUDGET, block * sum(len(it) for one in study.series for it in one.maps))
    gigabytes = math.ceil(2 * (_WORKER_BYTES + static + dated) / 2**30) / 2
    spec, batch = study.model, [groups] * max(len(space.axes), 1)
    options = (3 if spec.two_states else 1) * 2 ** (spec.turning + len(study.covariates) ** 0.5)
    work = _GRADIENTS * options * sum(it.seconds for own in batch for it in own)
    return Resources(useful_cores(batch), gigabytes, work)
