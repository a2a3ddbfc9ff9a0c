"""rovedist validate"""

from pathlib import Path

import click

from rovedist.cli.common import Command, json_option, print_json, run_argument
from rovedist.cli.compute import compute_options
from rovedist.cluster.compute import Compute


@click.command("validate", cls=Command)
@run_argument
@compute_options
@json_option
def command(run: Path, compute: Compute, as_json: bool) -> None:
    """Fit each animal of RUN alone, predict each from the others, and test forecasts on them."""
    from rovedist.commands.validate import validate
    from rovedist.progress import shown
    from rovedist.report.validation import validation_text

    with shown() as progress:
        validation = validate(run, compute, progress)
    if as_json:
        print_json(validation.to_json())
    else:
        click.echo("\n" + validation_text(validation))
