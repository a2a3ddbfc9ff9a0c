"""The list of a store's results: what each was made from, and the checksums of its files.

A result exists once the manifest lists it, which takes one atomic write. It is current while the
results that it was made from still have the digests that it recorded. zarr reads a missing chunk
as its fill value, so only this list can show that a file was lost. It is kept as a group's
attributes, which other readers of the store can ignore.
"""

import hashlib
import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rovedist.store.files import write_text

MANIFEST = "manifest/zarr.json"
ABSENT = "absent"
"""The checksum of a file that does not exist."""

Options = Mapping[str, Any]


@dataclass(frozen=True)
class Record:
    """The manifest's entry for one result.

    `made_from` has the digests of the results that it rests on, by name, and `options` all else
    that it depends on, or None if that is not known. `files` has its files' checksums, by their
    paths in the store. `command` is the one that computes it.
    """

    made_from: Mapping[str, str]
    options: Options | None
    files: Mapping[str, str]
    command: str
    digest: str

    @classmethod
    def of(
        cls,
        made_from: Mapping[str, str],
        options: Options | None,
        files: Mapping[str, str],
        command: str,
    ) -> "Record":
        """The digest covers the files too, since another processor can give other last digits."""
        return cls(made_from, options, files, command, digest_of_json([made_from, options, files]))


Records = dict[str, Record]


class DamagedManifest(Exception):
    """The manifest is itself missing or damaged."""


def digest_of_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:24]


def current(records: Mapping[str, Record]) -> Records:
    """The records whose results rest only on results that are listed, unchanged and current."""
    kept = {
        name: record
        for name, record in records.items()
        if all(
            source in records and records[source].digest == digest
            for source, digest in record.made_from.items()
        )
    }
    return kept if len(kept) == len(records) else current(kept)


def group_metadata(attributes: Mapping[str, Any]) -> str:
    """The text of a zarr group's `zarr.json`."""
    return json.dumps({"zarr_format": 3, "node_type": "group", "attributes": attributes})


def _text(results: Mapping[str, Any]) -> str:
    return group_metadata({"results": results, "crc32": zlib.crc32(json.dumps(results).encode())})


def write_manifest(store: Path, records: Mapping[str, Record]) -> None:
    (store / MANIFEST).parent.mkdir(exist_ok=True)
    write_text(store / MANIFEST, _text({name: vars(records[name]) for name in sorted(records)}))


def read_manifest(store: Path) -> Records:
    try:
        content = (store / MANIFEST).read_bytes()
        results = json.loads(content)["attributes"]["results"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DamagedManifest(MANIFEST) from None
    if content != _text(results).encode():
        raise DamagedManifest(MANIFEST)
    return {name: Record(**fields) for name, fields in results.items()}


def checksum(path: Path) -> str:
    crc = 0
    try:
        with path.open("rb") as file:
            while part := file.read(2**22):
                crc = zlib.crc32(part, crc)
    except FileNotFoundError:
        return ABSENT
    return f"{crc:08x}"


def checksums_under(folder: Path) -> dict[str, str]:
    """Of the files of a zarr group, by their paths within it, without any half-written ones."""
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {
        path.relative_to(folder).as_posix(): checksum(path)
        for path in files
        if path.name == "zarr.json" or path.name.isdigit()
    }


def faults_in(
    store: Path, records: Mapping[str, Record], checked: Callable[[str], bool]
) -> dict[str, str]:
    """What is wrong with each `checked` file that fails its checksum."""
    faults = {}
    for record in records.values():
        for key, expected in record.files.items():
            if checked(key) and (found := checksum(store / key)) != expected:
                faults[key] = "is missing" if found == ABSENT else "fails its checksum"
    return faults
