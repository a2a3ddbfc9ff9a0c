"""scripts/benchmark"""

import os
import platform
import tempfile
from pathlib import Path

import click
from llvmlite.binding import get_host_cpu_name

from scripts.benchmarks import against
from scripts.benchmarks.area import area
from scripts.benchmarks.growth import growth
from scripts.benchmarks.installed import commit_id, install_checkout, install_commit
from scripts.benchmarks.measures import row
from scripts.benchmarks.options import options
from scripts.benchmarks.peers import peers
from scripts.benchmarks.projection import projection
from scripts.benchmarks.reading import reading, reading_against
from scripts.benchmarks.speed import commands, evaluation, populations
from scripts.benchmarks.subject import subject

_ALONE = evaluation, commands, populations, options, growth, projection, area, reading, peers
PARTS = {part.__name__: part for part in _ALONE}
PARTS_AGAINST = against.PARTS | {"reading": reading_against}


@click.command(
    epilog=f"Parts: {', '.join(PARTS)}.\n\nParts with --against: {', '.join(PARTS_AGAINST)}."
)
@click.argument("parts", nargs=-1)
@click.option(
    "--against",
    "other",
    metavar="COMMIT",
    help="Install this commit beside the checkout, on the same libraries, and alternate the two. "
    f"The ratios have targets for the deer against {against.BASELINE}.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1),
    help="With --against: how often each figure is measured, for its median. [default: from 1 "
    "for the slowest parts to 11 for the quickest]",
)
def main(parts: tuple[str, ...], other: str | None, rounds: int | None) -> None:
    """Run the named parts, or all, on an otherwise idle machine.

    With ROVEDIST_REFERENCE_DATA set, it measures the paper's deer against the plain computation in
    that folder. Otherwise it measures a synthetic study of the same size against the tests' slow
    twin, which is slower than that yardstick.
    """
    known = PARTS_AGAINST if other else PARTS
    if unknown := [part for part in parts if part not in known]:
        how = "with" if other else "without"
        raise click.UsageError(f"{unknown[0]} is not one of {', '.join(known)} ({how} --against).")
    if rounds and not other:
        raise click.UsageError("--rounds needs --against.")
    commit = other and commit_id(other)
    row("Machine", f"{os.cpu_count()} cores, {get_host_cpu_name()}, {platform.system()}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measured = subject(folder)
        what = "the roe deer" if measured.is_deer else "the slow twin on a synthetic study"
        row(f"Yardstick: {what}", f"{measured.yardstick:.1f} s")
        if not commit:
            for part in parts or PARTS:
                PARTS[part](measured, folder)
            return
        row("The checkout against", commit[:7])
        both = install_checkout(folder / "checkout"), install_commit(commit, folder / "other")
        bench = against.Bench(measured, *both, commit, folder)
        for part in parts or PARTS_AGAINST:
            PARTS_AGAINST[part](bench, **({"rounds": rounds} if rounds else {}))


if __name__ == "__main__":
    main()
