"""The maps of a fit: habitat preference and each animal's memory, and their GeoTIFF files."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from rovedist.cluster.pool import Pool
from rovedist.model.grid import Blocks
from rovedist.model.habitat import averaged, scores_in
from rovedist.model.parameters import MEMORIES, Parameters
from rovedist.report.geotiff import geotiff_of
from rovedist.store import optimum
from rovedist.store.address import Address, open_at
from rovedist.store.files import file_name, write_bytes
from rovedist.store.run import Run
from rovedist.study.likelihood import block_cache_of
from rovedist.study.study import Study

PREFERENCE = "maps/habitat-preference.tif"
TASK_ANIMALS = 8


def preference(study: Study, parameters: Parameters) -> Blocks:
    """Habitat preference in the blocks near the tracks, scaled to a mean of 1; NaN without data.

    What changes with time or between animals is at its mean over the tracks.
    """
    spec = replace(study.model, edge="barrier")
    parameters = averaged(spec, parameters, [(t.conditions, len(t.rows)) for t in study.tracks])
    scores = scores_in(block_cache_of(study), spec, parameters, sorted(study.blocks))
    best = np.nanmax([np.fmax.reduce(score, axis=None) for score in scores.values()])
    found = {block: np.exp(scores.pop(block) - best).astype(np.float32) for block in [*scores]}
    total = sum(np.nansum(values, dtype=float) for values in found.values())
    cells = sum(np.count_nonzero(~np.isnan(values)) for values in found.values())
    for values in found.values():
        values *= cells / total
    return found


def _write_map(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, exist_ok=True)
    write_bytes(path, content)


def write_preference(study: Study, blocks: Blocks, folder: Path) -> None:
    _write_map(folder / PREFERENCE, geotiff_of(study.grid, blocks, np.nan))


def _memory_files(study: Study, animal: int) -> list[str]:
    """The paths that an animal's maps may have, numbered since some file systems ignore case."""
    number = str(animal + 1).zfill(len(str(len(study.tracks))))
    name = file_name(study.tracks[animal].animal)
    return [f"maps/{memory}-memory-{number}-{name}.tif" for memory in MEMORIES]


def map_files(study: Study) -> list[str]:
    """All the maps that a run of this study may have."""
    animals = range(len(study.tracks))
    return [PREFERENCE, *(name for animal in animals for name in _memory_files(study, animal))]


def _memory_maps(job: tuple[Address, list[int]]) -> dict[str, bytes]:
    """A worker's task: the GeoTIFFs of these animals' memories at their last fix, by path."""
    run, files = open_at(job[0]), dict[str, bytes]()
    count = len(run.study.model.mapped_memories)
    for animal, maps in zip(job[1], optimum.read_memories(run, job[1]), strict=True):
        for index, name in enumerate(_memory_files(run.study, animal)[:count]):
            last = {block: each[index, -1] for block, each in maps.items() if each[index, -1].any()}
            if last:
                files[name] = geotiff_of(run.study.grid, last, None)
    return files


def start_memory_maps(run: Run, folder: Path, pool: Pool) -> Callable[[], None]:
    """Have workers make the memory maps. Returns a function that waits for them and writes them."""
    address, animals = Address.of(run), list(range(len(run.study.tracks)))
    jobs = [(address, animals[at : at + TASK_ANIMALS]) for at in animals[::TASK_ANIMALS]]
    pool.ask_for(1)  # no worker is worth starting this late
    batch = pool.map("maps", _memory_maps, jobs)

    def finish() -> None:
        for _, files in batch:
            for name, content in files.items():
                _write_map(folder / name, content)

    return finish
