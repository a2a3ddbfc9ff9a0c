"""Writing result files: whole or not at all, private, and with users' text kept as text."""

import csv
import hashlib
import os
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a file that only its owner can read, which takes `path`'s place on success."""
    if not path.parent.is_dir():
        raise FileNotFoundError(2, "No such folder; create it first", str(path.parent))
    handle, name = tempfile.mkstemp(path.suffix, ".partial-", path.parent)
    os.close(handle)
    try:
        yield Path(name)
        Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def as_text(value: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    risky = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if risky else value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[Any]]) -> None:
    """None becomes an empty field."""
    with replacing(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def file_name(text: str) -> str:
    """`text` if it is a harmless file name anywhere, or else a likeness with a digest."""
    plain = re.sub(r"[^\w .-]", "_", text)[:50].strip(" .-")
    if plain == text and plain and not _DEVICES.fullmatch(plain):
        return plain
    return f"{plain.replace('.', '_')}_{hashlib.sha256(text.encode()).hexdigest()[:8]}"
