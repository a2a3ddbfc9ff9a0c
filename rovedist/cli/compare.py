"""rovedist compare"""

from pathlib import Path

import click

from rovedist.cli.common import (
    Command,
    checking_study,
    json_option,
    print_json,
    seed_option,
    study_argument,
)
from rovedist.cli.compute import compute_options
from rovedist.cluster.compute import Compute


@click.command("compare", cls=Command)
@study_argument
@click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The run folder."
)
@click.option("--model", "models", multiple=True, help="Only this reduced model; may be repeated.")
@seed_option
@checking_study
@compute_options
@json_option
def command(
    study: Path,
    out: Path,
    models: tuple[str, ...],
    seed: int | None,
    compute: Compute,
    as_json: bool,
) -> None:
    """Refit STUDY without each part of the model, and compare by AIC."""
    from rovedist.commands.compare import compare
    from rovedist.progress import shown
    from rovedist.report.comparison import comparison_text

    with shown() as progress:
        comparison = compare(study, out, seed, models, compute, progress)
    if as_json:
        print_json(comparison.to_json())
    else:
        click.echo("\n" + comparison_text(comparison))
