"""scripts/verify"""

import json
import multiprocessing
import os
import sys
from pathlib import Path

import click

from scripts.verification import tables
from scripts.verification.scenarios import BURN_IN, RELEASE, RESIDENT, SCENARIOS, run_scenario


@click.command()
@click.option("--releases", default=160, show_default=True, help="Studies for bias and coverage.")
@click.option("--forgetful", default=40, show_default=True, help="Studies without memory.")
@click.option("--residents", default=20, show_default=True, help="Studies of residents.")
@click.option("--seed", "first", default=1000, show_default=True, help="The first study's seed.")
@click.option("--workers", default=os.cpu_count(), help="Studies at a time. [default: all cores]")
@click.option(
    "--out",
    default="verification.jsonl",
    type=Path,
    show_default=True,
    help="Each refit is added here, and not made again.",
)
def main(
    releases: int, forgetful: int, residents: int, first: int, workers: int, out: Path
) -> None:
    """Simulate studies with known parameters, refit them, and print how the fits fare.

    Exits with status 1 if the coverage of a determined parameter is outside 89 to 99%.
    """
    counts = dict(zip(SCENARIOS, [releases, *[forgetful] * 2, *[residents] * 2], strict=True))
    seeds = {scenario: range(first, first + count) for scenario, count in counts.items()}
    wanted = [(scenario, seed) for scenario in seeds for seed in seeds[scenario]]
    saved = map(json.loads, out.read_text().splitlines() if out.exists() else [])
    done = {(refit["scenario"], refit["seed"]): refit for refit in saved}
    missing = [job for job in wanted if job not in done]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with multiprocessing.get_context("spawn").Pool(workers) as pool, out.open("a") as log:
        for number, refit in enumerate(pool.imap_unordered(run_scenario, missing), 1):
            print(json.dumps(refit), file=log, flush=True)
            print(f"{number}/{len(missing)} {refit['scenario']}", file=sys.stderr)
            done[refit["scenario"], refit["seed"]] = refit

    refits = {name: [done[name, seed] for seed in seeds[name]] for name in seeds}
    for name, some in refits.items():
        print(f"{name}: {sum(refit['converged'] for refit in some)} of {len(some)} converged")
    failed: list[str] = []
    if releases:
        table, failed = tables.recovery(refits["release"], RELEASE.truth.values())
        print(f"\n## Bias and coverage\n\n{table}")
    if forgetful:
        table = tables.false_memory(
            {name: refits[name] for name in ("no-memory", "layer-withheld")}
        )
        print(f"\n## Memory found where there is none\n\n{table}")
    if residents:
        pair = refits["resident"], refits["resident-burn-in"]
        table = tables.residents(*pair, RESIDENT.truth.values())
        print(f"\n## Residents, with a burn-in of {BURN_IN}\n\n{table}")
    if failed:
        sys.exit(f"Coverage is outside 89 to 99% for {', '.join(failed)}.")


if __name__ == "__main__":
    main()
