"""Compares step lengths, turns, autocorrelation and habitat with predictions one step ahead."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace

import numpy as np

from rovedist.fitting.calibration import LEVELS
from rovedist.fitting.predictions import Predicted, predict
from rovedist.fitting.used_habitat import MOST_STEPS, used_habitat
from rovedist.fitting.work import Attributes, Work
from rovedist.model.grid import DAY, Floats
from rovedist.results.diagnostics import Diagnostics, Statistic
from rovedist.results.patterns import SECTORS

DRAWS = 4
FEWEST_STEPS = 30
"""The fewest steps, or pairs of steps, from which a statistic is computed."""
TAIL = 0.99
MOST_LAGS = 3000


def _statistic(values: Floats) -> Statistic | None:
    """The observed and predicted means of a quantity; None if there are too few steps.

    `values` has a row for each step: the observed value, then the drawn ones; NaN for none.
    """
    values = values[~np.isnan(values[:, 0]) & ~np.isnan(values[:, 1:]).all(axis=1)]
    if len(values) < FEWEST_STEPS:
        return None
    observed, predicted = values[:, 0], np.nanmean(values[:, 1:], axis=1)
    error = (observed - predicted).std() / math.sqrt(len(values))
    return Statistic(float(observed.mean()), float(predicted.mean()), float(error))


def _turning_angles(found: Predicted) -> Floats:
    """Radians from the previous observed step to the observed and drawn ones; NaN if one is 0."""
    follows = np.flatnonzero(np.diff(found.times) == 1)
    turns = found.steps[follows + 1] * found.steps[follows, :1].conj()
    return np.where(turns == 0, np.nan, np.angle(turns)).astype(float)


def _sector_shares(turns: Floats) -> list[float]:
    """The share of turning angles in each sector from -pi to pi. The two ends are one sector."""
    sectors = np.round(turns[~np.isnan(turns)] * SECTORS / (2 * np.pi)).astype(int)
    counts = np.bincount((sectors + SECTORS // 2) % SECTORS, minlength=SECTORS)
    return (np.append(counts, counts[0]) / max(counts.sum(), 1)).tolist()


def _autocorrelation(animals: Sequence[Predicted], lags: int) -> tuple[Floats, Floats]:
    """The autocorrelation of residual log step lengths by lag from 0, and its pairs of steps."""
    products, pairs = np.zeros(lags + 1), np.zeros(lags + 1)
    for found in animals:
        logs = np.log1p(np.abs(found.steps))
        residuals = logs[:, 0] - logs[:, 1:].mean(axis=1)
        series = np.zeros((2, np.ptp(found.times) + 1))
        series[:, found.times - found.times[0]] = residuals - residuals.mean(), np.ones(len(logs))
        for lag in range(min(lags + 1, series.shape[1])):
            both = (series[:, lag:] * series[:, : series.shape[1] - lag]).sum(axis=1)
            products[lag], pairs[lag] = products[lag] + both[0], pairs[lag] + both[1]
    covariances = products / pairs.clip(1)
    return covariances / (covariances[0] or 1.0), pairs


def _daily_cycle(correlations: Floats, pairs: Floats, day: int) -> Statistic | None:
    """The autocorrelation at a lag of one `day`, less the lowest of those at its eighths.

    After bouts the autocorrelation only falls. With a rhythm it dips and rises again: the dip is at
    12 hours for one peak of activity a day, and at 6 and 18 hours for peaks at dawn and dusk.
    """
    eighths = {round(day * eighth / 8) for eighth in range(1, 8)}
    lags = sorted(lag for lag in eighths if 0 < lag < day and pairs[lag] >= FEWEST_STEPS)
    if not lags or pairs[day] < FEWEST_STEPS:
        return None
    dip = lags[int(correlations[lags].argmin())]
    error = math.sqrt(1 / pairs[day] + 1 / pairs[dip])
    return Statistic(float(correlations[day] - correlations[dip]), 0.0, error)


def diagnose(animals: Sequence[Predicted], cell: float, interval: float) -> Diagnostics:
    """The diagnostics of these predictions. `cell` is in metres and `interval` in seconds."""
    lengths = np.abs(np.concatenate([found.steps for found in animals])).astype(float) * cell
    turns, day = np.concatenate([*map(_turning_angles, animals)]), round(DAY / interval)
    correlations, pairs = _autocorrelation(animals, min(max(5 * day // 2, 10), MOST_LAGS))
    found = {
        "mean_step": _statistic(lengths),
        "long_steps": _statistic(1.0 * (lengths > np.quantile(lengths[:, 1:], TAIL))),
        "turning": _statistic(np.cos(turns)),
    }
    if pairs[1] >= FEWEST_STEPS:
        found["autocorrelation"] = Statistic(float(correlations[1]), 0.0, float(pairs[1] ** -0.5))
    if day <= MOST_LAGS:
        found["daily_cycle"] = _daily_cycle(correlations, pairs, day)
    return Diagnostics(
        {name: statistic for name, statistic in found.items() if statistic},
        [np.quantile(part, LEVELS).tolist() for part in (lengths[:, 0], lengths[:, 1:])],
        [_sector_shares(turns[:, 0]), _sector_shares(turns[:, 1:])],
        correlations[1:].tolist(),
    )


def diagnose_fit(work: Work) -> Attributes:
    """The diagnostics of the run's fit."""
    fit, study = work.run.finished_fit(), work.run.study
    parameters, every = [fit.at_maximum] * len(study.tracks), math.ceil(study.n_steps / MOST_STEPS)
    predicted = predict(work.evaluator, parameters, DRAWS, habitat_every=every)
    habitat = used_habitat(study, [it.habitat for it in predicted if it.habitat is not None])
    return asdict(replace(diagnose(predicted, study.grid.cell, study.interval), habitat=habitat))
