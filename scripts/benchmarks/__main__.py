"""scripts/benchmark"""

import os
import platform
import tempfile
from pathlib import Path

import click
from llvmlite.binding import get_host_cpu_name

from scripts.benchmarks.growth import growth
from scripts.benchmarks.measures import row
from scripts.benchmarks.options import options
from scripts.benchmarks.projection import projection
from scripts.benchmarks.speed import commands, evaluation, populations
from scripts.benchmarks.subject import subject

PARTS = {
    part.__name__: part for part in (evaluation, commands, populations, options, growth, projection)
}


@click.command()
@click.argument("parts", nargs=-1, type=click.Choice(list(PARTS)))
def main(parts: tuple[str, ...]) -> None:
    """Run the named parts, or all, on an otherwise idle machine.

    With ROVEDIST_REFERENCE_DATA set, it measures the paper's deer against the plain computation in
    that folder. Otherwise it measures a synthetic study of the same size against the tests' slow
    twin, which is slower than that yardstick.
    """
    row("Machine", f"{os.cpu_count()} cores, {get_host_cpu_name()}, {platform.system()}")
    with tempfile.TemporaryDirectory() as name:
        measured = subject(Path(name))
        what = "the roe deer" if measured.is_deer else "the slow twin on a synthetic study"
        row(f"Yardstick: {what}", f"{measured.yardstick:.1f} s")
        for part in parts or PARTS:
            PARTS[part](measured, Path(name))


if __name__ == "__main__":
    main()
