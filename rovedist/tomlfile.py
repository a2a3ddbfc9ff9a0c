"""Reading a TOML file that a person wrote."""

import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rovedist.errors import InputError


def read_toml(path: Path) -> dict[str, Any]:
    """The contents of a TOML file. Any fault is an InputError that names the file."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}{_advice(text, str(error))}") from None


def _advice(text: str, error: str) -> str:
    """The line that a TOML error points to, and the likeliest way to mend it."""
    place = re.search(r"at line (\d+)", error)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1]
    code = line.partition("#")[0]
    odd = [mark for mark in code if mark in "\u00a0\u2018\u2019\u201c\u201d\u2212"]
    if odd:
        advice = f"Retype the line with plain quotes, spaces and signs: it holds {odd[0]!a}."
    elif "\\" in code:
        advice = "Write paths with / instead of \\."
    else:
        advice = 'Text, and names such as "slope^2", go in quotes; decimals take a point.'
    return f"\n  {line.strip()[:200]}\n{advice}"


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted names, so that `habitat.slope` and `"habitat.slope"` are one key."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        name = prefix + key
        entries = flatten(value, name + ".") if isinstance(value, dict) else {name: value}
        if twice := flat.keys() & entries.keys():
            raise ValueError(f"{min(twice)} is given twice")
        flat |= entries
    return flat
