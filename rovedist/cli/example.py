"""rovedist example"""

from pathlib import Path

import click

from rovedist.cli.common import Command


@click.command("example", cls=Command)
@click.argument("folder", type=click.Path(path_type=Path))
def command(folder: Path) -> None:
    """Write a synthetic study with seasons, roads and sexes to FOLDER."""
    from rovedist.commands.example import example

    click.echo(f"Wrote {example(folder)} and its files. The true values are in truth.toml.")
