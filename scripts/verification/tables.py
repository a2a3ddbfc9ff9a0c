"""The refits, summed up as Markdown tables."""

import math
from collections.abc import Mapping, Sequence
from statistics import mean, median
from typing import Any

from rovedist.model.parameters import HABITAT

Refits = Sequence[Mapping[str, Any]]
COVERAGE = (0.89, 0.99)


def markdown(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _covers(found: Mapping[str, Any], true: float) -> bool:
    """A missing limit leaves the interval open on that side."""
    lower = -math.inf if found["lower"] is None else found["lower"]
    upper = math.inf if found["upper"] is None else float(found["upper"])
    return bool(lower <= true <= upper)


def _bias(name: str, refits: Refits, true: float) -> str:
    error = median(refit["parameters"][name]["estimate"] for refit in refits) - true
    return f"{error:+.3f}" if name.startswith(HABITAT) else f"{error / true:+.1%}"


def recovery(refits: Refits, truth: Mapping[str, float]) -> tuple[str, list[str]]:
    """The table of bias and coverage, and the parameters whose coverage is out of range."""
    rows, failed = [], []
    for name, true in truth.items():
        found = [refit["parameters"][name] for refit in refits if refit["converged"]]
        determined = [one for one in found if one["status"] == "determined"]
        shares = [mean([_covers(one, true) for one in some] or [0]) for some in (determined, found)]
        if determined and not COVERAGE[0] <= shares[0] <= COVERAGE[1]:
            failed.append(name)
        counts = [f"{true:g}", _bias(name, refits, true), str(len(determined))]
        rows.append([f"`{name}`", *counts, *(f"{share:.1%}" for share in shares)])
    header = [
        "Parameter",
        "True",
        "Median bias",
        "Determined",
        "Coverage, determined",
        "Coverage, all",
    ]
    return markdown(header, rows), failed


def false_memory(scenarios: Mapping[str, Refits]) -> str:
    rows = []
    for scenario, refits in scenarios.items():
        gains = [refit["models"][1]["delta_aic"] for refit in refits]
        by_test = mean(refit["memory_test"]["p"] < 0.05 for refit in refits)
        shares = by_test, mean(gain > 2 for gain in gains), mean(gain > 10 for gain in gains)
        pull = median(refit["derived"]["attraction"]["estimate"] for refit in refits)
        rows.append(
            [scenario, str(len(refits)), *(f"{share:.0%}" for share in shares)]
            + [f"{median(gains):.1f}", f"{max(gains):.1f}", f"{pull:.2f}"]
        )
    header = ["Scenario", "Studies", "p < 0.05", "ΔAIC > 2", "ΔAIC > 10", "Median ΔAIC"]
    return markdown([*header, "Largest ΔAIC", "Median attraction"], rows)


def residents(without: Refits, with_burn_in: Refits, truth: Mapping[str, float]) -> str:
    rows = []
    for name, true in truth.items():
        row = [f"`{name}`", f"{true:g}"]
        for refits in (without, with_burn_in):
            found = [refit["parameters"][name] for refit in refits]
            covered = [_covers(one, true) for one in found if one["status"] == "determined"]
            row += [_bias(name, refits, true), f"{sum(covered)} of {len(covered)}"]
        rows.append(row)
    header = ["Parameter", "True", "Bias, no burn-in", "Covered", "Bias, burn-in", "Covered"]
    return markdown(header, rows)
