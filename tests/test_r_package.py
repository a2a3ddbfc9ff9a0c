"""What the R package must know of the program. scripts/check-r runs its own tests."""

import re
from pathlib import Path

from rovedist import __version__
from rovedist.cli.main import COMMANDS, main
from rovedist.report.json_text import JSON_VERSION
from rovedist.study.study_file import TracksTable

PACKAGE = Path(__file__).parent.parent / "deploy/r"
CODE = "".join(it.read_text() for it in PACKAGE.glob("R/*.R"))


def listed(name):
    return set(re.findall(r'"(\w+)"', re.search(rf"\n{name} <- c\((.*?)\)", CODE, re.DOTALL)[1]))


def test_it_has_the_programs_versions():
    assert f"\nVersion: {__version__}\n" in (PACKAGE / "DESCRIPTION").read_text()
    assert f"\nJSON_VERSION <- {JSON_VERSION}\n" in CODE


def test_each_command_has_a_function():
    assert {it.replace("-", "_") for it in COMMANDS} <= set(re.findall(r"\nrd_(\w+) <- ", CODE))


def test_it_tells_the_keys_of_the_tracks_and_the_options_from_the_keys_of_the_model():
    assert listed("TRACKS_KEYS") == TracksTable.model_fields.keys() - {"files"}
    commands = [main.get_command(None, name) for name in COMMANDS]
    options = {
        word[2:].replace("-", "_")
        for command in commands
        if any(it.name == "study" for it in command.params)
        for option in command.params
        for word in option.opts
        if word.startswith("--")
    }
    assert listed("OPTIONS") == options - {"json", "out", "example", "tables"}
