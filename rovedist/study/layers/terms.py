"""Habitat terms, and whether the landscape can tell them apart."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.conditions import Maps
from rovedist.model.grid import Block, Floats
from rovedist.model.habitat import design_of, habitat_names
from rovedist.model.parameters import HABITAT, base_of, levels_of, value_at
from rovedist.model.spec import Term
from rovedist.study import limits
from rovedist.study.calendar import NIGHT
from rovedist.study.study import Band, Study
from rovedist.study.study_file import StudyFile
from rovedist.study.tracks.groups import level_name

COLLINEAR = 1e5
CORRELATED = 20
"""Variance inflation factors at which terms are refused, and at which they are pointed out."""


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
            {*entry[0:3:2]} == {*it[0:3:2]}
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


def _products(terms: Sequence[Term], bands: NDArray[Any]) -> Iterator[NDArray[Any]]:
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
        sums += [it.sum(dtype=np.float64) for it in _products(terms, values[:, cells])]
        count += int(cells.sum())
    return tuple(
        replace(t, mean=float(total / count)) for t, total in zip(terms, sums, strict=True)
    )


def _moments(
    study: Study, near: Mapping[Block, NDArray[np.bool_]], maps: Maps, rows: slice
) -> tuple[Floats, Floats]:
    """The terms' means and covariance over these rows of the land near the tracks."""
    count, mean = 0, np.zeros(len(study.terms))
    products = np.zeros((len(mean), len(mean)))
    for block, static in study.blocks.items():
        values = static[:, rows].astype(np.float64)
        cells = near[block][rows] & ~np.isnan(values[0])
        if maps:
            values[list(study.model.dated)] = study.read_dated(maps, [block])[block][:, rows]
        if n := int(cells.sum()):
            design = np.stack([*_products(study.terms, values[:, cells])])
            own = design.mean(axis=1)
            design -= own[:, None]
            products += design @ design.T + np.outer(own - mean, own - mean) * count * n / (
                count + n
            )
            mean += (own - mean) * n / (count + n)
            count += n
    return mean, products / max(count, 1)


def check_terms(study: Study, near: Mapping[Block, NDArray[np.bool_]]) -> list[str]:
    """Refuse constant or collinear terms; return a note on those that are nearly collinear.

    What counts is how the terms vary between the cells that one step can choose from.
    """
    spec, names = study.model, habitat_names(study.model)
    free = np.array(
        [value_at(spec.fixed, base_of(it), levels_of(it)) is None for it in names], bool
    )
    if not free.any():
        return []
    n_steps = study.n_steps
    by_maps: dict[Maps, Floats] = defaultdict(lambda: np.zeros((free.sum(), free.sum())))
    for track in study.tracks:
        terms, factors = design_of(spec, track.conditions, len(track.rows))
        terms, factors = terms[free], factors[free] * track.scored
        for start, stop, maps in track.conditions.stretches(len(track.rows)):
            by_maps[maps] += factors[:, start:stop] @ factors[:, start:stop].T / n_steps
    stride, products, sizes = (
        min(len(by_maps), 16),
        np.zeros((len(terms),) * 2),
        np.zeros(len(terms)),
    )
    for index, (maps, weights) in enumerate(sorted(by_maps.items())):
        mean, covariance = _moments(study, near, maps, slice(index % stride, None, stride))
        products += weights * covariance[np.ix_(terms, terms)]
        sizes += np.diag(weights) * mean[terms] ** 2
    shown = [
        name.removeprefix(HABITAT) for name, is_free in zip(names, free, strict=True) if is_free
    ]
    spread = np.sqrt(np.diag(products))
    flat = (spread <= 1e-7 * np.sqrt(sizes)) | [
        study.bands[spec.terms[it].band].spread == 0 for it in terms
    ]
    if flat.any():
        raise InputError(
            f"model.habitat: {_names(shown, np.flatnonzero(flat))} is constant near the tracks, so "
            "its effect cannot be estimated. Remove it from model.habitat, or check the layer."
        )
    eigenvalues, vectors = np.linalg.eigh(products / np.outer(spread, spread))
    inflation = (vectors**2 / np.maximum(eigenvalues, 1e-12)).sum(axis=1)
    if inflation.max() > COLLINEAR:
        raise InputError(
            f"model.habitat: {_names(shown, np.flatnonzero(inflation > COLLINEAR))} are collinear "
            "near the tracks, so their effects cannot be told apart. Remove one of them from "
            "model.habitat."
        )
    if inflation.max() > CORRELATED:
        return [
            f"{_names(shown, np.flatnonzero(inflation > CORRELATED))}: strongly correlated with "
            f"other terms (variance inflation up to {inflation.max():.0f}); expect wide intervals."
        ]
    return []


def _names(names: Sequence[str], indices: Collection[int]) -> str:
    return ", ".join(names[index] for index in indices)
