"""The habitat terms that differ from step to step: dated ones, and those with a covariate."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import Conditions, Maps
from rovedist.model.grid import Block, Floats
from rovedist.model.kernels.habitat import HabitatBlocks
from rovedist.model.spec import ModelSpec, Term


class Stretch(NamedTuple):
    """Times with one set of dated `maps`, the blocks in reach, and each term's range in those."""

    start: int
    stop: int
    maps: Maps
    blocks: list[Block]
    ranges: Floats


def multipliers(terms: Sequence[Term], conditions: Conditions, length: int) -> Floats:
    """(time, term): each term's covariate, or 1."""
    found = np.ones((length, len(terms)))
    for index, term in enumerate(terms):
        if term.covariate:
            found[:, index] = conditions.covariates[term.covariate]
    return found


def dated_blocks(block_cache: BlockCache, maps: Maps, blocks: Sequence[Block]) -> HabitatBlocks:
    """Without `maps` no kernel reads the result, so the other bands stand in."""
    dated = block_cache.dated.at(maps) if maps and block_cache.dated else block_cache
    return dated.require(blocks)


def term_ranges(
    block_cache: BlockCache, spec: ModelSpec, maps: Maps, blocks: Sequence[Block]
) -> Floats:
    """(term, lowest or highest): the terms' bounds in these blocks, without covariates."""
    bands, found = block_cache.ranges(blocks), np.empty((len(spec.terms), 2))
    if maps and block_cache.dated:
        bands[list(spec.dated)] = block_cache.dated.at(maps).ranges(blocks)
    for ends, term in zip(found, spec.terms, strict=True):
        low, high = bands[term.band]
        values = np.array([low, high, min(max(low, 0), high)]) ** term.power
        if term.other is not None:
            values = np.outer(values, bands[term.other])
        values = np.append(values, [term.mean] * (spec.edge == "open"))
        ends[:] = values.min(), values.max()
    return found


def bounds_of(coefficients: Floats, ranges: Floats) -> tuple[Floats, Floats]:
    """From (time, term) coefficients: the most that the terms add to a score, and to its size."""
    ends = coefficients[..., None] * ranges
    return ends.max(axis=-1).sum(axis=-1), np.abs(ends).max(axis=-1).sum(axis=-1)
