"""The habitat terms of a study's bands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Block
from rovedist.model.spec import Term
from rovedist.study import limits
from rovedist.study.calendar import DAILY_WAVES
from rovedist.study.study import Band
from rovedist.study.tracks.groups import level_name
from rovedist.study.wanted_terms import DAILY, Entry


def check_count(wanted: Sequence[Entry], bands: Mapping[str, int], steps: int) -> None:
    """Refuse too many terms. `bands` counts those of each layer that has more than one."""
    count = sum(
        (it.df or bands.get(it.layer, 1))
        * (len(DAILY_WAVES) if it.kind == DAILY else bands.get(it.crossed, 1))
        for it in wanted
    )
    supported = max(limits.ALWAYS_ALLOWED_TERMS, steps // limits.STEPS_PER_TERM)
    if count > min(limits.TERMS, supported):
        limit = f"{limits.TERMS}"
        if supported < limits.TERMS:
            limit = f"{supported} for {steps:,} steps (one per {limits.STEPS_PER_TERM} steps)"
        raise InputError(
            f"model.habitat gives at least {count:,} terms; the limit is {limit}. List fewer "
            "layers or powers there, or merge a layer's classes with groups."
        )


def make_terms(
    wanted: Sequence[Entry], bands: Sequence[Band], waves: Sequence[str]
) -> tuple[Term, ...]:
    """`waves` are the covariates that `daily` stands for."""

    def of(layer: str, smooth: bool) -> list[tuple[int, str]]:
        own = [(index, band) for index, band in enumerate(bands) if band.layer == layer]
        if smooth:
            return [(index, f"s({layer}).{n}") for n, (index, _) in enumerate(own, 1)]
        return [(index, band.name) for index, band in own if not band.knots]

    def crossings(it: Entry) -> list[tuple[str, dict[str, Any]]]:
        if it.kind == "layer":
            return [(name, {"other": index}) for index, name in of(it.crossed, False)]
        if it.kind == "time":
            return [(level_name(it.crossed), {"when": (it.crossed, "true")})]
        covariates = waves if it.kind == DAILY else [it.crossed]
        return [(level_name(name), {"covariate": name or None}) for name in covariates]

    return tuple(
        Term(
            it.pattern.format(name if it.power == 1 else f"{name}^{it.power}", crossed),
            index,
            it.power,
            **fields,
        )
        for it in wanted
        for index, name in of(it.layer, bool(it.df))
        for crossed, fields in crossings(it)
    )


def band_products(
    terms: Sequence[Term], values: NDArray[Any], cells: NDArray[np.bool_]
) -> Iterator[NDArray[Any]]:
    """The product of each term's bands in these cells, from (band, row, column) values."""
    bands = [band[cells] for band in values]
    for term in terms:
        yield bands[term.band] ** term.power * (1 if term.other is None else bands[term.other])


def with_means(
    terms: Sequence[Term],
    blocks: Mapping[Block, NDArray[np.float32]],
    near: Mapping[Block, NDArray[np.bool_]],
) -> tuple[Term, ...]:
    """The terms with their averages over the land near the tracks."""
    sums, count = np.zeros(len(terms)), 0
    for block, values in blocks.items() if terms else ():
        cells = near[block] & ~np.isnan(values[0])
        sums += [it.sum(dtype=np.float64) for it in band_products(terms, values, cells)]
        count += int(cells.sum())
    return tuple(
        replace(t, mean=float(total / count)) for t, total in zip(terms, sums, strict=True)
    )
