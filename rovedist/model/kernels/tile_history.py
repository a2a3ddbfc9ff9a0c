"""A tile learns from all the fixes of a segment at once, and keeps its planes after each.

Its values stay in the processor's registers meanwhile. The steps then look up their own planes.
"""

import numpy as np

from rovedist.model.kernels.chosen import Animal
from rovedist.model.kernels.jit import inline_kernel
from rovedist.model.kernels.learning import (
    gain_at,
    learnt,
    learnt_derivatives,
    load_derivatives,
    open_tile,
    store_derivatives,
)
from rovedist.model.kernels.memory import UNKNOWN, fade_over
from rovedist.model.kernels.segments import SLOTS, Place, Segment, Times, first_of
from rovedist.model.kernels.vector import (
    blank,
    convert,
    count_bits,
    larger,
    load_flat,
    peek,
    store,
    total,
)


@inline_kernel
def up_to_first(times: Times) -> Times:
    """The first of these times and all before it; all times if there is none."""
    return times ^ (times - np.uint64(1))


@inline_kernel
def slot_after(which: int, learnt_from: Times) -> int:
    """Where a memory's planes are once it has learnt from the fixes at these times."""
    return int(SLOTS * which + count_bits(learnt_from))


@inline_kernel
def begin_history(animal: Animal, segment: Segment, tile: int, which: int, start: int) -> bool:
    """Returns whether the memory has any part in the segment from `start` on."""
    memory, rule = animal.memories[which], (animal.inputs.reference, animal.inputs.working)[which]
    learns, stamp = peek(segment.events, (tile, which)) != 0, peek(memory.stamps, (tile,))
    if stamp == UNKNOWN and learns:
        stamp = start - 1
        open_tile(memory, tile, stamp)
    if stamp == UNKNOWN or not (learns or peek(rule.fades, (start - 1 - stamp,))):
        return False
    segment.stamps[SLOTS * which] = stamp
    for plane in range(memory.planes.shape[1]):
        values = load_flat(memory.planes, (tile, plane, 0), blank(memory.planes))
        store(segment.history, (SLOTS * which, plane, 0), values)
    return True


@inline_kernel
def _offset(animal: Animal, place: Place, time: int) -> tuple[int, int]:
    return place[1] - peek(animal.track, (0, time)), place[2] - peek(animal.track, (1, time))


@inline_kernel
def extend_history(
    animal: Animal, segment: Segment, place: Place, which: int, start: int, times: Times
) -> float:
    """Learn from the fixes at these times, which come next. Returns a bound for the masses.

    The tile's mass has yet to be recorded.
    """
    memory, rule = animal.memories[which], (animal.inputs.reference, animal.inputs.working)[which]
    tile, history, stamps, one = place[0], segment.history, segment.stamps, np.uint64(1)
    first = last = slot_after(
        which, peek(segment.events, (tile, which)) & (up_to_first(times) >> one)
    )
    values, stamp = (
        load_flat(memory.values, (tile, 0), blank(memory.values)),
        peek(stamps, (first,)),
    )
    quality = load_flat(animal.tile_habitat.quality, (tile, 0), values)
    plane = most = blank(history)
    while times:
        time, times, last = start + first_of(times), times & (times - one), last + 1
        left = peek(rule.fades, (time - 1 - stamp,))
        gain = gain_at(rule, _offset(animal, place, time), values)
        values = learnt(rule, values, gain, quality, left)
        plane = convert(values, plane)
        store(history, (last, 0, 0), plane)
        most, stamp = larger(plane, most), time
        stamps[np.uint64(last)] = time
    store(memory.values, (tile, 0), values)
    memory.stamps[tile] = stamp
    if memory.planes.shape[1]:
        store(memory.planes, (tile, 0, 0), plane)
    if memory.planes.shape[1] > 1:
        found, own = load_derivatives(history, first), convert(quality, plane)
        for slot in range(first, last):
            time = peek(stamps, (slot + 1,))
            faded = fade_over(rule, time - 1 - peek(stamps, (slot,)))
            before = (load_flat(history, (slot, 0, 0), plane), *found)
            found = learnt_derivatives(rule, _offset(animal, place, time), before, own, faded)
            store_derivatives(history, slot + 1, found)
        store_derivatives(memory.planes, tile, found)
    return total(most)
