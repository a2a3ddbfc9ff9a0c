"""Each animal followed once more, at the optimum, for its memory maps, steps and states."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rovedist.cluster.pool import Pool
from rovedist.model.grid import Floats
from rovedist.model.parameters import Parameters
from rovedist.model.states import Decoded
from rovedist.store import optimum, track_memory
from rovedist.store.address import Address, open_at, open_likelihood
from rovedist.store.run import Run


@dataclass(frozen=True)
class _Task:
    """Some animals, the estimates, and the point at which the likelihood is highest."""

    address: Address
    parameters: Parameters
    at_maximum: Parameters
    animals: tuple[int, ...]


class Followed(NamedTuple):
    """An animal's steps' log-likelihoods and states, and the checksums of its maps' files."""

    steps: Floats
    states: Decoded | None
    checksums: dict[str, int]


def _follow(job: _Task) -> dict[int, Followed]:
    likelihood, found = open_likelihood(job.address), {}
    estimated, best = likelihood.at(job.parameters), likelihood.at(job.at_maximum)
    writer = track_memory.MemoryWriter(job.address)
    for animal in job.animals:
        writer.write(estimated.inputs(animal), animal)
        checksums = track_memory.checksums_of(open_at(job.address), animal)
        found[animal] = Followed(best.animal(animal).steps, best.states(animal), checksums)
    return found


def store_optimum(run: Run, pool: Pool, pieces: Sequence[tuple[int, ...]]) -> None:
    """`pieces` are the animals of each task. Those that an earlier attempt finished are kept."""
    fit, address, count = run.finished_fit(), Address.of(run), len(run.study.tracks)
    key, found = (address.digest, fit.parameters, fit.at_maximum), dict[int, Followed]()
    optimum.prepare(run, fit.loglik)
    for animal in range(count):
        known = run.journal.get((key, animal))
        if known and known.checksums == track_memory.checksums_of(run, animal):
            found[animal] = known
        else:
            track_memory.remove_memory(run, animal)
    lacking = (tuple(animal for animal in piece if animal not in found) for piece in pieces)
    jobs = [
        _Task(address, fit.parameters, fit.at_maximum, animals) for animals in lacking if animals
    ]
    for _, some in pool.map("memory", _follow, jobs):
        found |= some
        for animal, followed in some.items():
            run.journal.add((key, animal), followed)
    steps, states, _ = zip(*(found[animal] for animal in range(count)), strict=True)
    optimum.complete(run, fit.loglik, steps, list(filter(None, states)))
