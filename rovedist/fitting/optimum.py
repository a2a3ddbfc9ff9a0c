"""Each animal followed once more, at the optimum, for its memory maps, steps and states."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import zarr
from zarr.storage import LocalStore

from rovedist.fitting.work import Attributes, Work
from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters
from rovedist.model.states import Decoded
from rovedist.store import optimum
from rovedist.store.address import Address, open_likelihood
from rovedist.store.arrays import OneWriterStore, create_group
from rovedist.store.files import staged
from rovedist.store.track_memory import MemoryWriter, animal_checksums, remove_memory


@dataclass(frozen=True)
class _Task:
    """Some animals to write into a `group`, the estimates, and the point of highest likelihood."""

    address: Address
    group: Path
    parameters: Parameters
    at_maximum: Parameters
    animals: tuple[int, ...]


class Followed(NamedTuple):
    """An animal's steps' log-likelihoods and states, and the checksums of its maps' files."""

    steps: Floats
    states: Decoded | None
    checksums: list[dict[str, str]]


def _follow(job: _Task) -> dict[int, Followed]:
    likelihood, found = open_likelihood(job.address), {}
    estimated, best = likelihood.at(job.parameters), likelihood.at(job.at_maximum)
    writer = MemoryWriter(likelihood, job.group)
    for animal in job.animals:
        writer.write(estimated.inputs(animal), animal)
        checksums = animal_checksums(job.group, animal)
        found[animal] = Followed(best.animal(animal).steps, best.states(animal), checksums)
    return found


def follow_animals(work: Work) -> Attributes:
    """Write the group of the optimum. Animals that an earlier attempt finished are kept."""
    run, folder, evaluator = work.run, work.folder, work.evaluator
    fit, tracks, found = run.finished_fit(), run.study.tracks, dict[int, Followed]()
    with staged(folder) as empty:  # which leaves the workers' files in place
        optimum.create_maps(create_group(empty), run.study)
    for animal in range(len(tracks)):
        known = run.journal.get((folder.name, animal))
        if known and known.checksums == animal_checksums(folder, animal):
            found[animal] = known
        else:
            remove_memory(folder, animal)
    jobs = [
        _Task(evaluator.address, folder, fit.parameters, fit.at_maximum, lacking)
        for animals in evaluator.animals_by_task(fit.parameters)
        if (lacking := tuple(animal for animal in animals if animal not in found))
    ]
    for _, some in evaluator.pool.map("memory", _follow, jobs):
        found |= some
        for animal, followed in some.items():
            run.journal.add((folder.name, animal), followed)
    steps, states, _ = zip(*(found[animal] for animal in range(len(tracks))), strict=True)
    group = zarr.open_group(OneWriterStore(LocalStore(folder)), mode="r+")
    optimum.write_steps(group, tracks, steps, list(filter(None, states)))
    return {}
