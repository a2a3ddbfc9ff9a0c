"""What every command shares: how it fails, and how it prints."""

import errno
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rovedist.errors import InputError, RovedistError
from rovedist.progress import announcing_compilation

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object; progress goes to stderr."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Seed of the random numbers."
)
study_argument = click.argument("study", type=click.Path(path_type=Path))
run_argument = click.argument("run", type=click.Path(path_type=Path))


_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _without_room(error: BaseException | None) -> OSError | None:
    """Libraries wrap the error of a full disk in their own."""
    if error is None or isinstance(error, OSError) and error.errno in _NO_ROOM:
        return error
    return _without_room(error.__cause__ or error.__context__)


class Command(click.Command):
    """Turns a RovedistError, or a file that cannot be used, into a message and an exit status."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with announcing_compilation(lambda text: print(text, file=sys.stderr, flush=True)):
                return super().invoke(ctx)
        except Exception as error:
            if full := _without_room(error):
                message, status = (
                    (
                        f"Could not write to {full.filename or 'the disk'}: {full.strerror}. "
                        "Earlier results are whole. Make room, and run the same command again."
                    ),
                    RovedistError.exit_status,
                )
            elif isinstance(error, RovedistError):
                message, status = str(error), error.exit_status
            elif isinstance(error, OSError) and error.filename is not None:
                message, status = f"{error.filename}: {error.strerror}", InputError.exit_status
            else:
                raise
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(status)


def checking_study(command: Callable[..., Any]) -> Callable[..., Any]:
    """Refuse a bad study file at once: what reads tracks and layers takes a second to import.

    Put it above `compute_options`, so that no worker is started for such a file.
    """

    @wraps(command)
    def checked(*, study: Path | None, **options: Any) -> Any:
        if study and not options.get("dry_run"):
            from rovedist.study.inputs import Inputs

            Inputs.read(study).check()
        return command(study=study, **options)

    return checked


def named_values(
    _: click.Context, option: click.Parameter, values: Sequence[str]
) -> dict[str, str]:
    """The callback of an option that is given as NAME=VALUE, any number of times."""
    pairs = {}
    for value in values:
        name, _equals, content = value.partition("=")
        if not name or not content or name in pairs:
            raise click.BadParameter(f"{value!r} must be {option.metavar}, with each name once")
        pairs[name] = content
    return pairs


def print_json(value: Mapping[str, Any]) -> None:
    click.echo(json.dumps(value, allow_nan=False))
