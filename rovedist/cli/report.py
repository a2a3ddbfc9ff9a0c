"""rovedist report"""

from pathlib import Path

import click

from rovedist.cli.common import Command, json_option, print_json, run_argument


@click.command("report", cls=Command)
@run_argument
@json_option
def command(run: Path, as_json: bool) -> None:
    """Write RUN/report.html, its figures and the maps, from whatever RUN holds so far."""
    from rovedist.commands.report import report

    path = report(run)
    if as_json:
        print_json({"report": str(path)})
    else:
        click.echo(f"The report is {path}")
