"""Small synthetic landscapes and tracks, in the forms that the package and the slow twin take."""

import math
from dataclasses import dataclass, replace

import numpy as np
from hypothesis import strategies as st

from rovedist.model.block_cache import BlockCache
from rovedist.model.grid import BLOCK, MISSING, Track
from rovedist.model.likelihood import Likelihood
from rovedist.model.parameters import MEMORIES, Parameters
from rovedist.model.spec import ModelSpec, Term
from tests.reference import Twin

TERMS = (Term("height", 0), Term("height^2", 0, 2), Term("forest", 1))


@dataclass
class World:
    """`layers[:, 0, 0]` is cell `corner` of the lattice, so that maps straddle blocks."""

    layers: np.ndarray
    corner: tuple
    fixes: list
    spec: ModelSpec

    def reader(self, layers):
        """A function that reads blocks of these layers, and the first and last block."""
        bands, height, width = layers.shape
        top, left = self.corner
        first = top // BLOCK, left // BLOCK
        last = (top + height) // BLOCK, (left + width) // BLOCK
        shape = [(b - a + 1) * BLOCK for a, b in zip(first, last, strict=True)]
        whole = np.full((bands, *shape), np.nan, np.float32)
        whole[:, top % BLOCK :, left % BLOCK :][:, :height, :width] = layers

        def read(blocks):
            starts = {b: ((b[0] - first[0]) * BLOCK, (b[1] - first[1]) * BLOCK) for b in blocks}
            return {b: whole[:, i : i + BLOCK, j : j + BLOCK] for b, (i, j) in starts.items()}

        return read, first, last

    def block_cache(self, dated=None):
        read, first, last = self.reader(self.layers)
        return BlockCache(read, len(self.layers), first, last, 1, self.spec.edge == "open", dated)

    def tracks(self):
        def cells(fixes):
            return np.array([np.add(f, self.corner) if f else (MISSING, MISSING) for f in fixes]).T

        return [Track(str(i), *cells(fixes)) for i, fixes in enumerate(self.fixes)]

    def likelihood(self):
        return Likelihood(self.spec, self.tracks(), self.block_cache())

    def twin(self, p):
        layers = self.layers.astype(float)
        terms = (p.habitat.get(t.name, 0) * layers[t.band] ** t.power for t in TERMS)
        return Twin(
            sum(terms), p, self.spec.cell, self.spec.max_step, self.spec.max_learning_distance
        )


def world(seed, size=40, length=30, animals=2, max_step=300.0, learning=150.0, stride=3):
    """A map with holes and two layers, and tracks that miss fixes and run along its edges."""
    rng = np.random.default_rng(seed)
    shape = size, size + 7
    layers = np.stack([rng.normal(size=shape), rng.random(shape) < 0.3]).astype(np.float32)
    layers[:, rng.random(shape) < 0.05] = np.nan
    layers[:, size // 2 : size // 2 + 3, 4:12] = np.nan
    cell, open_cells, tracks = 20.0, np.argwhere(~np.isnan(layers[0])), []
    for _ in range(animals):
        here, fixes = rng.choice(open_cells), []
        for time in range(length):
            limit = max_step / cell if rng.random() < 0.1 else min(stride, max_step / cell)
            here = rng.choice(open_cells[np.hypot(*(open_cells - here).T) <= limit - 1e-9])
            fixes.append(None if time not in (3, 4) and rng.random() < 0.15 else tuple(here))
        tracks.append(fixes)
    corner = tuple(rng.integers(-size, size, 2).tolist())
    return World(
        layers, corner, tracks, ModelSpec(cell, max_step, learning, TERMS, memories=MEMORIES)
    )


def _between(low, high, *special):
    logs = st.floats(math.log(low), math.log(high)).map(lambda x: min(math.exp(x), high))
    return st.one_of(logs, logs, st.sampled_from([low, high, *special]))


@st.composite
def parameters(draw):
    """Points anywhere in the domain, often on its edges."""
    learning = draw(st.sampled_from(["saturating", "linear"]))
    most = 1.0 if learning == "saturating" else 1e6

    def pair(values):
        return sorted([draw(values), draw(values)])

    rates, decays = pair(_between(1e-5, most, 0.0)), pair(_between(1e-4, 1.0, 0.0))
    falloffs = pair(_between(1e-4, 1.0, 0.0, math.inf))
    size = draw(st.sampled_from([0.3, 1.0, 5.0, 200.0]))
    return Parameters(
        step_rate=draw(_between(1e-5, 1.0, 0.0)),
        step_shape=draw(_between(0.1, 5.0)),
        baseline=draw(_between(1e-7, 10.0)) if learning == "saturating" else 1.0,
        reference_learning=rates[1],
        reference_decay=decays[0],
        reference_falloff=falloffs[0],
        working_learning=rates[0],
        working_decay=decays[1],
        working_falloff=falloffs[1],
        lasting_learning=draw(st.just(0.0) | _between(1e-9, most)),
        lasting_falloff=draw(_between(1e-4, 1.0, 0.0, math.inf)),
        habitat={term.name: size * draw(st.floats(-1, 1)) for term in TERMS},
        learning=learning,
    )


TYPICAL = Parameters(
    0.01, 1.2, 0.01, 0.3, 0.05, 0.03, 0.2, 0.6, 0.06, {"height": 0.5, "height^2": -0.2, "forest": 1}
)
WITH_LASTING = replace(TYPICAL, lasting_learning=0.04, lasting_falloff=0.02)
