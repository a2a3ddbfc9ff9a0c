"""rovedist sample"""

from pathlib import Path

import click

from rovedist.cli.common import Command, json_option, print_json, run_argument, seed_option
from rovedist.cli.compute import compute_options
from rovedist.cluster.compute import Compute
from rovedist.commands.defaults import POSTERIOR_DRAWS


@click.command("sample", cls=Command)
@run_argument
@click.option(
    "--draws", type=int, default=POSTERIOR_DRAWS, show_default=True, help="Rows of posterior.csv."
)
@click.option(
    "--priors",
    type=click.Path(path_type=Path),
    help="A TOML file with the 95% limits of priors, as in reference_decay = [0.002, 0.2].",
)
@seed_option
@compute_options
@json_option
def command(
    run: Path, draws: int, priors: Path | None, seed: int | None, compute: Compute, as_json: bool
) -> None:
    """Draw RUN's parameters from their posterior, for R and ArviZ."""
    from rovedist.commands.sample import sample
    from rovedist.progress import shown
    from rovedist.report.posterior import posterior_text

    with shown() as progress:
        found = sample(run, draws, seed, priors, compute, progress)
    if as_json:
        print_json(found.to_json())
    else:
        click.echo("\n" + posterior_text(found))
        click.echo(f"\nThe draws are in {run / 'posterior.csv'} and {run / 'posterior.nc'}")
