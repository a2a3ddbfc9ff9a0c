"""rovedist simulate"""

from pathlib import Path

import click

from rovedist.cli.common import Command, json_option, print_json, run_argument, seed_option
from rovedist.cli.compute import compute_options
from rovedist.cluster.compute import Compute


@click.command("simulate", cls=Command)
@run_argument
@click.option(
    "--runs", type=int, default=30, show_default=True, help="Replicates per animal and model."
)
@seed_option
@compute_options
@json_option
def command(run: Path, runs: int, seed: int | None, compute: Compute, as_json: bool) -> None:
    """Simulate RUN's animals with and without memory, and compare the patterns with the data."""
    from rovedist.commands.simulate import simulate
    from rovedist.progress import shown
    from rovedist.report.simulation import edge_notes, simulation_text

    with shown() as progress:
        simulation = simulate(run, runs, seed, compute, progress)
    if as_json:
        for note in edge_notes(simulation):
            click.echo(note, err=True)
        print_json(simulation.to_json())
    else:
        click.echo("\n" + simulation_text(simulation))
        click.echo(f"\nThe figures are in {run / 'report.html'}")
