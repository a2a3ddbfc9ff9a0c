"""Habitat responses: the log relative selection strength (Avgar et al. 2017) along each layer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rovedist.inference.outcome import Fit
from rovedist.inference.profile import Z95
from rovedist.model.grid import Floats
from rovedist.model.parameters import levels_of
from rovedist.model.spec import Term
from rovedist.study.calendar import DAILY_WAVES, daily_waves
from rovedist.study.models import responses_of
from rovedist.study.study import Study

POINTS = 101

Held = Mapping[int | str, float]
"""Values on the model's scale: of bands by their index, and of covariates by their name."""


@dataclass(frozen=True)
class Response:
    """How a cell with each of a band's `values` is selected over one with a reference value.

    `level` is such as "night=true,temperature=3.1", or empty. It ends with the `hour` of a term
    that changes through the day, and starts with the `factors`' levels. `design` has a column for
    each of the coefficients `names`.
    """

    level: str
    factors: Mapping[str, str]
    hour: int | None
    values: Floats
    names: list[str]
    design: Floats

    def log_rss(self, parameters: Mapping[str, float]) -> Floats:
        return self.design @ [parameters[name] for name in self.names]

    def with_limits(self, fit: Fit) -> Floats:
        """Rows of the estimate and its pointwise 95% limits, which are NaN unless all the terms
        are determined."""
        pick = [[(it.name == name) / (it.unit or 1) for it in fit.axes] for name in self.names]
        jacobian = self.design @ np.reshape(pick, (len(self.names), fit.df))
        variance = (jacobian @ fit.matrix * jacobian).sum(axis=1)
        half = Z95 * np.sqrt(variance.clip(0)) * [fit.widening(it) or np.nan for it in jacobian]
        sound = all(fit.estimates[name].status in ("determined", "fixed") for name in self.names)
        log = self.log_rss(fit.values)
        return np.array([log, *(log + side * (half if sound else np.nan) for side in (-1, 1))])


def responding_bands(study: Study) -> list[int]:
    """The bands that the terms have. A layer's own stands for the others of its smooth term."""
    return [*dict.fromkeys(study.own_band(it) for term in study.terms for it in term.bands)]


def log_offset(study: Study, band: int) -> float | None:
    """What was added to a band's layer before its logarithm was taken, if it was."""
    layers = {it["source"]["layer"]: it for it in study.sources["layers"]}
    return layers[study.bands[band].layer].get("log")


def in_own_units(study: Study, band: int, scaled: Floats) -> Floats:
    """A band's values as they were before any logarithm and z-scoring."""
    values = study.bands[band].center + study.bands[band].scale * scaled
    offset = log_offset(study, band)
    return values if offset is None else np.exp(values) - offset


def _along(study: Study, band: int) -> tuple[Floats, float]:
    """The points of a curve on the model's scale, and its reference, which is one of them.

    A curve spans the values near the tracks, or a smooth term's knots. The reference is 0, which
    is the mean of a standardized layer, or else the middle.
    """
    own = study.bands[band]
    if own.kind == "indicator":
        return np.array([0.0, 1.0]), 0.0
    low, high = own.low, own.high
    if knots := next((it.knots for it in study.bands if it.layer == own.layer and it.knots), None):
        low, high = own.transformed(np.array(knots))[[0, -1]]
    points = np.linspace(low, high, POINTS)
    nearest = np.abs(points).argmin() if low <= 0 <= high else POINTS // 2
    points[nearest] = 0.0 if low <= 0 <= high else points[nearest]
    return points, points[nearest]


def _usual_values(study: Study, other: int | str) -> tuple[float, Floats]:
    """The value at which a band or a covariate is held, and a low and a high one.

    Those are its mean, and a standard deviation to each side; or else 0, and 0 and 1.
    """
    if isinstance(other, str):
        values = study.covariate(other)
        mean, spread, binary = values.mean(), values.std(), bool(np.isin(values, (0, 1)).all())
    else:
        band = study.bands[other]
        spread, binary = band.spread, band.kind == "indicator"
        plain = (it.mean for it in study.terms if (it.bands, it.power) == ((other,), 1))
        mean = next(plain, np.clip(0.0, band.low + spread, band.high - spread))
    return (0.0, np.array([0.0, 1.0])) if binary else (mean, mean + np.array([-spread, spread]))


def _settings(
    study: Study, band: int, terms: Sequence[Term]
) -> Iterator[tuple[str, int | None, Held]]:
    """The label, the hour and the values of all else, for each curve of a band with these terms."""
    crossed: list[int | str] = [study.own_band(it) for term in terms for it in term.bands]
    crossed += [term.covariate for term in terms if term.covariate]
    others = {it: _usual_values(study, it) for it in crossed if it not in (band, *DAILY_WAVES)}
    usual = {it: mean for it, (mean, _) in others.items()} | dict.fromkeys(DAILY_WAVES, 0.0)
    if not others:
        yield "", None, usual
    for other, (_, sides) in others.items():
        if isinstance(other, str):
            name, shown = other, study.covariates[other][0] + study.covariates[other][1] * sides
        else:
            name, shown = study.bands[other].name, in_own_units(study, other, sides)
        for side, value in zip(sides, shown, strict=True):
            yield f"{name}={float(f'{value:.4g}'):g}", None, usual | {other: side}
    for hour in range(24) if DAILY_WAVES.keys() & {*crossed} else ():
        waves = daily_waves(np.array(float(hour)))
        yield f"hour={hour}", hour, usual | {name: float(it) for name, it in waves.items()}


def _term_values(study: Study, term: Term, band: int, points: Floats, held: Held) -> Floats:
    def of(index: int) -> Floats:
        own = study.own_band(index)
        scaled, layer = points if own == band else np.array([held[own]]), study.bands[own]
        return study.bands[index].transformed(layer.center + layer.scale * scaled)

    factor = held[term.covariate] if term.covariate else 1.0
    return factor * of(term.band) ** term.power * (1 if term.other is None else of(term.other))


def responses_to(study: Study, band: int) -> list[Response]:
    """A band's curves: at each level, and at a low and a high value of all that it is crossed with.

    A term that changes through the day is at its mean, and has further curves for each hour.
    """
    (points, reference), found = _along(study, band), []
    values, points = in_own_units(study, band, points), np.append(points, reference)
    by_level = responses_of(study, band)
    settings = list(_settings(study, band, [term for it in by_level.values() for _, term in it]))
    for levels, terms in by_level.items():
        for label, hour, held in settings:
            columns = [_term_values(study, term, band, points, held) for _, term in terms]
            design = np.reshape(columns, (len(terms), len(points))).T
            level = ",".join(filter(None, [levels[1:-1], label]))
            names = [name for name, _ in terms]
            found.append(
                Response(level, levels_of(levels), hour, values, names, design[:-1] - design[-1])
            )
    return found
