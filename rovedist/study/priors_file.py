"""A file of priors: for each parameter, the limits that hold 95% of its prior."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rovedist.errors import InputError
from rovedist.tomlfile import flatten, read_toml


def read_priors(given: Path | str | Mapping[str, Any]) -> dict[str, tuple[float, float]]:
    """From a TOML file, or a table like one."""
    where, table = (
        ("priors", given) if isinstance(given, Mapping) else (given, read_toml(Path(given)))
    )
    try:
        entries = {name.removeprefix("priors."): it for name, it in flatten(table).items()}
    except ValueError as error:
        raise InputError(f"{where}: {error}") from None
    for name, ends in entries.items():
        is_pair = isinstance(ends, list | tuple) and len(ends) == 2
        if not (is_pair and all(isinstance(it, int | float) and math.isfinite(it) for it in ends)):
            raise InputError(
                f"{where}: {name} must be two numbers that hold 95% of its prior, as in "
                f"[0.002, 0.2], and not {ends!r}"
            )
    return {name: (float(lower), float(upper)) for name, (lower, upper) in entries.items()}
