"""The JSON that commands print and write for other programs."""

import json
from collections.abc import Mapping
from typing import Any

JSON_VERSION = 1
"""Raise it, here and in deploy/r, when a key goes or changes its meaning. New keys do not count."""


def json_text(value: Mapping[str, Any], indent: int | None = 2) -> str:
    return json.dumps({"json_version": JSON_VERSION, **value}, indent=indent, allow_nan=False)
