"""Whether the hindcast's intervals and ranges hold on synthetic studies.

python -m scripts.verification.hindcast
"""

import json
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np
import tomli_w

from rovedist.cluster.pool import InProcess
from rovedist.cluster.start import Workers
from rovedist.progress import Progress
from rovedist.results.hindcast import MEASURES, hindcast_of
from rovedist.simulation.seasonal import write_seasonal
from rovedist.simulation.synthetic import TRUTH, Design, write_synthetic
from rovedist.stages.complete import Stages
from rovedist.store.groups import HINDCAST
from rovedist.store.opening import create_or_open
from rovedist.study.load import load_study
from rovedist.tomlfile import read_toml
from scripts.verification.scenarios import RELEASE, varied
from scripts.verification.tables import markdown

KINDS = ("alike", "differ", "bouts")
"""The kinds of synthetic animals. The last have two states and turning, and are fitted without."""
COVERAGE = 0.85, 0.95


def _written(kind: str, folder: Path, design: Design, seed: int) -> Path:
    if kind != "bouts":
        return write_synthetic(folder, design, seed)
    path = write_seasonal(folder, design, ("states", "turning"), seed)
    keys = read_toml(path)
    keys["model"] |= {"states": 1, "turning": False}
    path.write_text(tomli_w.dumps(keys))
    return path


def _study(kind: str, seed: int) -> dict[str, Any]:
    """Simulate, fit and hindcast one study, and return its record."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    design = replace(RELEASE, animals=10, fixes=400)
    if kind == "differ":
        design = replace(design, truth=tuple(varied(TRUTH, rng) for _ in range(design.animals)))
    with tempfile.TemporaryDirectory() as folder:
        path = _written(kind, Path(folder), design, int(rng.integers(2**32)))
        with (
            create_or_open(path.with_name("run"), load_study(path), seed) as run,
            Workers(InProcess(), run.folder, print) as workers,
        ):
            Stages(run, workers, Progress()).make({HINDCAST: {}}, "hindcast")
            found = hindcast_of(run)
    return {
        "kind": kind,
        "seed": seed,
        "random": found.random,
        "widened": bool(found.widening or found.blur),
        "shares": [*map(found.coverage, MEASURES), *found.inside()],
    }


@click.command()
@click.option(
    "--studies", default=20, show_default=True, help="Of each kind, with 10 animals each."
)
@click.option(
    "--out",
    default="hindcast.jsonl",
    type=Path,
    show_default=True,
    help="Each result is added here, and not computed again.",
)
def main(studies: int, out: Path) -> None:
    """Exits with status 1 unless the 90% intervals hold 85 to 95% of the time."""
    saved = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    done, means = {(it["kind"], it["seed"]): it for it in saved}, {}
    for kind in KINDS:
        for seed in (seed for seed in range(studies) if (kind, seed) not in done):
            done[kind, seed] = _study(kind, seed)
            with out.open("a") as log:
                print(json.dumps(done[kind, seed]), file=log)
        means[kind] = np.mean([done[kind, seed]["shares"] for seed in range(studies)], axis=0)
    rows = [[kind, *map("{:.0%}".format, shares)] for kind, shares in means.items()]
    print(markdown(["Animals", "Distance", "Area", "50% range", "95% range"], rows))
    if missed := [
        kind
        for kind, it in means.items()
        if not COVERAGE[0] <= min(it[:2]) <= max(it[:2]) <= COVERAGE[1]
    ]:
        sys.exit(f"Missed: {', '.join(missed)}")


if __name__ == "__main__":
    main()
