"""The maps of a fit: habitat preference and each animal's memory, and their GeoTIFF files."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Block
from rovedist.model.habitat import averaged, scores_in
from rovedist.model.parameters import MEMORIES, Parameters
from rovedist.report.geotiff import write_geotiff
from rovedist.store import optimum
from rovedist.store.files import file_name
from rovedist.store.run import Run
from rovedist.study.likelihood import block_cache_of
from rovedist.study.study import Study

Blocks = Mapping[Block, NDArray[np.float32]]
PREFERENCE = "habitat-preference.tif"


def preference(study: Study, parameters: Parameters) -> Blocks:
    """Q in the blocks near the tracks, scaled to a mean of 1 there; NaN where there is no data.

    What changes with time or between animals is at its mean over the tracks.
    """
    spec = replace(study.model, edge="barrier")
    parameters = averaged(spec, parameters, [(t.conditions, len(t.rows)) for t in study.tracks])
    scores = scores_in(block_cache_of(study), spec, parameters, sorted(study.blocks))
    best = max(np.nanmax(score) for score in scores.values())
    found = {block: np.exp(scores.pop(block) - best).astype(np.float32) for block in [*scores]}
    total = sum(np.nansum(values, dtype=float) for values in found.values())
    cells = sum(np.count_nonzero(~np.isnan(values)) for values in found.values())
    for values in found.values():
        values *= cells / total
    return found


def memory_file(study: Study, animal: int, memory: str) -> str:
    """The number keeps apart names that differ only in case, which some file systems ignore."""
    number = str(animal + 1).zfill(len(str(len(study.tracks))))
    return f"{memory}-memory-{number}-{file_name(study.tracks[animal].animal)}.tif"


def write_memories(run: Run, folder: Path) -> None:
    """Each memory of each animal at its last fix, over the blocks where it is not 0."""
    for animal in range(len(run.study.tracks)):
        maps = optimum.read_memory(run, animal)
        for index, memory in enumerate(MEMORIES):
            last = {block: both[index, -1] for block, both in maps.items() if both[index, -1].any()}
            if last:
                path = folder / memory_file(run.study, animal, memory)
                write_geotiff(path, run.study.grid, last, None)
