"""rovedist check"""

from dataclasses import asdict
from pathlib import Path

import click

from rovedist.cli.common import Command, checking_study, json_option, print_json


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
@checking_study
@json_option
def command(study: Path, map_file: Path | None, fixes_file: Path | None, as_json: bool) -> None:
    """Show what STUDY would fit, and what became of each row."""
    from rovedist.commands.check import check
    from rovedist.report.data_summary import data_summary_text

    checked = check(study, map_file=map_file, fixes_file=fixes_file)
    summary, needs = checked.study.data_summary, checked.resources
    text = (
        f"{data_summary_text(summary)}\n\n"
        f"A fit can use about {needs.cores} core(s), with {needs.gigabytes:g} GB for each."
    )
    if as_json:
        print_json({**summary, "map": str(checked.map), "resources": asdict(needs), "text": text})
    else:
        click.echo(f"{text}\nMap: {checked.map}")
