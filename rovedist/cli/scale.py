"""rovedist scale"""

from pathlib import Path

import click

from rovedist.cli.common import Command, checking_study, json_option, print_json, study_argument
from rovedist.cli.compute import compute_options
from rovedist.cluster.compute import Compute


@click.command("scale", cls=Command)
@study_argument
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The run folder."
)
@checking_study
@compute_options
@json_option
def command(study: Path, out: Path, compute: Compute, as_json: bool) -> None:
    """Refit STUDY on other cells and at double the interval, and show which findings stand."""
    from rovedist.commands.scale import scale
    from rovedist.progress import shown
    from rovedist.report.scale import scale_text

    with shown() as progress:
        found = scale(study, out, compute, progress)
    if as_json:
        print_json(found.to_json())
    else:
        click.echo("\n" + scale_text(found))
