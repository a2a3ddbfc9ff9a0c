"""rovedist fit"""

from pathlib import Path

import click

from rovedist.cli.common import Command, checking_study, json_option, print_json, seed_option
from rovedist.cli.compute import compute_options
from rovedist.cluster.compute import Compute
from rovedist.errors import InputError


@click.command("fit", cls=Command)
@click.argument("study", type=click.Path(path_type=Path), required=False)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), help="The run folder.")
@click.option("--example", is_flag=True, help="Fit a synthetic release, into ./example-run.")
@click.option("--tables", is_flag=True, help="Print all the estimates too.")
@seed_option
@checking_study
@compute_options
@json_option
def command(
    study: Path | None,
    out: Path | None,
    example: bool,
    tables: bool,
    seed: int | None,
    compute: Compute,
    as_json: bool,
) -> None:
    """Fit the memory model to STUDY. The same command again goes on where it stopped."""
    if example == (study is not None):
        raise InputError("Give either a study file or --example.")
    if study and out is None:
        raise InputError("Give --out, the folder for the run, as in --out run.")

    from rovedist.commands.fit import fit
    from rovedist.progress import shown
    from rovedist.report.estimates import result_json, result_text

    out, truth = out or Path("example-run"), None
    with shown() as progress:
        if study is None:
            from rovedist.simulation.synthetic import TRUTH, example_study

            study, truth = example_study(out), TRUTH.values()
        result = fit(study, out, seed, compute, progress)
    if as_json:
        print_json(result_json(result))
    else:
        click.echo("\n" + result_text(result, truth, tables))
        more = "" if tables else "All the estimates are in estimates.csv, or add --tables. "
        click.echo(f"\n{more}The report is {out / 'report.html'}")
