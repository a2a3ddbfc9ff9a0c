"""How forecasts of the study's own animals fared against what they did."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean, geometric_mean, median
from typing import Any, Literal, NamedTuple

from rovedist.store.groups import HINDCAST
from rovedist.store.run import Run

LEVEL = 0.9
"""The share of the animals that a hindcast's intervals are meant to hold."""
HOLDS = 0.8
"""The least share of the 90% intervals that must hold what the animals did."""
HOLDS_50, HOLDS_95 = 0.4, 0.88
"""The least mean shares of the later fixes in the 50% and the 95% range."""
USUAL_DAYS = 30
"""The length of a tracked animal's forecast whose record a report states."""
UNTESTED = "This kind of forecast has NOT been tested against the tracked animals"

Measure = Literal["distance", "area"]
MEASURES: tuple[Measure, Measure] = "distance", "area"


def least_of(measure: Measure, cell: float) -> float:
    """The smallest value of a measure that counts on a log scale: a cell's side or area."""
    return cell if measure == "distance" else cell**2 / 1e6


def interval_score(observed: float, lower: float, upper: float, least: float) -> float:
    """That of Gneiting and Raftery (2007), on the log scale. Lower is better."""
    observed, lower, upper = (math.log(max(it, least)) for it in (observed, lower, upper))
    return upper - lower + 2 / (1 - LEVEL) * max(lower - observed, observed - upper, 0)


class Calibration(NamedTuple):
    """A release's limits move by `shift` standard deviations, and widen `factor` times."""

    shift: float
    factor: float


@dataclass(frozen=True)
class Horizon:
    """An animal so many days after its first fix, and the forecast's 90% interval.

    A distance is in metres and an area in square kilometres, both as a forecast measures them.
    `width` is the upper limit over the lower, and `ratio` the observed value over the median. The
    interval scores are None without two other animals, and all four in runs of earlier formats.
    """

    animal: str
    days: int
    measure: Measure
    observed: float
    lower: float
    upper: float
    median: float | None = None
    width: float | None = None
    ratio: float | None = None
    score: float | None = None
    rival_score: float | None = None

    @property
    def held(self) -> bool:
        """Whether the observed value lies in the interval."""
        return self.lower <= self.observed <= self.upper


class ReleaseSkill(NamedTuple):
    """The share of some intervals that `held`, and the means of their other fields.

    Those of `width` and `ratio` are geometric.
    """

    held: float
    width: float | None
    ratio: float | None
    score: float | None
    rival_score: float | None

    @classmethod
    def of(cls, rows: Sequence[Horizon]) -> "ReleaseSkill":
        def average(name: str) -> float | None:
            known = [value for it in rows if (value := getattr(it, name)) is not None]
            return (fmean if "score" in name else geometric_mean)(known) if known else None

        return cls(fmean(it.held for it in rows), *map(average, cls._fields[1:]))


@dataclass(frozen=True)
class LaterFixes:
    """The shares of the `fixes` in the `days` after a cut that lay in the forecast's ranges.

    The cut is `cut_day` days after the animal's first fix, and the forecast is for `horizon` days,
    or to the end of the track. The log scores are the forecast's and the naive map's. Runs of
    earlier formats have only the first five fields.
    """

    animal: str
    days: float
    fixes: int
    inside_50: float
    inside_95: float
    cut_day: float | None = None
    horizon: int | None = None
    range_50_km2: float | None = None
    range_95_km2: float | None = None
    log_score: float | None = None
    naive_log_score: float | None = None

    @property
    def gain(self) -> float | None:
        """How far the log score is above the naive map's."""
        if self.log_score is None or self.naive_log_score is None:
            return None
        return self.log_score - self.naive_log_score


def _nearest(horizons: Iterable[int], days: float) -> int | None:
    return min(horizons, key=lambda it: abs(math.log(it / days)), default=None)


@dataclass(frozen=True)
class Hindcast:
    """The record of forecasts of the study's animals: as `releases`, and of their `later` fixes.

    `releases` is empty for a lone animal, and either list for tracks that are too short. Forecasts
    take from it each measure's `calibration`, and by horizon the (source, width) `weights` of a
    tracked animal's map.
    """

    releases: list[Horizon] = field(default_factory=list)
    later: list[LaterFixes] = field(default_factory=list)
    calibration: dict[str, Calibration] = field(default_factory=dict)
    weights: dict[int, list[list[float]]] = field(default_factory=dict)

    def skill(self, measure: Measure) -> ReleaseSkill:
        return ReleaseSkill.of([it for it in self.releases if it.measure == measure])

    def later_for(self, days: float = USUAL_DAYS) -> list[LaterFixes]:
        """The rows of the horizon that is nearest to so many days."""
        horizon = _nearest({it.horizon for it in self.later if it.horizon}, days)
        return [it for it in self.later if it.horizon == horizon]

    def weights_for(self, days: float) -> list[list[float]] | None:
        """Those of the horizon that is nearest to so many days."""
        return self.weights.get(_nearest(self.weights, days) or 0)

    def inside(self, days: float = USUAL_DAYS) -> list[float]:
        """The mean shares of later fixes in the 50% and the 95% range."""
        rows = self.later_for(days)
        return [fmean(it.inside_50 for it in rows), fmean(it.inside_95 for it in rows)]

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {
            "calibration": {name: it._asdict() for name, it in self.calibration.items()},
            "weights": {str(days): it for days, it in self.weights.items()},
        }


def _rounded(value: float | None) -> str:
    return f"{float(f'{value:.2g}'):,g}"


def _animals(rows: Sequence[Horizon] | Sequence[LaterFixes]) -> str:
    count = len({it.animal for it in rows})
    return f"{count} animal{'s' * (count > 1)}"


def _release_record(found: Hindcast) -> tuple[str, bool, bool]:
    """The sentences, whether the intervals held, and whether the rival was better."""
    distance, area = map(found.skill, MEASURES)
    text = (
        f"Hindcast: for {_animals(found.releases)}, each forecast from its first fix by the fit to "
        f"the others, the 90% intervals held {distance.held:.0%} of the distances and "
        f"{area.held:.0%} of the areas, up to {max(it.days for it in found.releases)} days."
    )
    if distance.width:
        text += (
            f" They spanned factors of {_rounded(distance.width)} and {_rounded(area.width)}, and "
            f"the typical animal had {_rounded(distance.ratio)} and {_rounded(area.ratio)} times "
            "the forecast's median."
        )
    ratios = [it.score / it.rival_score for it in (distance, area) if it.score and it.rival_score]
    if ratios:
        text += (
            f" Their interval scores were {' and '.join(f'{it:.2f}' for it in ratios)} times those "
            "of the other animals' outcomes; under 1 is better."
        )
    return text, min(distance.held, area.held) >= HOLDS, any(it > 1 for it in ratios)


def _tracked_record(found: Hindcast, days: float) -> tuple[str, bool, bool]:
    """The sentences, whether the ranges held, and whether the rival was better."""
    rows, shares = found.later_for(days), found.inside(days)
    text = (
        f"Hindcast: in {len(rows)} forecast{'s' * (len(rows) > 1)} of {_animals(rows)}, up to "
        f"{max(it.days for it in rows):.3g} days ahead, the 50% and 95% ranges held "
        f"{shares[0]:.0%} and {shares[1]:.0%} of the later fixes."
    )
    gains = [it.gain for it in rows if it.gain is not None]
    if gains:
        areas = [median(getattr(it, f"range_{p}_km2") for it in rows) for p in (50, 95)]
        text += (
            f" Their median areas were {' and '.join(map(_rounded, areas))} km². The log score was "
            f"on average {abs(fmean(gains)):.2f} {'below' if sum(gains) < 0 else 'above'} that of "
            f"a naive map of where the animal had lately been, and above it in "
            f"{sum(it > 0 for it in gains)} of them."
        )
    return text, shares[0] >= HOLDS_50 and shares[1] >= HOLDS_95, sum(gains) < 0


def record_of(found: Hindcast, released: bool, days: float = USUAL_DAYS) -> tuple[str, bool]:
    """The record of forecasts for released or for tracked animals in words, and if it is good."""
    if not (found.releases if released else found.later):
        return f"{UNTESTED}, which are too few or too briefly tracked.", False
    text, holds, is_beaten = _release_record(found) if released else _tracked_record(found, days)
    text += " The forecast is surer than it should be." * (not holds)
    return text + " It did WORSE than that simple guess." * is_beaten, holds and not is_beaten


def hindcast_of(run: Run, name: str = HINDCAST) -> Hindcast | None:
    """The run's hindcast of both kinds, or the result `name` with one kind, if it has been made."""
    if not (stored := run.attributes(name)):
        return None
    return Hindcast(
        [Horizon(**it) for it in stored["releases"]],
        [LaterFixes(**it) for it in stored["later"]],
        {name: Calibration(**it) for name, it in stored.get("calibration", {}).items()},
        {int(days): it for days, it in stored.get("weights", {}).items()},
    )
