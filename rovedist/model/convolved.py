"""The steps of one stratum whose habitat part is a convolution, which animals can share."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from rovedist.model.grid import Block, Ints
from rovedist.model.kernels.chosen import Animal, StepValues
from rovedist.model.kernels.direct_sum import HabitatSums
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.kernels.inputs import TERMS, KernelInputs
from rovedist.model.kernels.normaliser_memory import (
    Scoring,
    follow_double,
    follow_single,
)
from rovedist.model.kernels.segments import Segment
from rovedist.model.memory_maps import Layout, MemoryMaps
from rovedist.model.spec import ModelSpec


def learn_along(
    maps: HabitatBlocks,
    inputs: KernelInputs,
    memory: MemoryMaps,
    cells: Ints,
    span: tuple[int, int],
) -> None:
    """Learn from the fixes of these times, whose pages are in RAM, and score no step."""
    sums = HabitatSums(np.empty(0), np.empty((0, 0), "f4"))
    segment = Segment.of(len(memory.tile_habitat.ready), 0, np.float32)
    scoring = Scoring(
        np.full(span[1], -1), sums, StepValues(np.empty(0), np.empty((0, 0))), segment
    )
    follow_single(maps, Animal(inputs, memory.tile_habitat, memory.memories, cells), span, scoring)


class Convolved:
    """Takes one animal after another along its track. `folder` is as for MemoryMaps."""

    def __init__(self, spec: ModelSpec, folder: Path | None):
        self._spec, self._folder = spec, folder
        self._held: dict[Layout, tuple[MemoryMaps, Segment]] = {}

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
            memory, segment = self._held[layout]
            memory.restart(maps, blocks)
        else:
            memory = MemoryMaps(maps, blocks, layout, self._folder)
            segment = Segment.of(len(memory.tile_habitat.ready), len(out.scores), precision)
        follow = follow_single if precision == np.float32 else follow_double
        for span in memory.along(maps, cells, (0, len(rows)), self._spec):
            if len(segment.events) < len(memory.tile_habitat.ready):
                segment = Segment.of(len(memory.tile_habitat.ready), len(out.scores), precision)
            animal = Animal(inputs, memory.tile_habitat, memory.memories, cells)
            follow(maps, animal, span, Scoring(rows, habitat, out, segment))
        self._held[layout] = memory, segment
