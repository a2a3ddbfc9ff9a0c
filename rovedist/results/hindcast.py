"""How forecasts of the study's own animals fared against what they did."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, Literal

from rovedist.inference.population import Population
from rovedist.results.population import population_of, read_population
from rovedist.store.groups import HINDCAST
from rovedist.store.run import Run

CHOSEN = "population"
"""The subgroup with the population that a hindcast chose, if that is not the study's own."""
LEVEL = 0.9
"""The share of the replicates that lie within a forecast's interval."""
HOLDS = 0.8
"""The least share of the 90% intervals that must hold what the animals did."""
HOLDS_50, HOLDS_95 = 0.4, 0.88
"""The least mean shares of the later fixes in the 50% and the 95% range."""

Measure = Literal["distance", "area"]
MEASURES: tuple[Measure, Measure] = "distance", "area"


def least_of(measure: Measure, cell: float) -> float:
    """The smallest value of a measure that counts on a log scale: a cell's side or area."""
    return cell if measure == "distance" else cell**2 / 1e6


@dataclass(frozen=True)
class Horizon:
    """An animal so many days after its first fix, and the forecast's 90% interval.

    A distance is in metres and an area in square kilometres, both as a forecast measures them.
    """

    animal: str
    days: int
    measure: Measure
    observed: float
    lower: float
    upper: float
    median: float | None = None

    @property
    def held(self) -> bool:
        """Whether the observed value lies in the interval."""
        return self.lower <= self.observed <= self.upper

    def score(self, cell: float) -> float:
        """The interval score (Gneiting and Raftery 2007) on the log scale. Lower is better."""
        least = least_of(self.measure, cell)
        observed, lower, upper = (
            math.log(max(it, least)) for it in (self.observed, self.lower, self.upper)
        )
        return upper - lower + 2 / (1 - LEVEL) * max(lower - observed, observed - upper, 0)


def coverage(releases: Sequence[Horizon], measure: Measure) -> float:
    """The share of a measure's intervals that held."""
    return fmean(it.held for it in releases if it.measure == measure)


@dataclass(frozen=True)
class LaterFixes:
    """The shares of an animal's last `fixes` that lay in the ranges forecast `days` earlier."""

    animal: str
    days: float
    fixes: int
    inside_50: float
    inside_95: float


@dataclass(frozen=True)
class Hindcast:
    """The record of forecasts of the study's animals: as `releases`, and of their `later` fixes.

    `releases` is empty for a lone animal, and either list for tracks that are too short. `random`
    has the parameters in which the released animals of a forecast differ. Where the record was
    poor, `widening` has the factor for their limits of a measure, and `blur` the added smoothing of
    tracked animals' maps.
    """

    releases: list[Horizon]
    later: list[LaterFixes]
    random: list[str] = field(default_factory=list)
    widening: dict[str, float] = field(default_factory=dict)
    blur: float = 0.0

    def coverage(self, measure: Measure) -> float:
        return coverage(self.releases, measure)

    def inside(self) -> list[float]:
        """The animals' mean shares of later fixes in the 50% and the 95% range."""
        return [fmean(it.inside_50 for it in self.later), fmean(it.inside_95 for it in self.later)]

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


def record_of(found: Hindcast | None, released: bool) -> tuple[str, bool]:
    """The record of forecasts for released or for tracked animals in words, and if it is good."""
    untested = "This kind of forecast has NOT been tested against the tracked animals"
    if found is None:
        return f"{untested}. `rovedist validate RUN` does that.", False
    if released and found.releases:
        shares, count = [*map(found.coverage, MEASURES)], len({it.animal for it in found.releases})
        text = (
            f"Hindcast: for {count} animals, each forecast from its first fix by the fit to the "
            f"others, the 90% intervals held {shares[0]:.0%} of the distances and {shares[1]:.0%} "
            f"of the areas, up to {max(it.days for it in found.releases)} days."
        )
        text += f" Its animals differ in {', '.join(found.random)}." * bool(found.random)
        if found.widening:
            factors = " and ".join(
                f"of {name} {it:.1f} times" for name, it in found.widening.items()
            )
            text += f" That is after widening the limits {factors}, on the log scale."
        holds = min(shares) >= HOLDS
    elif found.later and not released:
        shares = found.inside()
        text = (
            f"Hindcast: the 50% and 95% ranges held {shares[0]:.0%} and {shares[1]:.0%} of the "
            f"animals' last fixes, up to {max(it.days for it in found.later):.0f} days ahead."
        )
        text += " That is after smoothing the maps more, which were too sure." * bool(found.blur)
        holds = shares[0] >= HOLDS_50 and shares[1] >= HOLDS_95
    else:
        return f"{untested}, which are too few or too briefly tracked.", False
    return text + " The forecast is surer than it should be." * (not holds), holds


def hindcast_of(run: Run) -> Hindcast | None:
    """The run's hindcast, if it has been made."""
    if not (stored := run.attributes(HINDCAST)):
        return None
    return Hindcast(
        [Horizon(**it) for it in stored["releases"]],
        [LaterFixes(**it) for it in stored["later"]],
        **{name: stored[name] for name in ("random", "widening", "blur") if name in stored},
    )


def released_population(run: Run) -> Population:
    """The population that a forecast's released animals come from."""
    found = hindcast_of(run)
    if found and len(found.random) > len(run.study.model.random):
        return read_population(run.group(HINDCAST).require_group(CHOSEN))
    return population_of(run)
