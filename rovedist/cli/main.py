"""The `rovedist` program. Command NAME is `command` in rovedist/cli/NAME.py."""

from importlib import import_module

import click

COMMANDS = (
    "init",
    "check",
    "fit",
    "status",
    "compare",
    "validate",
    "sample",
    "scale",
    "simulate",
    "forecast",
    "report",
    "memory-test",
    "loglik",
    "example",
)


class _Program(click.Group):
    """The group of commands. Each imports what computes only when it runs, so --help is quick."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        module = f"rovedist.cli.{cmd_name.replace('-', '_')}"
        return import_module(module).command if cmd_name in COMMANDS else None


@click.group(cls=_Program)
@click.version_option(package_name="rovedist")
def main() -> None:
    """Learn from GPS tracks how memory and habitat shape an animal's home range."""
