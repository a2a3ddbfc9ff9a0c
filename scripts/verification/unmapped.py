"""Whether the half-life is right where the best places are on no layer.

python -m scripts.verification.unmapped
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np

from rovedist.inference.derived import halving
from rovedist.model.parameters import LASTING
from rovedist.store.groups import MEMORY_CHOICE
from scripts.verification.scenarios import fitted
from scripts.verification.tables import markdown

LANDSCAPES = ("plain", "thickets", "patches")
"""Those of unmapped.py in the reference data. The first has no unmapped habitat."""
DECAY = 0.03
"""Of its animals' reference memory."""
MOST_BIAS, LEAST_COVERAGE, MOST_CHOSEN = 0.2, 0.85, 0.1


def _study(script: Path, landscape: str, seed: int) -> dict[str, Any]:
    """Simulate and fit one study, and return its record."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, script, landscape, folder, "--seed", str(seed)], check=True)
        with fitted(Path(folder, "study.toml")) as (run, _):
            choice = run.attributes(MEMORY_CHOICE)
            decay = run.finished_fit().estimates["reference_decay"]
    return {
        "landscape": landscape,
        "seed": seed,
        "chosen": LASTING in choice["memories"],
        "evidence": choice["evidence"],
        "decay": [decay.estimate, decay.lower, decay.upper],
        "paper": choice["paper_decays"]["reference_decay"],
    }


def _bias(decays: list[float]) -> float:
    """The median bias of the half-life."""
    return float(np.median([*map(halving, decays)])) / halving(DECAY) - 1


def _figures(studies: list[dict[str, Any]]) -> tuple[float, float, float, float]:
    """The share with lasting memory, the bias, the coverage, and the paper's model's bias."""
    estimates, lowers, uppers = np.array([it["decay"] for it in studies], float).T
    return (
        float(np.mean([it["chosen"] for it in studies])),
        _bias(estimates.tolist()),
        float(np.mean((lowers <= DECAY) & (uppers >= DECAY))),  # an open interval is a miss
        _bias([it["paper"] for it in studies]),
    )


@click.command()
@click.argument("names", metavar="[LANDSCAPE]...", nargs=-1, type=click.Choice(LANDSCAPES))
@click.option("--studies", default=40, show_default=True, help="On each landscape.")
@click.option("--seed", "first", default=5000, show_default=True, help="The first study's seed.")
@click.option(
    "--out",
    default="unmapped.jsonl",
    type=Path,
    show_default=True,
    help="Each result is added here, and not computed again.",
)
def main(names: tuple[str, ...], studies: int, first: int, out: Path) -> None:
    """Exits with status 1 if a criterion of docs/verification.md is missed."""
    if not (data := os.environ.get("ROVEDIST_REFERENCE_DATA")):
        click.echo("Skipped: ROVEDIST_REFERENCE_DATA is not set.")
        return
    saved = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    done, seeds = {(it["landscape"], it["seed"]): it for it in saved}, range(first, first + studies)
    for key in ((landscape, seed) for seed in seeds for landscape in names or LANDSCAPES):
        if key not in done:
            done[key] = _study(Path(data, "unmapped.py"), *key)
            with out.open("a") as log:
                print(json.dumps(done[key]), file=log)
    rows, missed = [], []
    for name in names or LANDSCAPES:
        chosen, bias, coverage, paper = _figures([done[name, seed] for seed in seeds])
        rows.append([name, f"{chosen:.0%}", f"{bias:+.0%}", f"{coverage:.0%}", f"{paper:+.0%}"])
        missed += [f"{name}: bias"] * (abs(bias) >= MOST_BIAS)
        missed += [f"{name}: coverage"] * (coverage < LEAST_COVERAGE)
        missed += [f"{name}: lasting memory"] * (name == LANDSCAPES[0] and chosen > MOST_CHOSEN)
    columns = ["Lasting memory chosen", "Median bias", "Coverage", "Bias of the paper's model"]
    print(markdown(["Landscape", *columns], rows))
    if missed:
        sys.exit(f"Missed: {'; '.join(missed)}")


if __name__ == "__main__":
    main()
