"""rovedist loglik"""

from pathlib import Path

import click

from rovedist.cli.common import Command, checking_study, json_option, print_json, study_argument


@click.command("loglik", cls=Command)
@study_argument
@click.argument("params", type=click.Path(path_type=Path))
@click.option(
    "--steps",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write each step's log-likelihood to this CSV file.",
)
@click.option("--repeat", type=click.IntRange(1), default=1, help="Evaluations to time.")
@checking_study
@json_option
def command(study: Path, params: Path, steps: Path | None, repeat: int, as_json: bool) -> None:
    """The log-likelihood of STUDY at the parameters in PARAMS, on one core."""
    from rovedist.commands.loglik import loglik

    found = loglik(study, params, repeat)
    if steps:
        found.write_steps(steps)
    if as_json:
        print_json({"loglik": found.loglik, "n_steps": found.n_steps, "seconds": found.seconds})
    else:
        click.echo(
            f"Log-likelihood {found.loglik:.4f} over {found.n_steps:,} steps, "
            f"in {found.seconds:.3f} s."
        )
