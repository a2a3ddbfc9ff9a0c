"""scripts/verify"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import click

from scripts.verification import posterior, tables
from scripts.verification.jobs import NAMES, run_job
from scripts.verification.scenarios import MANY, SCENARIOS


def _refits(wanted: list[tuple[str, int]], workers: int, out: Path) -> dict:
    saved = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    done = {(refit["scenario"], refit["seed"]): refit for refit in saved}
    missing = [job for job in wanted if job not in done]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with multiprocessing.get_context("spawn").Pool(workers) as pool, out.open("a") as log:
        for number, refit in enumerate(pool.imap_unordered(run_job, missing), 1):
            print(json.dumps(refit), file=log, flush=True)
            print(f"{number}/{len(missing)} {refit['scenario']}", file=sys.stderr)
            done[refit["scenario"], refit["seed"]] = refit
    return done


def _ratios(title: str, ratios: dict[str, float]) -> None:
    print(f"\n{title}: {', '.join(f'{name} {ratio:.2f}' for name, ratio in ratios.items())}")


@click.command()
@click.argument("names", metavar="[SCENARIO]...", nargs=-1, type=click.Choice(NAMES))
@click.option("--studies", default=100, show_default=True, help="Studies in each scenario.")
@click.option("--seed", "first", default=3000, show_default=True, help="The first study's seed.")
@click.option("--workers", default=os.cpu_count(), help="Studies at a time. [default: all cores]")
@click.option(
    "--out",
    default="verification.jsonl",
    type=Path,
    show_default=True,
    help="Each refit is added here, and not made again.",
)
def main(names: tuple[str, ...], studies: int, first: int, workers: int, out: Path) -> None:
    """Simulate studies with known parameters, refit them, and print how the fits fare.

    Exits with status 1 if a criterion of docs/verification.md is missed.
    """
    names, seeds = names or NAMES, range(first, first + studies)
    once = [(MANY, 0)] * any(name.endswith("differ") for name in names)
    once += [(posterior.MCMC, first)] * (posterior.MCMC in names)
    each = [(name, seed) for seed in seeds for name in names if name != posterior.MCMC]
    done = _refits(once + each, workers, out)
    refits = {name: [done[name, seed] for seed in seeds] for name in names if name in SCENARIOS}
    found, failed = {}, []
    for name, some in refits.items():
        truth = SCENARIOS[name].truth
        if name.endswith("differ"):
            truth = done[MANY, 0]["truth"]
        found[name] = {key: tables.Recovery.of(some, key, true) for key, true in truth.items()}
        failed += tables.failures(name, some, found[name])
        print(f"\n## {name}\n\n{tables.details(found[name])}")
        if name.endswith("differ"):
            _ratios("Width of the draws over the interval", tables.spans(some))
    for name in (name for name in names if name not in SCENARIOS):
        if name == posterior.MCMC:
            text, passed = posterior.mcmc_table(done[name, first])
        else:
            text, passed = posterior.calibration_table([done[name, seed] for seed in seeds])
        print(f"\n## {name}\n\n{text}")
        failed += [name] * (not passed)
    if refits:
        print(f"\n## Summary\n\n{tables.summary(refits, found)}")
    if {"release", "release-0d"} <= set(names):
        ratios = tables.widening(refits["release"], refits["release-0d"])
        _ratios("Intervals of releases with the chosen burn-in, over those with none", ratios)
        failed += ["release: intervals too wide"] * (max(ratios.values()) > tables.MOST_WIDENING)
    if failed:
        sys.exit("Missed: " + "; ".join(failed))


if __name__ == "__main__":
    main()
