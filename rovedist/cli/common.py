"""What every command shares: how it fails, and how it prints."""

import json
from collections.abc import Mapping
from typing import Any

import click

from rovedist.errors import InputError, RovedistError

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object; progress goes to stderr."
)


class Command(click.Command):
    """Turns a RovedistError, or a file that cannot be used, into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except RovedistError as error:
            message, status = str(error), error.exit_status
        except OSError as error:
            if error.filename is None:
                raise
            message, status = f"{error.filename}: {error.strerror}", InputError.exit_status
        click.echo(f"Error: {message}", err=True)
        ctx.exit(status)


def print_json(value: Mapping[str, Any]) -> None:
    click.echo(json.dumps(value, allow_nan=False))
