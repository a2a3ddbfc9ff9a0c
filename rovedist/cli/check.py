"""rovedist check"""

from pathlib import Path

import click

from rovedist.cli.common import Command, json_option, print_json
from rovedist.commands.check import check
from rovedist.report.data_summary import data_summary_text


@click.command("check", cls=Command)
@click.argument("study", type=click.Path(path_type=Path))
@click.option(
    "--map",
    "map_file",
    type=click.Path(path_type=Path),
    metavar="FILE.png",
    help="Where to draw the tracks on the layers; by default beside STUDY.",
)
@click.option(
    "--fixes",
    "fixes_file",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE.csv",
    help="Write the regularised fixes, as for the R package amt.",
)
@json_option
def command(study: Path, map_file: Path | None, fixes_file: Path | None, as_json: bool) -> None:
    """Show what STUDY would fit, and what became of each row."""
    checked = check(study, map_file=map_file, fixes_file=fixes_file)
    if as_json:
        print_json({**checked.study.data_summary, "map": str(checked.map)})
    else:
        click.echo(f"{data_summary_text(checked.study.data_summary)}\n\nMap: {checked.map}")
