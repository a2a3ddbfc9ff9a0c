"""rovedist check"""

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
    from rovedist.report.text import counted, rough_duration

    checked = check(study, map_file=map_file, fixes_file=fixes_file)
    summary, needs = checked.study.data_summary, checked.resources
    text = (
        f"{data_summary_text(summary)}\n\n"
        f"On this machine, with {counted(checked.workers, 'core')}, a fit will take roughly "
        f"{rough_duration(checked.seconds)}; a hard one, a few times that.\n"
        f"On a cluster it can use up to {counted(needs.cores, 'core')}, with "
        f"{needs.gigabytes:g} GB for each."
    )
    if as_json:
        here = {"workers": checked.workers, "seconds": round(checked.seconds)}
        cluster = {"cores": needs.cores, "gigabytes": needs.gigabytes}
        more = {"map": str(checked.map), "resources": here | cluster, "text": text}
        print_json({**summary, **more})
    else:
        click.echo(f"{text}\nMap: {checked.map}")
