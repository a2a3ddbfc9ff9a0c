"""The refits, summed up as Markdown tables and held to their criteria."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import Any

from rovedist.inference.differences import DIFFERENCE
from rovedist.inference.random_effects import SPREAD
from rovedist.model.parameters import HABITAT, base_of

Refits = Sequence[Mapping[str, Any]]
MEAN_COVERAGE, LEAST_COVERAGE = (0.92, 0.98), 0.85
MUST_BE_DETERMINED, DETERMINED = ("step_rate", "reference_decay", "reference_falloff"), 0.8
MOST_BIAS, MOST_WIDENING, DRAWS_WITHIN = 0.15, 1.25, 0.2
POWER = {"release": ("supported", 0.9), "resident": ("site_fidelity", 0.8)}
"""The verdict that a scenario needs, and in what share of its studies."""
UNBIASED = ("release", "resident", "mixed")


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _covers(found: Mapping[str, Any], true: float, kind: str = "") -> bool:
    """A missing limit leaves the interval open on that side."""
    lower, upper = found[f"{kind}lower"], found[f"{kind}upper"]
    return (lower is None or lower <= true) and (upper is None or true <= float(upper))


@dataclass(frozen=True)
class Recovery:
    """Of one parameter: shares of the converged fits, and the median error over the truth."""

    bias: float
    determined: float
    coverage: float
    by_steps: float

    @classmethod
    def of(cls, refits: Refits, name: str, true: float) -> "Recovery":
        found = [refit["parameters"][name] for refit in refits if refit["converged"]]
        return cls(
            median(one["estimate"] for one in found) / true - 1 if true else math.nan,
            sum(one["status"] == "determined" for one in found) / len(refits),
            mean(_covers(one, true) for one in found),
            mean(_covers(one, true, "step_") for one in found)
            if not name.startswith(SPREAD)
            else math.nan,
        )


def details(found: Mapping[str, Recovery]) -> str:
    header = ["Parameter", "Median bias", "Determined", "Coverage", "Coverage by steps alone"]
    rows = [
        [
            f"`{name}`",
            f"{it.bias:+.0%}".replace("+nan%", ""),
            *(
                f"{share:.0%}".replace("nan%", "")
                for share in (it.determined, it.coverage, it.by_steps)
            ),
        ]
        for name, it in found.items()
    ]
    return markdown(header, rows)


def _worst_bias(found: Mapping[str, Recovery]) -> float:
    """Among the parameters that most studies determine."""
    return max((it.bias for it in found.values() if it.determined > 0.5), key=abs)


def _least_determined(found: Mapping[str, Recovery]) -> float:
    named = (
        it
        for name, it in found.items()
        if base_of(name).removeprefix(DIFFERENCE) in MUST_BE_DETERMINED
    )
    return min(it.determined for it in named)


def summary(refits: Mapping[str, Refits], found: Mapping[str, Mapping[str, Recovery]]) -> str:
    header = [
        "Scenario",
        "Converged",
        "Site fidelity",
        "Memory",
        "Mean coverage",
        "Lowest coverage",
    ]
    rows = [
        [
            name,
            f"{sum(refit['converged'] for refit in some)} of {len(some)}",
            *(f"{mean(refit[it] for refit in some):.0%}" for it in ("site_fidelity", "supported")),
            f"{mean(it.coverage for it in found[name].values()):.1%}",
            f"{min(it.coverage for it in found[name].values()):.0%}",
            f"{_least_determined(found[name]):.0%}",
            f"{_worst_bias(found[name]):+.0%}".replace("+nan%", ""),
        ]
        for name, some in refits.items()
    ]
    return markdown([*header, "Least determined", "Largest bias"], rows)


def widening(chosen: Refits, without: Refits) -> dict[str, float]:
    """The median ratio of the intervals' widths, on a log scale but for habitat coefficients."""

    def width(name: str, found: Mapping[str, Any]) -> float:
        if name.startswith(HABITAT):
            return found["upper"] - found["lower"]
        return math.log(found["upper"] / found["lower"]) if found["lower"] else math.inf

    ratios: dict[str, list[float]] = {}
    for one, other in zip(chosen, without, strict=True):
        for name, found in one["parameters"].items():
            both = found, other["parameters"][name]
            if all(it["status"] == "determined" for it in both):
                ratios.setdefault(name, []).append(width(name, both[0]) / width(name, both[1]))
    return {name: median(some) for name, some in ratios.items() if 2 * len(some) > len(chosen)}


def spans(refits: Refits) -> dict[str, float]:
    """The median width of a forecast's draws over that of the interval."""
    names = dict.fromkeys(name for refit in refits for name in refit["spans"])
    return {n: median(it["spans"][n] for it in refits if n in it["spans"]) for n in names}


def failures(name: str, refits: Refits, found: Mapping[str, Recovery]) -> Iterator[str]:
    coverages = [it.coverage for it in found.values()]
    if (
        not MEAN_COVERAGE[0] <= mean(coverages) <= MEAN_COVERAGE[1]
        or min(coverages) < LEAST_COVERAGE
    ):
        yield f"{name}: coverage"
    if _least_determined(found) < DETERMINED:
        yield f"{name}: too seldom determined"
    if name in UNBIASED and abs(_worst_bias(found)) >= MOST_BIAS:
        yield f"{name}: bias"
    verdict, share = POWER.get(name, ("supported", 0.0))
    if mean(refit[verdict] for refit in refits) < share:
        yield f"{name}: memory too seldom supported"
    if any(abs(span - 1) > DRAWS_WITHIN for span in spans(refits).values()):
        yield f"{name}: the draws do not span the intervals"
