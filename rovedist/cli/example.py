"""rovedist example"""

from pathlib import Path

import click

from rovedist.cli.common import Command, json_option, print_json


@click.command("example", cls=Command)
@click.argument("folder", type=click.Path(path_type=Path))
@json_option
def command(folder: Path, as_json: bool) -> None:
    """Write a synthetic study with seasons, roads and sexes to FOLDER."""
    from rovedist.commands.example import example

    study = example(folder)
    if as_json:
        print_json({"study": str(study)})
    else:
        click.echo(f"Wrote {study} and its files. The true values are in truth.toml.")
