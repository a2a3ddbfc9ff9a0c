"""The habitat's terms and score as plain arrays, for maps and summaries."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rovedist.model.block_cache import BlockCache
from rovedist.model.conditions import Conditions
from rovedist.model.grid import BLOCK, Block, Floats, Ints, blocks_of
from rovedist.model.kernels.habitat import Habitat, terms_at_cells
from rovedist.model.kernels.window import block_scores
from rovedist.model.parameters import HABITAT, Parameters, base_of, levels_of, value_at
from rovedist.model.spec import ModelSpec
from rovedist.model.varying import dated_blocks, multipliers

_NO_SELECTION = Parameters(1.0, 1.0)


def scores_in(
    block_cache: BlockCache, spec: ModelSpec, parameters: Parameters, blocks: Sequence[Block]
) -> dict[Block, Floats]:
    """log Q, NaN where an animal cannot go, for those of the blocks that it can enter."""
    maps, habitat = block_cache.require(blocks), Habitat.of(spec, parameters)
    windows = ((block, block_scores(maps, habitat, block)) for block in blocks)
    return {
        b: np.where(w.scores > -np.inf, w.scores, np.nan) for b, w in windows if w.best > -np.inf
    }


def habitat_names(spec: ModelSpec) -> list[str]:
    """The flat names of the coefficients that `terms_at` has a row for."""
    return [name for name in spec.names if name.startswith(HABITAT)]


def design_of(spec: ModelSpec, conditions: Conditions, length: int) -> tuple[Ints, Floats]:
    """Each habitat coefficient's term, and (coefficient, time) what that is multiplied by."""
    factors = multipliers(spec.terms, conditions, length)
    indices = {f.name: f for f in spec.factors}
    terms, rows = [], []
    for index, term in enumerate(spec.terms):
        for name in spec.names_of(HABITAT + term.name):
            row = factors[:, index]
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
    habitat = Habitat.of(spec, _NO_SELECTION, dated=True)
    found = np.empty((len(spec.terms), len(rows)))
    for start, stop, maps in conditions.stretches(len(rows)):
        cells = np.array([rows[start:stop], cols[start:stop]], np.int64)
        blocks, some = list(blocks_of(*cells)), np.empty((len(found), stop - start))
        dated = dated_blocks(block_cache, maps, blocks)
        terms_at_cells(block_cache.require(blocks), dated, habitat, cells, some)
        found[:, start:stop] = some
    terms, factors = design_of(spec, conditions, len(rows))
    return (found - np.reshape([term.mean for term in spec.terms], (-1, 1)))[terms] * factors


def dated_bands_at(
    block_cache: BlockCache, spec: ModelSpec, rows: Ints, cols: Ints, conditions: Conditions
) -> NDArray[np.float32]:
    """As `bands_at`, with each dated band at its cell's date."""
    found = bands_at(block_cache, rows, cols)
    for start, stop, maps in conditions.stretches(len(rows)):
        if maps and block_cache.dated:
            found[list(spec.dated), start:stop] = bands_at(
                block_cache.dated.at(maps), rows[start:stop], cols[start:stop]
            )
    return found


def bands_at(block_cache: BlockCache, rows: Ints, cols: Ints) -> NDArray[np.float32]:
    """(band, cell) values; NaN where there is no data."""
    members = blocks_of(rows, cols)
    top, left, slots, values = block_cache.require(members)
    found = np.zeros(len(rows), np.int64)
    for i, j in filter(block_cache.spans, members):
        found[members[i, j]] = max(slots[i - top, j - left], 0)
    return values[found, :, rows % BLOCK, cols % BLOCK].T
