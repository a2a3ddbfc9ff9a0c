"""rovedist check"""

from pathlib import Path

import click

from rovedist.analysis.check import check
from rovedist.cli.common import Command, json_option, print_json
from rovedist.report.account import account_text


@click.command("check", cls=Command)
@click.argument("study", type=click.Path(path_type=Path))
@click.option(
    "--map",
    "map_file",
    type=click.Path(path_type=Path),
    metavar="FILE.png",
    help="Where to draw the tracks on the layers; by default beside STUDY.",
)
@json_option
def command(study: Path, map_file: Path | None, as_json: bool) -> None:
    """Show what STUDY would fit, and what became of each row."""
    checked = check(study, map_file=map_file)
    if as_json:
        print_json({**checked.study.account, "map": str(checked.map)})
    else:
        click.echo(f"{account_text(checked.study.account)}\n\nMap: {checked.map}")
