"""Whether the landscape and the steps can tell the habitat terms apart."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rovedist.errors import InputError
from rovedist.model.conditions import Maps
from rovedist.model.grid import Block, Floats
from rovedist.model.habitat import design_of, habitat_names
from rovedist.model.parameters import HABITAT, base_of, levels_of, value_at
from rovedist.study.layers.terms import band_products
from rovedist.study.study import Study

COLLINEAR = 1e5
CORRELATED = 20
"""Variance inflation factors at which terms are refused, and at which they are pointed out."""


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
            design = np.stack([*band_products(study.terms, values, cells)])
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
    stride = min(len(by_maps), 16)
    products = np.zeros((len(terms),) * 2)
    sizes = np.zeros(len(terms))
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
