"""The habitat terms that a study asks for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Block
from rovedist.model.spec import Term
from rovedist.study import limits
from rovedist.study.calendar import NIGHT
from rovedist.study.study import Band
from rovedist.study.study_file import StudyFile
from rovedist.study.tracks.groups import level_name


class Entry(NamedTuple):
    """Of model.habitat: a layer to a power, perhaps `crossed` with something of this `kind`.

    `pattern` gives the term's name from the two sides, in the order that the user wrote them.
    """

    layer: str
    power: int
    crossed: str = ""
    kind: Literal["", "layer", "time", "covariate"] = ""
    pattern: str = "{0}"


def wanted_terms(spec: StudyFile) -> list[Entry]:
    """By default every layer, linear."""
    kinds = dict.fromkeys([NIGHT, *spec.periods], "time") | dict.fromkeys(
        spec.tracks.covariates, "covariate"
    )
    kinds |= dict.fromkeys(spec.layers, "layer")
    wanted: list[Entry] = []
    for text in spec.layers if spec.model.habitat is None else spec.model.habitat:
        entry = _entry(text, kinds)
        if any(
            {entry.layer, entry.crossed} == {it.layer, it.crossed}
            and entry.power == it.power
            and (entry.power == 1 or entry.layer == it.layer)
            for it in wanted
        ):
            raise InputError(f"model.habitat lists {text!r} twice")
        wanted.append(entry)
    return wanted


def _entry(text: str, kinds: Mapping[str, Any]) -> Entry:
    layers = [name for name, kind in kinds.items() if kind == "layer"]
    first, colon, crossed = (part.strip() for part in text.partition(":"))
    pattern = "{0}:{1}" if colon else "{0}"
    before, _, last = (part.strip() for part in text.rpartition(":"))
    if before in kinds and (before not in layers or "^" in last):
        first, crossed, pattern = last, before, "{1}:{0}"
    name, caret, power = (part.strip() for part in first.partition("^"))
    if name not in layers:
        alone = " It is the same for all the cells of a step, so cross it with a layer." * (
            name in kinds
        )
        raise InputError(
            f"model.habitat: {name!r} is not a layer; [layers] has {', '.join(layers) or 'none'}."
            f'{alone} A term is a layer, its power or a product, as in "slope^2" or "slope:night".'
        )
    if caret and not re.fullmatch("[1-4]", power):
        raise InputError(f"model.habitat: the power in {text!r} must be 1, 2, 3 or 4")
    if colon and (crossed not in kinds or crossed == name):
        raise InputError(
            f"model.habitat: in {text!r}, {crossed!r} must be one of "
            f"{', '.join(it for it in kinds if it != name)}. Name a column of the tracks under "
            "tracks.covariates, and a period under [periods]. For a column of tracks.animals, such "
            "as sex, use [model.by]."
        )
    return Entry(name, int(power or 1), crossed, kinds.get(crossed, ""), pattern)


def check_count(wanted: Sequence[Entry], bands: Mapping[str, int], steps: int) -> None:
    """Refuse too many terms. `bands` counts those of each layer that has more than one."""
    count = sum(bands.get(it.layer, 1) * bands.get(it.crossed, 1) for it in wanted)
    supported = max(limits.ALWAYS_ALLOWED_TERMS, steps // limits.STEPS_PER_TERM)
    if count > min(limits.TERMS, supported):
        limit = f"{limits.TERMS}"
        if supported < limits.TERMS:
            limit = f"{supported} for {steps:,} steps (one per {limits.STEPS_PER_TERM} steps)"
        raise InputError(
            f"model.habitat gives at least {count:,} terms; the limit is {limit}. List fewer "
            "layers or powers there, or merge a layer's classes with groups."
        )


def make_terms(wanted: Sequence[Entry], bands: Sequence[Band]) -> tuple[Term, ...]:
    def of(layer: str) -> list[tuple[int, str]]:
        return [(index, band.name) for index, band in enumerate(bands) if band.layer == layer]

    return tuple(
        Term(
            it.pattern.format(name if it.power == 1 else f"{name}^{it.power}", crossed),
            index,
            it.power,
            when=(it.crossed, "true") if it.kind == "time" else None,
            covariate=it.crossed if it.kind == "covariate" else None,
            other=other,
        )
        for it in wanted
        for index, name in of(it.layer)
        for other, crossed in (
            of(it.crossed) if it.kind == "layer" else [(None, level_name(it.crossed))]
        )
    )


def band_products(terms: Sequence[Term], bands: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Of each term's bands, from (band, cell) values."""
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
        sums += [it.sum(dtype=np.float64) for it in band_products(terms, values[:, cells])]
        count += int(cells.sum())
    return tuple(
        replace(t, mean=float(total / count)) for t, total in zip(terms, sums, strict=True)
    )
