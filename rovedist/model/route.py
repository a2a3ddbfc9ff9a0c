"""What an evaluation needs of one track that does not depend on the parameters."""

from typing import NamedTuple

import numpy as np

from rovedist.model.conditions import UNCHANGING, Conditions, Maps
from rovedist.model.grid import Block, Floats, Ints, Track, blocks_near
from rovedist.model.kernels.movement import headings_of
from rovedist.model.spec import ModelSpec

Span = tuple[int, int]
"""The steps that start from one scheduled time up to another."""
LEG_BLOCKS = 1500
"""The most dated blocks, counted for each band, that one leg holds, unless one date needs more."""


class Leg(NamedTuple):
    """A span of times whose dated maps are in RAM together, with each date's maps and blocks.

    `order` has the times of its distinct sums of habitat, by stratum, date and place.
    """

    span: Span
    dates: list[tuple[Maps, list[Block]]]
    order: Ints


class Route(NamedTuple):
    """An animal's (row or column, time) `cells`, and the `times` of the steps to be scored.

    `strata` are those of ModelSpec that the steps are in, for the first state. By time,
    `stratum_at` indexes them, or is -1, and `date_at` indexes its leg's dates. `same_as` has, for
    each step, the time of one with the same sum of habitat. `blocks` are in reach of the steps.
    """

    cells: Ints
    times: Ints
    strata: list[int]
    stratum_at: Ints
    date_at: Ints
    headings: Floats
    covariates: Floats
    same_as: Ints
    legs: list[Leg]
    blocks: list[Block]

    @classmethod
    def of(cls, spec: ModelSpec, track: Track, span: Span | None, dated: bool) -> "Route":
        """Without `dated`, the dated layers' means stand for them."""
        wanted, length = track.scored, len(track.rows)
        if span:
            wanted[: span[0]] = wanted[span[1] :] = False
        times, cells = np.flatnonzero(wanted), np.array([track.rows, track.cols], np.int64)
        stratum_at, date_at = np.full(length, -1), np.zeros(length, np.int64)
        strata, stratum_at[times] = np.unique(
            spec.strata_of(track.conditions, length)[times], return_inverse=True
        )
        headings = headings_of(cells) if spec.turning else np.zeros((length, 2))
        covariates = covariates_of(spec, track.conditions, length)
        same_as, legs = np.arange(length), []
        conditions = track.conditions if dated else UNCHANGING
        for (start, stop), dates in _legs(spec, conditions, cells, times, date_at):
            own = times[(start <= times) & (times < stop)]
            keys = [*headings[own].T, *covariates[own].T, _z_order(*cells[:, own])]
            keys += [date_at[own], stratum_at[own]]
            order = np.lexsort(keys)
            is_new = np.append(True, np.any([np.diff(key[order]) != 0 for key in keys], axis=0))
            same_as[own[order]] = own[order[is_new]][np.cumsum(is_new) - 1]
            legs.append(Leg((start, stop), dates, own[order[is_new]]))
        blocks = blocks_near(cells[0, times], cells[1, times], spec.step_reach)
        by_time = stratum_at, date_at, headings, covariates
        return cls(cells, times, strata.tolist(), *by_time, same_as[times], legs, blocks)

    def numbers(self, states: int) -> tuple[Ints, Ints]:
        """The numbers of the steps, and of those with the same sums of habitat, state by state."""
        if states == 1:
            return self.times, self.same_as
        return np.append(2 * self.times, 2 * self.times + 1), np.append(
            2 * self.same_as, 2 * self.same_as + 1
        )


def covariate_names(spec: ModelSpec) -> list[str]:
    """The covariates that habitat terms are crossed with."""
    return list(dict.fromkeys(term.covariate for term in spec.terms if term.covariate))


def covariates_of(spec: ModelSpec, conditions: Conditions, length: int) -> Floats:
    """(time, covariate) values."""
    columns = [conditions.covariates[name][:length] for name in covariate_names(spec)]
    return np.array(columns, float).reshape(-1, length).T.copy()


def _legs(
    spec: ModelSpec, conditions: Conditions, cells: Ints, times: Ints, date_at: Ints
) -> list[tuple[Span, list[tuple[Maps, list[Block]]]]]:
    """Each leg's span and dates, up to the last step. It fills in `date_at`."""
    legs: list[tuple[Span, list[tuple[Maps, list[Block]]]]] = []
    held = 0
    for start, stop, maps in conditions.stretches(len(date_at)):
        own = times[slice(*np.searchsorted(times, [start, stop]))]
        if not len(own):
            continue
        blocks = blocks_near(cells[0, own], cells[1, own], spec.step_reach) if maps else []
        held += len(blocks) * len(maps)
        if not legs or held > LEG_BLOCKS:
            first, held = legs[-1][0][1] if legs else 0, len(blocks) * len(maps)
            legs.append(((first, first), []))
        (first, _), dates = legs[-1]
        date_at[own] = len(dates)
        legs[-1] = (first, int(own[-1]) + 1), [*dates, (maps, blocks)]
    return legs


def _z_order(rows: Ints, cols: Ints) -> Ints:
    """Each cell's place along a curve that keeps neighbours together."""
    bits = np.arange(24)
    down, across = (((it[:, None] + 2**23) >> bits & 1) << 2 * bits for it in (rows, cols))
    return (2 * down + across).sum(axis=1)
