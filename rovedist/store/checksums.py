"""A checksum for each file of a store, so that a lost or damaged one is never read as data.

zarr reads a missing chunk as its fill value, so the list must be kept apart from the files. It is
a group's attributes, which other readers of the store can ignore. A file's new checksum is allowed
before the file is written, and its old one withdrawn after, so that a kill is no damage.
"""

import json
import os
import zlib
from collections.abc import Callable
from pathlib import Path

from rovedist.store.files import write_text

LIST = "checksums/zarr.json"
ABSENT = "absent"
Allowed = dict[str, list[str]]


class DamagedList(Exception):
    """The list of checksums is itself missing or damaged."""


def _text(allowed: Allowed) -> str:
    own = zlib.crc32(json.dumps(allowed).encode())
    attributes = {"crc32": allowed, "own_crc32": own}
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def _load(store: Path) -> Allowed:
    try:
        content = (store / LIST).read_bytes()
        allowed = json.loads(content)["attributes"]["crc32"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DamagedList from None
    if content != _text(allowed).encode():
        raise DamagedList
    return allowed


def _checksum(path: Path) -> str:
    crc = 0
    try:
        with path.open("rb") as file:
            while part := file.read(2**22):
                crc = zlib.crc32(part, crc)
    except FileNotFoundError:
        return ABSENT
    return f"{crc:08x}"


def _is_under(key: str, path: str) -> bool:
    return not path or f"{key}/".startswith(f"{path.rstrip('/')}/")


def adopt(store: Path, path: str = "") -> None:
    """Take the files under a path as they are: a new store's, or those that workers wrote."""
    allowed = _load(store) if path else {}
    for file in sorted((store / path).rglob("*")):
        key = file.relative_to(store).as_posix()
        if file.is_file() and key != LIST and "partial" not in file.name and file.name[0] != ".":
            allowed[key] = [_checksum(file)]
    (store / LIST).parent.mkdir(exist_ok=True)
    write_text(store / LIST, _text(allowed))


def allow(store: Path, key: str, checksum: str, only: bool) -> None:
    """Before a file is written, beside what it was; and afterwards as its `only` checksum."""
    allowed = _load(store)
    allowed[key] = [checksum] if only else [*allowed.get(key, [ABSENT]), checksum]
    write_text(store / LIST, _text(allowed))


def forget(store: Path, path: str) -> None:
    """Before the files under a path are removed."""
    allowed = _load(store)
    kept = {key: sums for key, sums in allowed.items() if not _is_under(key, path)}
    if kept != allowed:
        write_text(store / LIST, _text(kept))


def damaged(store: Path, wanted: Callable[[str], bool]) -> dict[str, str]:
    """What is wrong with each wanted file that fails its checksum. A driver may be writing."""
    try:
        faults = {}
        for key, sums in _load(store).items():
            while wanted(key) and sums and (found := _checksum(store / key)) not in sums:
                before, sums = sums, _load(store).get(key, [])
                if sums == before:
                    faults[key] = "is missing" if found == ABSENT else "fails its checksum"
                    break
        return faults
    except DamagedList:
        return {LIST: "is unreadable" if os.path.lexists(store / LIST) else "is missing"}
