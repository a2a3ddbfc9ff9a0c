"""An animal's memory maps as kernels see them, and how a fix changes them.

    m <- m + a * learning * (1 - m) - (1 - a) * decay * m     (saturating)
    m <- m + a * learning           - (1 - a) * decay * m     (linear)

where `a = exp(-falloff * distance to the fix)` is a cell's nearness. The maps have a page for each
block near the track, which is cut into tiles. Only tiles near the fix are updated. The others fade
by a factor that is looked up when they are read.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.model.grid import BLOCK, MISSING, Floats, Ints
from rovedist.model.kernels.habitat import look_up
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.model.kernels.radial import Radial, radial_tile, rings
from rovedist.model.kernels.vector import TILE, Vector, double_tile, load, store, total
from rovedist.model.parameters import LASTING, MEMORIES, Parameters
from rovedist.model.spec import ModelSpec

ACROSS = BLOCK // TILE
TILES = ACROSS * ACROSS
"""Along the side of a page, and in all of it."""
NEVER = -(2**30)
"""The time of a tile that has learnt nothing yet."""
LEAST_LOG_NEARNESS = -57.0
"""The log of a nearness from which it counts as 0."""
NEARNESS_FLOOR = 1e-18
"""Added for derivatives, so that in single precision they never fade into slow subnormals."""
SIGN, LEARNING, DECAY, FALLOFF, SATURATION, RADIUS = range(6)
LOG_KEPT, TILE_GAIN, RELIEF, LIFETIME, LOG_EMPHASIS = range(6, 11)
"""The columns of `LearningRules.rates`."""
LEAST_DIFFERENCE = 1e-4
"""Two memories that differ by a smaller share count as differing by this one."""
ACCUMULATION = 10.0
"""Lasting memory grows about as large as a reference memory that learns this many times faster."""


class LearningRules(NamedTuple):
    """How the memories that are present learn and fade. `kinds` are their indices in MEMORIES.

    In `rates`, SIGN is 1 for a memory that attracts and -1 for one that repels, FALLOFF is per
    cell, and SATURATION is the learning rate, or 0 if learning is linear. Tiles beyond RADIUS cells
    do not learn. LOG_KEPT is at least log(1 - decay), but finite: a tile that has just faded to
    nothing still has a derivative. A fix adds to a tile's sum at most TILE_GAIN times the nearness
    of its nearest cell. A memory counts as larger by its EMPHASIS when tiles are left out of a sum.

    `gains` has a table of `a * learning` for each memory. `gradients` has two if asked for: `a` in
    single precision, and its derivative by log falloff. `fades[memory, age]` is
    (1 - decay) ** age, but 0 beyond the LIFETIME at which it still matters.
    `repelling_lifetime` is the longest of a memory that repels, or -1.
    """

    kinds: Ints
    rates: Floats
    gains: Radial
    gradients: Radial
    fades: Floats
    repelling_lifetime: float

    @classmethod
    def of(
        cls, p: Parameters, spec: ModelSpec, length: int, tolerance: float, gradient: bool = False
    ) -> "LearningRules":
        """For tracks of up to `length` intervals. What they leave out changes no cell's weight by
        more than the share `tolerance`."""
        kinds = [kind for kind, name in enumerate(MEMORIES) if p.memory(name)[0]]
        rates, fades = np.empty((len(kinds), 11)), np.zeros((len(kinds), length + 1))
        for index, kind in enumerate(kinds):
            learning, decay, falloff = p.memory(MEMORIES[kind])
            distance, lifetime = _limits(p, MEMORIES[kind], length, tolerance / len(kinds))
            rates[index] = (
                sign_of(MEMORIES[kind]),
                learning,
                decay,
                min(falloff * spec.cell, 1e15),
                learning * (p.learning == "saturating"),
                min(distance, spec.max_learning_distance) / spec.cell + 1e-6,
                math.log(max(1 - decay, 0.02)),
                learning * TILE * min(TILE, 1 / math.tanh(0.35 * falloff * spec.cell + 1e-9)),
                relief_of(p, MEMORIES[kind]),
                lifetime,
                math.log(_emphasis(p, MEMORIES[kind])) * gradient,
            )
            fades[index, : lifetime + 1] = (1 - decay) ** np.arange(lifetime + 1.0)
        # A tile that learns does so in all its cells, of which the farthest is 10 further away.
        farthest = TILE * math.ceil((rates[:, RADIUS].max(initial=0) + 10) / TILE) * spec.cell
        layout = rings(float(min(farthest, spec.max_learning_distance)), float(spec.cell))
        logs = np.maximum(-rates[:, FALLOFF, None] * layout.distances, LEAST_LOG_NEARNESS)
        nearness = np.exp(logs) * (logs > LEAST_LOG_NEARNESS)
        gradients = np.stack([nearness, (nearness + NEARNESS_FLOOR) * logs], axis=1)
        gradients = gradients.reshape(-1, logs.shape[1])[: 2 * len(kinds) * gradient]
        return cls(
            np.array(kinds, np.int64),
            rates,
            layout.tabulate(nearness * rates[:, LEARNING, None], 0, np.float64),
            layout.tabulate(gradients + NEARNESS_FLOOR, NEARNESS_FLOOR, np.float32),
            fades,
            float(rates[rates[:, SIGN] < 0, LIFETIME].max(initial=-1)),
        )


def sign_of(memory: str) -> int:
    """1 for a memory that attracts, and -1 for one that repels."""
    return -1 if memory == "working" else 1


def relief_of(p: Parameters, memory: str) -> float:
    """The share of a memory that a fix spares, over its gain: (decay - saturation) / learning."""
    learning, decay, _ = p.memory(memory)
    return decay / learning - (p.learning == "saturating") if learning else 0.0


def _emphasis(p: Parameters, memory: str) -> float:
    """How many times less of a memory may be left out than its share of their sum would allow.

    A faint memory hardly matters to the sum, which would otherwise go without its derivatives. And
    where working memory nearly cancels reference memory, a search follows their small difference.
    """
    reference, lasting = p.reference_learning, ACCUMULATION * p.lasting_learning
    if memory == LASTING:
        return (reference + lasting) / lasting
    pairs = zip(p.memory("reference"), p.memory("working"), strict=True)
    likeness = math.prod(1.0 if a == b else min(a, b) / max(a, b) for a, b in pairs)
    return (reference + lasting) / reference / max(1 - likeness, LEAST_DIFFERENCE)


def _limits(p: Parameters, memory: str, length: int, tolerance: float) -> tuple[float, int]:
    """The metres beyond which learning, and the age beyond which memory, can be left out.

    Leaving out `a <= cut` errs by at most `cut * (learning + decay * m)` an interval, in cells
    that fade at the same time, so the errors add up over at most 1 / decay intervals. The
    second term is also a share of m, which is enough if no working memory is taken from that.
    """
    learning, decay, falloff = p.memory(memory)
    allowed = 0.9 * tolerance * p.baseline
    most = max(min(learning * length, 1.0 if p.learning == "saturating" else math.inf), allowed)
    intervals = length / max(1, decay * length)
    spared = most  # so that working memory's radius is within reference memory's
    if not p.working_learning and decay < 1:
        spared = decay * min(most * intervals, p.baseline * length / (1 - decay))
    cut = allowed / max(learning * intervals + spared, allowed)
    lifetime = math.log(allowed / 9 / most) / math.log1p(-decay) if 0 < decay < 1 else 0.0
    lifetime = lifetime + 2 if decay else length  # one more, for the derivative
    return -math.log(cut) / falloff if falloff else math.inf, int(min(lifetime, length))


class Memory(NamedTuple):
    """The pages in RAM. Block (i, j) has page `pages[i - top, j - left]`, or -1 for none.

    Each page has a sheet for each of so many `memories`, and each sheet has TILES tiles, row by
    row. `values[tile]` is the memory at `times[tile]`, and `gradients[tile]` has any derivatives by
    log learning, decay and log falloff. `log_masses[sheet, row, column] + time * LOG_KEPT` bounds
    the log of a tile's sum at any later time.
    """

    top: int
    left: int
    memories: int
    pages: NDArray[np.int32]
    values: Floats
    gradients: NDArray[np.float32]
    times: NDArray[np.int32]
    log_masses: Floats


@inline_kernel
def tile_at(memory: Memory, which: int, row: int, col: int) -> int:
    """The tile of one memory that holds a cell; negative if its block has no page."""
    page = look_up(memory.pages, row // BLOCK - memory.top, col // BLOCK - memory.left)
    sheet = page * memory.memories + which
    return sheet * TILES + row % BLOCK // TILE * ACROSS + col % BLOCK // TILE


@inline_kernel
def learnt(values: Vector, kept: float, gains: Vector, decay: float, relief: float) -> Vector:
    """Memory after a fix with these `gains`. Before it, the share `kept` of `values` was left."""
    return values * (kept * (1.0 - decay) + gains * (kept * relief)) + gains


@inline_kernel
def save_tile(memory: Memory, tile: int, values: Vector, time: int, log_kept: float) -> None:
    """Store a tile's memory as of `time`."""
    store(memory.values, (tile, 0), values)
    memory.times[tile] = time
    # A number's bits, read as an integer, are its binary logarithm to within 0.087.
    log_mass = (np.float64(total(values)).view(np.int64) * 2.0**-52 - 1022.913) * math.log(2)
    sheet, row, col = tile // TILES, tile // ACROSS % ACROSS, tile % ACROSS
    memory.log_masses[sheet, row, col] = log_mass - time * log_kept


@inline_kernel
def recall(memory: Memory, rules: LearningRules, which: int, tile: int, time: int) -> Vector:
    """A tile's memory at `time`."""
    if tile < 0 or memory.times[tile] == NEVER:
        return double_tile()
    kept = rules.fades[which, time - memory.times[tile]]
    return kept * load(memory.values, (tile, 0), double_tile())


@kernel
def learn(memory: Memory, rules: LearningRules, track: Ints, start: int, stop: int) -> None:
    """Learn from the fixes at these times, one after another, where there are pages."""
    for time in range(start, stop):
        row, col = track[0, time], track[1, time]
        for which in range(0 if row == MISSING else memory.memories):
            own = rules.rates[which]
            decay, relief, radius = own[DECAY], own[RELIEF], own[RADIUS]
            for top in range((row - int(radius)) // TILE * TILE, row + int(radius) + 1, TILE):
                width = int(math.sqrt(radius**2 - max(top - row, row - top - TILE + 1, 0) ** 2))
                for left in range((col - width) // TILE * TILE, col + width + 1, TILE):
                    tile = tile_at(memory, which, top, left)
                    if tile >= 0:
                        old = recall(memory, rules, which, tile, time - 1)
                        gains = radial_tile(rules.gains, which, top - row, left - col, old)
                        new = learnt(old, 1.0, gains, decay, relief)
                        save_tile(memory, tile, new, time, own[LOG_KEPT])
