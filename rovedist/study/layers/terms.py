"""Habitat terms, and whether the landscape can tell them apart."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.grid import Block
from rovedist.model.spec import Term
from rovedist.study import limits
from rovedist.study.study import Band
from rovedist.study.study_file import StudyFile

COLLINEAR = 1e5
CORRELATED = 20
"""Variance inflation factors at which terms are refused, and at which they are pointed out."""


def wanted_terms(spec: StudyFile) -> list[tuple[str, int]]:
    """The layer and power of each entry of model.habitat; by default every layer, linear."""
    wanted = []
    for entry in spec.layers if spec.model.habitat is None else spec.model.habitat:
        name, caret, power = (part.strip() for part in entry.partition("^"))
        if name not in spec.layers:
            raise InputError(
                f"model.habitat: {name!r} is not a layer; [layers] has "
                f"{', '.join(spec.layers) or 'none'}. A term is a layer or its power, as in "
                '"slope^2".'
            )
        if caret and not re.fullmatch("[1-4]", power):
            raise InputError(f"model.habitat: the power in {entry!r} must be 1, 2, 3 or 4")
        if (name, int(power or 1)) in wanted:
            raise InputError(f"model.habitat lists {entry!r} twice")
        wanted.append((name, int(power or 1)))
    return wanted


def check_count(wanted: Sequence[tuple[str, int]], bands: Mapping[str, int], steps: int) -> None:
    """Refuse too many terms. `bands` counts those of each layer that has more than one."""
    count = sum(bands.get(layer, 1) for layer, _ in wanted)
    supported = max(limits.ALWAYS_ALLOWED_TERMS, steps // limits.STEPS_PER_TERM)
    if count > min(limits.TERMS, supported):
        limit = f"{limits.TERMS}"
        if supported < limits.TERMS:
            limit = f"{supported} for {steps:,} steps (one per {limits.STEPS_PER_TERM} steps)"
        raise InputError(
            f"model.habitat gives at least {count:,} terms; the limit is {limit}. List fewer "
            "layers or powers there, or merge a layer's classes with groups."
        )


def make_terms(wanted: Sequence[tuple[str, int]], bands: Sequence[Band]) -> tuple[Term, ...]:
    return tuple(
        Term(band.name if power == 1 else f"{band.name}^{power}", index, power)
        for layer, power in wanted
        for index, band in enumerate(bands)
        if band.layer == layer
    )


def with_means(
    terms: Sequence[Term],
    blocks: Mapping[Block, NDArray[np.float32]],
    near: Mapping[Block, NDArray[np.bool_]],
) -> tuple[Term, ...]:
    """The terms with their averages over the land near the tracks."""
    sums, count = np.zeros(len(terms)), 0
    for block, values in blocks.items():
        cells = near[block] & ~np.isnan(values[0])
        sums += [(values[t.band][cells] ** t.power).sum(dtype=np.float64) for t in terms]
        count += int(cells.sum())
    return tuple(
        replace(t, mean=float(total / count)) for t, total in zip(terms, sums, strict=True)
    )


def check_terms(
    terms: Sequence[Term],
    bands: Sequence[Band],
    blocks: Mapping[Block, NDArray[np.float32]],
    near: Mapping[Block, NDArray[np.bool_]],
) -> list[str]:
    """Refuse constant or collinear terms; return a note on those that are nearly collinear."""
    if not terms:
        return []
    count, mean = 0, np.zeros(len(terms))
    products = np.zeros((len(terms), len(terms)))
    for block, values in blocks.items():
        cells = near[block] & ~np.isnan(values[0])
        if n := int(cells.sum()):
            design = np.stack([values[t.band][cells].astype(np.float64) ** t.power for t in terms])
            own = design.mean(axis=1)
            design -= own[:, None]
            products += design @ design.T + np.outer(own - mean, own - mean) * count * n / (
                count + n
            )
            mean += (own - mean) * n / (count + n)
            count += n
    spread = np.sqrt(np.diag(products) / count)
    flat = (spread <= 1e-7 * np.abs(mean)) | [bands[term.band].spread == 0 for term in terms]
    if flat.any():
        raise InputError(
            f"model.habitat: {_names(terms, np.flatnonzero(flat))} is constant near the tracks, so "
            "its effect cannot be estimated. Remove it from model.habitat, or check the layer."
        )
    eigenvalues, vectors = np.linalg.eigh(products / count / np.outer(spread, spread))
    inflation = (vectors**2 / np.maximum(eigenvalues, 1e-12)).sum(axis=1)
    if inflation.max() > COLLINEAR:
        raise InputError(
            f"model.habitat: {_names(terms, np.flatnonzero(inflation > COLLINEAR))} are collinear "
            "near the tracks, so their effects cannot be told apart. Remove one of them from "
            "model.habitat."
        )
    if inflation.max() > CORRELATED:
        return [
            f"{_names(terms, np.flatnonzero(inflation > CORRELATED))}: strongly correlated with "
            f"other terms (variance inflation up to {inflation.max():.0f}); expect wide intervals."
        ]
    return []


def _names(terms: Sequence[Term], indices: Collection[int]) -> str:
    return ", ".join(terms[index].name for index in indices)
