"""Summary statistics of each site's replicates, with their intervals, ranks and warnings."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.stats import binom, binomtest

from rovedist.forecast.metrics import Metrics
from rovedist.forecast.widening import stretched
from rovedist.inference.between_animals import FEWEST
from rovedist.model.grid import Floats
from rovedist.results.hindcast import MEASURES, least_of
from rovedist.study.layers.landscape import unseen_notes

RANGES = (50, 95)
"""The ranges that are mapped, as percentages of the utilisation distribution."""

BOOTSTRAP_SAMPLES = 1000
FEW_REPLICATES = 100
CLEAR_BEST = 0.95
"""The chance of being the best site from which the ranking counts as clear."""
NOTABLE = 0.05
"""The share of animals at the end of the data, or of fixes in novel habitat, that is warned of."""

Row = dict[str, Any]


@dataclass(frozen=True)
class Forecast:
    """The result of a forecast.

    `sites` has the rows of sites.csv, and `about` the settings and the fit that it was made from.
    `warnings` are sentences that whoever uses the numbers must read.
    """

    sites: list[Row]
    warnings: list[str]
    about: dict[str, Any]

    def to_json(self) -> dict[str, Any]:
        return {**self.about, "warnings": self.warnings, "sites": self.sites}


def _quantile_columns(name: str, values: Sequence[float], factor: float, least: float) -> Row:
    """The median of `values`, their middle 95%, and the median's own 95% interval.

    The middle 95% is widened by `factor` on a log scale, on which the smallest value is `least`.
    """
    ordered, count = sorted(values), len(values)
    rank = int(binom.ppf(0.025, count, 0.5))
    lower, median, upper = np.quantile(values, [0.025, 0.5, 0.975]).tolist()
    return {
        name: median,
        f"{name}_lower": stretched(lower, median, factor, least),
        f"{name}_upper": stretched(upper, median, factor, least),
        f"{name}_median_lower": ordered[rank - 1] if rank else None,
        f"{name}_median_upper": ordered[count - rank] if rank else None,
    }


def _share_columns(name: str, events: Sequence[bool | None]) -> Row:
    """The share of animals, with Wilson's 95% interval."""
    if events[0] is None:
        return {}
    test = binomtest(sum(map(bool, events)), len(events))
    lower, upper = map(float, test.proportion_ci(method="wilson"))
    return {name: float(test.statistic), f"{name}_lower": lower, f"{name}_upper": upper}


def site_summary(metrics: Sequence[Metrics], widening: Mapping[str, float], cell: float) -> Row:
    """The columns of sites.csv that depend only on one site's replicates.

    `widening` has the factor for each measure's interval, from the hindcast.
    """
    distance, area = ((widening.get(it, 1.0), least_of(it, cell)) for it in MEASURES)
    return {
        **_quantile_columns("distance_m", [replicate.distance for replicate in metrics], *distance),
        **_quantile_columns(
            "home_range_km2", [replicate.home_range for replicate in metrics], *area
        ),
        **_share_columns("stays_inside", [replicate.stays_inside for replicate in metrics]),
        **_share_columns("settles_inside", [replicate.settles_inside for replicate in metrics]),
        **_share_columns("reached_end_of_data", [replicate.reached_end for replicate in metrics]),
        "novel_habitat": float(np.mean([replicate.novel for replicate in metrics])),
    }


def ranking(used: Floats, estimates: Floats, draws: Floats, seed: int) -> list[Row]:
    """Each site's habitat score and rank, which are None if the model has no habitat terms.

    `used` is (site, replicate, term): mean terms, less those at the tracked animals' fixes. Each
    set of coefficients in `draws` is applied to one bootstrap sample of the replicates.
    """
    names = ("rank", "chance_best", "habitat_score", "habitat_score_lower", "habitat_score_upper")
    sites, replicates, _ = used.shape
    if not estimates.any():
        return [dict.fromkeys(names) for _ in range(sites)]
    rng = np.random.default_rng(seed)
    weights = (
        rng.multinomial(replicates, np.full(replicates, 1 / replicates), len(draws)) / replicates
    )
    resampled = np.array([(weights @ terms * draws).sum(axis=1) for terms in used])
    scores = np.array([terms.mean(axis=0) @ estimates for terms in used])
    ranks = 1 + (scores[:, None] < scores).sum(axis=1)
    best = resampled == resampled.max(axis=0)
    chances = (best / best.sum(axis=0)).mean(axis=1)
    columns = ranks, chances, scores, *np.quantile(resampled, [0.025, 0.975], axis=1)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def _notable_sites(rows: Sequence[Row], column: str) -> str:
    """A list in words of the sites whose share in `column` is above NOTABLE, worst first."""
    notable = sorted((row for row in rows if row[column] > NOTABLE), key=lambda row: -row[column])
    named = ", ".join(f"{row['site']!r} ({row[column]:.0%})" for row in notable[:10])
    return named + (f" and {len(notable) - 10} more" if len(notable) > 10 else "")


def warnings_of(
    rows: Sequence[Row],
    unseen: Mapping[str, Collection[float]],
    about: Mapping[str, Any],
    tracked_days: float,
) -> list[str]:
    """A forecast's warnings. `unseen` has the classes that the fit lacks, by layer."""
    lines, replicates, days = [], about["runs"], about["days"]
    if about["memory"] and not about["memory"]["site_fidelity"]["supported"]:
        lines.append(
            "The data do NOT support memory or site fidelity, which this forecast assumes."
        )
    if about["animals"] < FEWEST:
        lines.append(
            "With fewer than three tracked animals, the limits leave out how animals differ."
        )
    if named := _notable_sites(rows, "reached_end_of_data"):
        meaning = (
            "Beyond it habitat was taken as average"
            if about["edge"] == "open"
            else "The model cannot go beyond it, so it held them in like a fence. Unless it is a "
            "true barrier, such as the sea, the distances and areas there are too small and the "
            "chance of staying too high"
        )
        lines.append(
            f"Animals reached the end of the data from {named}. {meaning}: give wider layers with "
            "--layer."
        )
    if outside := [repr(row["site"]) for row in rows if row.get("starts_inside") is False]:
        lines.append(f"Outside the boundary from the start: {', '.join(outside)}.")
    lines += unseen_notes(
        unseen, "Recode them as the most similar class, and give that file with --layer."
    )
    if named := _notable_sites(rows, "novel_habitat"):
        lines.append(
            f"Time was spent in habitat beyond the values that the fit saw, from {named}. The "
            "preferences there are extrapolated. Check that the layers have the fit's units."
        )
    best = min(rows, key=lambda row: row["rank"] or 0)
    if best["rank"] and best["chance_best"] < CLEAR_BEST:
        lines.append(
            f"The ranking is not clear: the chance that {best['site']!r} leads to the best habitat "
            f"is {best['chance_best']:.0%}."
        )
    if replicates < FEW_REPLICATES:
        lines.append(
            f"With only {replicates} replicates the maps and limits are rough. Publish from "
            "200 or more."
        )
    if days > math.ceil(tracked_days):
        lines.append(
            f"The forecast is longer than the longest track ({tracked_days:.0f} days), so no data "
            "show that the model holds for so long."
        )
    if not about["hindcast_holds"]:
        lines.append(about["hindcast"])
    return lines
