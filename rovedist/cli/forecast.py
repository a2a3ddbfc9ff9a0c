"""rovedist forecast"""

from pathlib import Path
from typing import Any

import click

from rovedist.cli.common import (
    Command,
    json_option,
    named_values,
    print_json,
    run_argument,
    seed_option,
)
from rovedist.cli.compute import compute_options
from rovedist.commands.defaults import AREA_RUNS, FORECAST_RUNS


@click.command("forecast", cls=Command)
@run_argument
@click.option(
    "--sites",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A table of release sites, with the columns site, x and y.",
)
@click.option(
    "--area",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Release on a lattice over these polygons instead.",
)
@click.option("--spacing", type=float, metavar="METRES", help="Between the points of --area.")
@click.option(
    "--animal",
    "animals",
    multiple=True,
    metavar="NAME",
    help="Go on from this tracked animal's last fix instead; may be repeated.",
)
@click.option("--days", type=float, required=True, metavar="N", help="How far ahead.")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    required=True,
    help="The folder for the maps and tables.",
)
@click.option(
    "--runs",
    type=int,
    metavar="N",
    help=f"Animals per site. [default: {FORECAST_RUNS}, or {AREA_RUNS} with --area]",
)
@click.option(
    "--boundary",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Polygons to stay inside: GeoJSON, GeoPackage, shapefile or KML. [default: --area]",
)
@click.option(
    "--layer",
    "layers",
    multiple=True,
    callback=named_values,
    metavar="NAME=FILE",
    help=(
        "Another file, or dated files, for one of the fit's layers, in the same units; may be "
        "repeated."
    ),
)
@click.option(
    "--release-date",
    "release_dates",
    multiple=True,
    metavar="YYYY-MM-DD",
    help="Repeat it to compare seasons. [default: the median start of the tracks]",
)
@click.option(
    "--group",
    multiple=True,
    callback=named_values,
    metavar="NAME=LEVEL",
    help="Who is released, such as sex=f. [default: a mix like the tracked animals]",
)
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    callback=named_values,
    metavar="NAME=VALUE",
    help="Hold a covariate at this value. [default: the tracks' values in that season]",
)
@click.option("--crs", help="The sites' reference system. [default: the study's]")
@click.option("--decimal", type=click.Choice([".", ","]), help="The sites' decimal mark.")
@click.option("--assume-memory", is_flag=True, help="Forecast without evidence of site fidelity.")
@click.option("--posterior", is_flag=True, help="Draw the parameters from the posterior.")
@seed_option
@compute_options
@json_option
def command(run: Path, out: Path, as_json: bool, **options: Any) -> None:
    """Simulate where animals will go from each release site, with the fit in RUN."""
    from rovedist.commands.forecast import forecast
    from rovedist.progress import shown
    from rovedist.report.forecast import forecast_text

    with shown() as progress:
        found = forecast(run, out, progress=progress, **options)
    if as_json:
        for line in found.warnings:
            click.echo(f"Warning: {line}", err=True)
        print_json(found.to_json())
    else:
        click.echo(f"\n{forecast_text(found)}\n\nThe maps, sites.csv and sites.png are in {out}")
