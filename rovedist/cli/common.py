"""What the commands share: common options, error messages and JSON output."""

import errno
import os
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rovedist.errors import InputError, RovedistError
from rovedist.progress import announcing_compilation
from rovedist.report.json_text import json_text

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object; progress goes to stderr."
)
seed_option = click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="N", help="Seed of the random numbers."
)
study_argument = click.argument("study", type=click.Path(path_type=Path))
run_argument = click.argument("run", type=click.Path(path_type=Path))


_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _disk_full_cause(error: BaseException | None) -> OSError | None:
    """The error of a full disk that caused `error`, if any. Libraries wrap it in their own."""
    if error is None or isinstance(error, OSError) and error.errno in _DISK_FULL:
        return error
    return _disk_full_cause(error.__cause__ or error.__context__)


def _provide_temporary_folder() -> None:
    """Use shared memory if no temporary folder can be written, as in a read-only container."""
    try:
        tempfile.gettempdir()
    except FileNotFoundError:
        os.environ["TMPDIR"] = "/dev/shm"


class Command(click.Command):
    """A command that turns a RovedistError, or a file that cannot be used, into a message.

    It also says when kernels are being compiled.
    """

    def invoke(self, ctx: click.Context) -> Any:
        _provide_temporary_folder()
        try:
            with announcing_compilation(lambda text: print(text, file=sys.stderr, flush=True)):
                return super().invoke(ctx)
        except Exception as error:
            if full := _disk_full_cause(error):
                message = (
                    f"Could not write to {full.filename or 'the disk'}: {full.strerror}. "
                    "Earlier results are whole. Make room, and run the same command again."
                )
                status = RovedistError.exit_status
            elif isinstance(error, RovedistError):
                message, status = str(error), error.exit_status
            elif isinstance(error, OSError) and error.filename is not None:
                message, status = f"{error.filename}: {error.strerror}", InputError.exit_status
            else:
                raise
        click.echo(f"Error: {message}", err=True)
        raise click.exceptions.Exit(status)


def checking_study(command: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a command so that it refuses a bad study file before its slow imports."""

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
    click.echo(json_text(value, indent=None))
