"""Whether a smooth term's band holds a curve with two peaks, and what the calibration flags.

python -m scripts.verification.responses
"""

import json
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
import numpy as np

from rovedist.results.responses import responses_to
from scripts.verification.tables import markdown
from tests.curves import MEMORY, fitted, two_peaks, write_curved

Scores = dict[str, float]
QUADRATIC = {"habitat.slope": 0.3, "habitat.slope^2": -0.25, "habitat.forest": 0.7}
TARGETS = {"Band holds the truth": 0.9, "True model passes": 0.85, "Missing square flagged": 0.8}


def _smooth(folder: Path, seed: int, more: Scores, df: int, spread: float = 0.0) -> Scores:
    truth = {"habitat.peaks": 1.0} | more
    result, _ = fitted(
        write_curved(folder, seed, truth, spread=spread), "run", habitat=[f"s(slope, {df})"]
    )
    (curve,) = responses_to(result.study, 0)
    log, lower, upper = curve.with_limits(result.fit)
    true, away = two_peaks(curve.values) - two_peaks(0.0), curve.values != 0
    peaks = curve.values[1:-1][(log[1:-1] > log[:-2]) & (log[1:-1] > log[2:])]
    return {
        "Band holds the truth": float(((lower <= true) & (true <= upper))[away].mean()),
        "Both peaks found": all((np.abs(peaks - it) < 0.5).any() for it in (-1, 1)),
    }


def _calibration(folder: Path, seed: int, more: Scores, spread: float = 0.0) -> Scores:
    path = write_curved(folder, seed, QUADRATIC | more, spread=spread, random=[])
    _, true = fitted(path, "true")
    _, linear = fitted(path, "linear", habitat=["slope", "forest"])
    return {
        "True model passes": not any(it.is_misfit for it in true.habitat),
        "Missing square flagged": linear.habitat[0].is_misfit,
    }


KINDS: dict[str, Callable[[Path, int], Scores]] = {
    "s(slope)": partial(_smooth, more={}, df=4),
    "s(slope, 6)": partial(_smooth, more={}, df=6),
    "s(slope, 6), animals differ": partial(_smooth, more={}, df=6, spread=0.4),
    "s(slope, 6), with memory": partial(_smooth, more=MEMORY, df=6),
    "calibration": partial(_calibration, more={}),
    "calibration, animals differ": partial(_calibration, more={}, spread=0.4),
    "calibration, with memory": partial(_calibration, more=MEMORY),
}


@click.command()
@click.option("--studies", default=100, show_default=True, help="Of each kind.")
@click.option("--seed", "first", default=5000, show_default=True, help="The first study's seed.")
@click.option(
    "--out",
    default="responses.jsonl",
    type=Path,
    show_default=True,
    help="Each result is added here, and not computed again.",
)
def main(studies: int, first: int, out: Path) -> None:
    """Exits with status 1 if a kind misses a target."""
    saved = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    done, rows, missed = {(it["kind"], it["seed"]): it["scores"] for it in saved}, [], []
    for kind in KINDS:
        seeds = range(first, first + studies)
        for seed in (it for it in seeds if (kind, it) not in done):
            with tempfile.TemporaryDirectory() as folder, out.open("a") as log:
                done[kind, seed] = scores = KINDS[kind](Path(folder), seed)
                print(json.dumps({"kind": kind, "seed": seed, "scores": scores}), file=log)
        for name in done[kind, first]:
            share = np.mean([done[kind, seed][name] for seed in seeds])
            rows.append([kind, str(studies), name, f"{share:.0%}"])
            missed += [kind] * bool(share < TARGETS.get(name, 0))
    print(markdown(["Kind", "Studies", "Measure", "Share"], rows))
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
