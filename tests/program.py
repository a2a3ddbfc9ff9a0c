"""Running the program as users do."""

import json
import subprocess
import sys

PROGRAM = [sys.executable, "-m", "rovedist"]


def rovedist(*arguments, status=0, **options):
    done = subprocess.run(
        [*PROGRAM, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def rovedist_json(*arguments):
    return json.loads(rovedist(*arguments, "--json").stdout)
