"""Putting results into a run's store, and taking them out. The caller must hold its lock."""

import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from rovedist.store.files import move_into, write_text
from rovedist.store.manifest import (
    MANIFEST,
    Options,
    Record,
    Records,
    checksums_under,
    group_metadata,
    write_manifest,
)
from rovedist.store.run import Run


def write_attributes(group: Path, attributes: Mapping[str, Any]) -> None:
    """Make a folder a zarr group with these attributes."""
    group.mkdir(parents=True, exist_ok=True)
    write_text(group / "zarr.json", group_metadata(attributes))


def files_of(name: str, group: Path) -> dict[str, str]:
    """The checksums of a group's files, by the paths that they have as the result `name`."""
    return {f"{name}/{key}": it for key, it in checksums_under(group).items()}


def _written(run: Run) -> tuple[Path, Records]:
    """The store that this process writes to, and its records."""
    return (run.overlay, run.overlay_records) if run.overlay else (run.store, run.records)


def remove_unlisted(store: Path, records: Mapping[str, Record], under: str = "") -> None:
    """Remove the files that belong to no result, such as those that a killed command left."""
    listed = {MANIFEST}.union(*(record.files for record in records.values()))
    for path in sorted((store / under).rglob("*"), reverse=True):
        if path.is_dir() and not path.is_symlink():
            with suppress(OSError):  # it is not empty
                path.rmdir()
        elif path.relative_to(store).as_posix() not in listed:
            path.unlink()


def remove_results(run: Run, names: Iterable[str]) -> None:
    """The manifest loses them first, so that half of a result never passes for the whole."""
    store, records = _written(run)
    if removed := [name for name in [*names] if records.pop(name, None)]:
        write_manifest(store, records)
    for name in removed:
        remove_unlisted(store, records, name)
        with suppress(OSError):  # it holds another result, or never had a folder
            (store / name).rmdir()


def store_result(
    run: Run,
    name: str,
    group: Path,
    made_from: Mapping[str, str],
    options: Options,
    command: str,
) -> None:
    """Move a finished zarr group into the store, in place of any earlier result of its name."""
    store, records = _written(run)
    record = Record.of(made_from, options, files_of(name, group), command)
    remove_results(run, [name])
    remove_unlisted(store, records, name)
    (store / name).mkdir(parents=True, exist_ok=True)
    move_into(group, store / name)
    write_manifest(store, records | {name: record})
    records[name] = record
    shutil.rmtree(group, ignore_errors=True)
