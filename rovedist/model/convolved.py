"""The steps of one stratum whose habitat part is a convolution, which animals can share."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import Block, Ints
from rovedist.model.kernels.chosen import Animal, StepValues
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import TERMS, KernelInputs
from rovedist.model.kernels.memory import CELLS, SEGMENT
from rovedist.model.kernels.normaliser_memory import (
    Scoring,
    follow_double,
    follow_single,
)
from rovedist.model.kernels.tile_search import TileList
from rovedist.model.kernels.tile_sums import Segment
from rovedist.model.kernels.vector import aligned
from rovedist.model.memory_maps import Layout, MemoryMaps
from rovedist.model.spec import ModelSpec

Scratch = tuple[Segment, NDArray[np.uint64], TileList]


def _scratch(memory: MemoryMaps, columns: int, precision: Any) -> Scratch:
    lanes, tiles = CELLS // 4, len(memory.tile_habitat.ready)
    masses = aligned((2, SEGMENT * lanes), precision)
    sums = aligned((SEGMENT, (columns + bool(columns)) * lanes), precision)
    masses[:] = sums[:] = 0
    segment = Segment(
        np.zeros((2, CELLS), np.float32),
        np.empty(SEGMENT, np.int64),
        np.empty(SEGMENT),
        np.empty(SEGMENT),
        np.empty((2, SEGMENT)),
        masses,
        sums,
        np.empty(CELLS, precision),
    )
    return segment, np.zeros((tiles, 3), np.uint64), np.empty((2 * tiles + 1, 3), np.int64)


def learn_along(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    memory: MemoryMaps,
    cells: Ints,
    span: tuple[int, int],
) -> None:
    """Learn from the fixes of these times, whose pages are in RAM, and score no step."""
    sums, out = (
        HabitatSums(np.empty(0), np.empty((0, 0), "f4")),
        StepValues(np.empty(0), np.empty((0, 0))),
    )
    scoring = Scoring(np.full(span[1], -1), sums, out, *_scratch(memory, 0, np.float32))
    follow_single(maps, Animal(inputs, memory.tile_habitat, memory.memories, cells), span, scoring)


class Convolved:
    """Takes one animal after another along its track. `folder` is as for MemoryMaps."""

    def __init__(self, spec: ModelSpec, folder: Path | None):
        self._spec, self._folder = spec, folder
        self._held: dict[Layout, tuple[MemoryMaps, Scratch]] = {}

    def steps(
        self,
        maps: HabitatBlocks,
        inputs: KernelInputs,
        blocks: list[Block],
        cells: Ints,
        times: Ints,
        habitat: HabitatSums,
    ) -> StepValues:
        """Those that start at these times. `blocks` are the ones that the animal can learn."""
        columns = (TERMS + len(inputs.habitat.bands)) * inputs.with_gradient
        out = StepValues(np.zeros(len(times)), np.zeros((columns, len(times))))
        rows = np.full(times[-1] + 1, -1)
        rows[times] = np.arange(len(times))
        self._follow(maps, inputs, blocks, cells, rows, habitat, out, np.float32)
        if math.isnan(out.logs.sum()):
            failed = np.isnan(out.logs)
            rows[times[~failed]], out.logs[failed], out.scores[:, failed] = -1, 0, 0
            self._follow(
                maps, inputs, blocks, cells, rows[: times[failed][-1] + 1], habitat, out, np.float64
            )
        return out

    def _follow(
        self,
        maps: HabitatBlocks,
        inputs: KernelInputs,
        blocks: list[Block],
        cells: Ints,
        rows: Ints,
        habitat: HabitatSums,
        out: StepValues,
        precision: Any,
    ) -> None:
        terms = len(inputs.habitat.bands)
        layout = Layout(terms, 4, precision) if inputs.with_gradient else Layout(0, 1, precision)
        if layout in self._held:
            memory, scratch = self._held[layout]
            memory.restart(maps, blocks)
        else:
            memory = MemoryMaps(maps, blocks, layout, self._folder)
            scratch = _scratch(memory, len(out.scores), precision)
        follow = follow_single if precision == np.float32 else follow_double
        for span in memory.along(maps, cells, (0, len(rows)), self._spec):
            if len(scratch[1]) < len(memory.tile_habitat.ready):
                scratch = _scratch(memory, len(out.scores), precision)
            animal = Animal(inputs, memory.tile_habitat, memory.memories, cells)
            follow(maps, animal, span, Scoring(rows, habitat, out, *scratch))
        self._held[layout] = memory, scratch
