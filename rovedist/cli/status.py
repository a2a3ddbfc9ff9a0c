"""rovedist status"""

import time
from pathlib import Path
from typing import Any

import click

from rovedist.cli.common import Command, json_option, print_json, run_argument


@click.command("status", cls=Command)
@run_argument
@json_option
def command(run: Path, as_json: bool) -> None:
    """Show how far RUN has come. It may be live."""
    from rovedist.commands.status import status

    found = status(run)
    if as_json:
        print_json(found)
        return
    if driver := found["driver"]:
        click.echo(f"Running, as process {driver['pid']} on {driver['host']}.")
    elif found["state"] == "stopped":
        click.echo("Stopped before the end. The same command goes on from here.")
    else:
        click.echo("Finished, and converged." if found["converged"] else "Finished, NOT converged.")
    click.echo(f"Stage: {found['stage']}")
    click.echo(f"Swarm generations saved: {found['generation']} of {found['generations']}")
    if found["loglik"] is not None:
        click.echo(f"Best log-likelihood: {found['loglik']:.2f}")
    if found["models"]:
        click.echo(f"Models fitted: {', '.join(found['models'])}")
    if found["cluster"]:
        _print_cluster(found["cluster"])


def _print_cluster(cluster: dict[str, Any]) -> None:
    if now := cluster["progress"]:
        click.echo(f"Now: {now['stage']}, {now['done']} of {now['expected']}")
    click.echo(f"Workers: {cluster['workers']}, and {cluster['waiting_jobs']} job(s) in the queue")
    if cluster["seconds_idle"] >= 15:
        click.echo(f"No task has ended for {cluster['seconds_idle']} s.")
    for when, text in cluster["messages"]:
        click.echo(f"{time.strftime('%H:%M:%S', time.localtime(when))}  {text}")
    for line in cluster["dashboard"]:
        click.echo(line)
