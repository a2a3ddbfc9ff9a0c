"""The options that say where a command computes."""

import atexit
import gc
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from rovedist.cluster.compute import Compute
from rovedist.cluster.garbage import SELDOM, collecting
from rovedist.errors import InputError

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_OPTIONS = (
    click.option(
        "--workers", type=int, metavar="N", help="Processes on this machine. [default: its cores]"
    ),
    click.option("--cluster", type=_FILE, help="Start workers on SLURM or PBS, as FILE says."),
    click.option("--dry-run", is_flag=True, help="Print the job script for --cluster, and stop."),
    click.option("--scheduler", metavar="ADDRESS", help="Use a running Dask cluster."),
    click.option("--tls-ca-file", type=_FILE, help="The authority's certificate, for --scheduler."),
    click.option("--tls-cert", type=_FILE, help="Your certificate, for --scheduler."),
    click.option("--tls-key", type=_FILE, help="Your private key, for --scheduler."),
)
_FIELDS = ("workers", "cluster", "scheduler", "tls_ca_file", "tls_cert", "tls_key")


def compute_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to `command`, which gets them as one keyword, `compute`."""

    @wraps(command)
    def with_compute(*args: Any, dry_run: bool, **options: Any) -> Any:
        compute = Compute(**{field: options.pop(field) for field in _FIELDS})
        if compute.cluster is None:
            if dry_run:
                raise InputError("--dry-run prints a worker's job script, so it needs --cluster.")
        else:
            # Dask is slow to import. A bad file is refused here, before the study is read.
            from rovedist.cluster.batch.jobscript import example_script

            script = example_script(compute.cluster)
            if dry_run:
                return click.echo(script)
        atexit.register(gc.freeze)  # or Python's exit would search all that has been imported
        with collecting(SELDOM):
            return command(*args, compute=compute, **options)

    for option in reversed(_OPTIONS):
        with_compute = option(with_compute)
    return with_compute
