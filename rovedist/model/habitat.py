"""The habitat's terms and score as plain arrays, for maps and summaries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import Conditions
from rovedist.model.grid import BLOCK, Block, Floats, Ints, blocks_of
from rovedist.model.kernels.habitat import (
    UNDATED,
    HabitatBlocks,
    Landscape,
    Terms,
    score_block,
    terms_at_cells,
    terms_of,
)
from rovedist.model.kernels.memory import ACROSS
from rovedist.model.kernels.vector import LANES, TILE
from rovedist.model.parameters import HABITAT, Parameters, base_of, levels_of, value_at
from rovedist.model.spec import ModelSpec


def scores_in(
    block_cache: BlockCache, spec: ModelSpec, parameters: Parameters, blocks: Sequence[Block]
) -> dict[Block, Floats]:
    """log Q, NaN where an animal cannot go, for those of the blocks that it can enter."""
    terms, values = terms_of(spec, parameters), parameters.values()
    land = Landscape(block_cache.require(blocks), UNDATED, Terms.of(spec, list(terms.values())))
    coefficients, found = np.array([values.get(name, 0.0) for name in terms], float), {}
    tiles = np.empty((ACROSS, ACROSS, LANES))
    for i, j in filter(block_cache.spans, blocks):
        if land.maps.slots[i - land.maps.top, j - land.maps.left] >= 0:
            score_block(land, coefficients, i * BLOCK, j * BLOCK, tiles)
            scores = tiles.reshape(ACROSS, ACROSS, TILE, TILE).swapaxes(1, 2).reshape(BLOCK, BLOCK)
            found[i, j] = np.where(scores > -np.inf, scores, np.nan)
    return found


def habitat_names(spec: ModelSpec) -> list[str]:
    """The flat names of the coefficients that `terms_at` has a row for."""
    return [name for name in spec.names if name.startswith(HABITAT)]


def design_of(spec: ModelSpec, conditions: Conditions, length: int) -> tuple[Ints, Floats]:
    """Each habitat coefficient's term, and (coefficient, time) what that is multiplied by."""
    indices = {f.name: f for f in spec.factors}
    terms, rows = [], []
    for index, term in enumerate(spec.terms):
        for name in spec.names_of(HABITAT + term.name):
            row = conditions.covariates[term.covariate] if term.covariate else np.ones(length)
            for factor, level in [*levels_of(name).items(), *filter(None, [term.when])]:
                row = row * (conditions.levels[factor] == indices[factor].levels.index(level))
            terms.append(index)
            rows.append(row)
    return np.array(terms, np.int64), np.reshape(rows, (len(terms), length))


def coefficients_of(spec: ModelSpec, parameters: Parameters) -> Floats:
    """In the order of `habitat_names`."""
    values = parameters.values()
    found = (value_at(values, base_of(name), levels_of(name)) for name in habitat_names(spec))
    return np.array([value or 0.0 for value in found])


def averaged(
    spec: ModelSpec, parameters: Parameters, steps: Sequence[tuple[Conditions, int]]
) -> Parameters:
    """With one coefficient for each term: its mean over so many steps under each of these."""
    designs = [design_of(spec, *each) for each in steps]
    means = np.hstack([rows for _, rows in designs]).mean(axis=1) * coefficients_of(
        spec, parameters
    )
    by_term = np.bincount(designs[0][0], means, len(spec.terms)).tolist()
    habitat = {term.name: value for term, value in zip(spec.terms, by_term, strict=True)}
    return replace(parameters, habitat=habitat, by_level={})


def terms_at(
    block_cache: BlockCache, spec: ModelSpec, rows: Ints, cols: Ints, conditions: Conditions
) -> Floats:
    """(coefficient, cell): what each is multiplied by; NaN where an animal cannot go.

    `conditions` has an entry for each cell. A term is taken from its mean, so that a layer's zero
    cannot make one time or level seem better than another.
    """
    own = Terms.of(spec, list(spec.terms), dated=bool(conditions.maps))
    found = np.empty((len(spec.terms), len(rows)))
    for start, stop, maps in conditions.stretches(len(rows)):
        cells = np.array([rows[start:stop], cols[start:stop]], np.int64)
        blocks, some = list(blocks_of(*cells)), np.full((len(found), stop - start), np.nan)
        if blocks:
            dated = block_cache.require_dated([(maps, blocks)])
            terms_at_cells(Landscape(block_cache.require(blocks), dated, own), cells, some)
        found[:, start:stop] = some
    terms, factors = design_of(spec, conditions, len(rows))
    return (found - np.reshape([term.mean for term in spec.terms], (-1, 1)))[terms] * factors


def dated_bands_at(
    block_cache: BlockCache, spec: ModelSpec, rows: Ints, cols: Ints, conditions: Conditions
) -> NDArray[np.float32]:
    """As `bands_at`, with each dated band at its cell's date."""
    found = bands_at(block_cache, rows, cols)
    for start, stop, maps in conditions.stretches(len(rows)):
        if maps and block_cache.dated and start < stop:
            cells = rows[start:stop], cols[start:stop]
            dated = block_cache.require_dated([(maps, list(blocks_of(*cells)))])
            found[list(spec.dated), start:stop] = _values_at(
                dated._replace(slots=dated.slots[0]), *cells
            )
    return found


def bands_at(block_cache: BlockCache, rows: Ints, cols: Ints) -> NDArray[np.float32]:
    """(band, cell) values; NaN where there is no data."""
    return _values_at(block_cache.require(blocks_of(rows, cols)), rows, cols)


def _values_at(maps: HabitatBlocks, rows: Ints, cols: Ints) -> NDArray[np.float32]:
    i, j, (height, width) = rows // BLOCK - maps.top, cols // BLOCK - maps.left, maps.slots.shape
    inside, slots = (i >= 0) & (i < height) & (j >= 0) & (j < width), np.zeros(len(rows), np.int64)
    slots[inside] = maps.slots[i[inside], j[inside]].clip(0)
    return maps.values[slots, :, rows % BLOCK, cols % BLOCK].T
