"""rovedist memory-test"""

from dataclasses import asdict
from pathlib import Path

import click

from rovedist.cli.common import Command, checking_study, json_option, print_json, study_argument


@click.command("memory-test", cls=Command)
@study_argument
@checking_study
@json_option
def command(study: Path, as_json: bool) -> None:
    """Test the animals of STUDY for site fidelity and for memory, without fitting the model."""
    from rovedist.commands.memory_test import memory_test
    from rovedist.results.verdict import memory_verdict

    test = memory_test(study)
    if as_json:
        print_json({**asdict(test), "verdict": memory_verdict(test)})
    else:
        click.echo(memory_verdict(test))
