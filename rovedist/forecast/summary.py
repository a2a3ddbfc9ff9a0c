"""Summary statistics of each site's replicates, with their intervals, ranks and warnings."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.stats import binom, binomtest, rankdata

from rovedist.forecast.calibration import Spread
from rovedist.forecast.metrics import Metrics
from rovedist.inference.between_animals import FEWEST
from rovedist.model.grid import Floats
from rovedist.results.hindcast import MEASURES, Calibration, least_of
from rovedist.study.layers.landscape import unseen_notes

RANGES = (50, 95)
"""The ranges that are mapped, as percentages of the utilisation distribution."""

BOOTSTRAP_SAMPLES = 1000
FEW_REPLICATES = 100
CLEAR_BEST = 0.95
"""The chance of being the best site from which the ranking counts as clear."""
NOTABLE = 0.05
"""The share of animals at the end of the data, or of fixes in novel habitat, that is warned of."""

TIED = 0.025
"""A site is tied with the first if it scores at least as high in this share of the draws."""

Row = dict[str, Any]
UNRANKED: Row = dict.fromkeys(("rank", "chance_best", "tied_with_best"))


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


def _quantile_columns(
    name: str, values: Sequence[float], by: Calibration | None, least: float
) -> Row:
    """The median of `values`, their middle 95%, and the median's own 95% interval.

    The middle 95% is calibrated on a log scale, on which the smallest value is `least`.
    """
    ordered, count = sorted(values), len(values)
    rank = int(binom.ppf(0.025, count, 0.5))
    lower, median, upper = np.quantile(values, [0.025, 0.5, 0.975]).tolist()
    if by:
        lower, upper = Spread.of(values, least).calibrated([lower, median, upper], by)
    return {
        name: median,
        f"{name}_lower": lower,
        f"{name}_upper": upper,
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


def site_summary(
    metrics: Sequence[Metrics], calibration: Mapping[str, Calibration], cell: float
) -> Row:
    """The columns of sites.csv that depend only on one site's replicates."""
    distance, area = ((calibration.get(it), least_of(it, cell)) for it in MEASURES)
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


def ranking(
    used: Mapping[int, NDArray[Any]], usual: Floats, estimates: Floats, draws: Floats, seed: int
) -> Iterator[Row]:
    """Each site's habitat score and rank, which are None if the model has no habitat terms.

    `used` has each site's (replicate, term) mean terms, and `usual` those at the tracked animals'
    fixes. Each set of coefficients in `draws` is applied to one bootstrap sample of the replicates.
    It holds the samples of only one site at a time.
    """
    names = (*UNRANKED, "habitat_score", "habitat_score_lower", "habitat_score_upper")
    sites, replicates = range(len(used)), len(used[0])
    if not estimates.any():
        yield from (dict.fromkeys(names) for _ in sites)
        return
    rng = np.random.default_rng(seed)
    weights = (
        rng.multinomial(replicates, np.full(replicates, 1 / replicates), len(draws)) / replicates
    )

    def resampled(site: int) -> Floats:
        return (weights @ (used[site] - usual) * draws).sum(axis=1)

    scores = np.array([(used[site] - usual).mean(axis=0) @ estimates for site in sites])
    ranks, first = rankdata(-scores, "min"), resampled(int(scores.argmax()))
    highest, ties = np.full(len(draws), -np.inf), np.zeros(len(draws))
    for own in map(resampled, sites):
        ties, highest = np.where(own > highest, 1, ties + (own == highest)), np.fmax(own, highest)
    for site, own in enumerate(map(resampled, sites)):
        chance, is_tied = ((own == highest) / ties).mean(), (own >= first).mean() >= TIED
        row = ranks[site], chance, is_tied, scores[site], *np.quantile(own, [0.025, 0.975])
        yield {name: it.item() for name, it in zip(names, row, strict=True)}


def _first_ten(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10:,} more" if len(names) > 10 else "")


def _notable_sites(rows: Sequence[Row], column: str) -> str:
    """A list in words of the sites whose share in `column` is above NOTABLE, worst first."""
    notable = sorted((row for row in rows if row[column] > NOTABLE), key=lambda row: -row[column])
    return _first_ten([f"{row['site']!r} ({row[column]:.0%})" for row in notable])


def warnings_of(
    rows: Sequence[Row],
    unseen: Mapping[str, Collection[float]],
    about: Mapping[str, Any],
    tracked_days: float,
) -> list[str]:
    """A forecast's warnings. `unseen` has the classes that the fit lacks, by layer."""
    lines, replicates, days = list[str](), about["runs"], about["days"]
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
        lines.append(f"Outside the boundary from the start: {_first_ten(outside)}.")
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
            f"is {best['chance_best']:.0%}. Of the other sites, "
            f"{sum(row['tied_with_best'] for row in rows) - 1:,} cannot be told from it."
        )
    if replicates < FEW_REPLICATES and "area" in about:
        lines.append(
            f"With {replicates} replicates a single point's figures are rough, and the best are "
            "partly lucky. Forecast the points that you favour again, with --sites and --seed 2."
        )
    elif replicates < FEW_REPLICATES:
        lines.append(
            f"With only {replicates} replicates the maps and limits are rough. Publish from "
            "200 or more."
        )
    if days > math.ceil(tracked_days):
        lines.append(
            f"The forecast is longer than the longest track ({tracked_days:.0f} days), so no data "
            "show that the model holds for so long."
        )
    if about["narrow_posterior"]:
        lines.append(
            "This posterior takes all animals to move and remember alike, so its draws are too "
            "narrow for new ones. Leave out --posterior, or list those parameters under `random`."
        )
    lines += [f"Misfit. {line}" for line in about["misfits"]]
    if not about["hindcast_holds"]:
        lines.append(about["hindcast"])
    return lines
