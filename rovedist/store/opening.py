"""Opening a run for a command: making it, checking it, and bringing it up to date."""

import platform
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from rovedist.errors import InputError
from rovedist.store.arrays import create_group
from rovedist.store.damage import damaged_results, is_vital, notice, refusal
from rovedist.store.differences import differences
from rovedist.store.files import staged
from rovedist.store.fingerprint import fingerprint
from rovedist.store.format_1 import check_study, unreadable_results
from rovedist.store.groups import BURN_IN, FIRST_FIT, STUDY
from rovedist.store.layer_files import (
    follow_layers,
    ignore_changed_layers,
    link_earlier_results,
    take_up_inputs,
)
from rovedist.store.lock import exclusive
from rovedist.store.manifest import (
    Record,
    checksum,
    checksums_under,
    faults_in,
    group_metadata,
    write_manifest,
)
from rovedist.store.metadata import FORMAT_VERSION, STORE
from rovedist.store.run import DEFAULT_SEED, Run
from rovedist.store.studies import write_study
from rovedist.store.writing import files_of, remove_results, remove_unlisted, write_attributes
from rovedist.study.study import Study

PACKAGES = ("rovedist", "numpy", "scipy", "numba", "zarr", "dask", "distributed", "rasterio")
Say = Callable[[str], None]


class AnotherStudy(InputError):
    """A folder holds the run of another study, or of another seed."""


def _create(folder: Path, study: Study, seed: int) -> None:
    """Build the store under another name, so that a killed driver leaves none or a whole one."""
    provenance = {
        "created": datetime.now(UTC).isoformat(timespec="seconds"),
        "python": platform.python_version(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {package: version(package) for package in PACKAGES},
    }
    root = {
        "format_version": FORMAT_VERSION,
        "seed": seed,
        "fingerprint": fingerprint(study),
        "inputs": study.inputs and study.inputs.digest(),
        "provenance": provenance,
    }
    with staged(folder) as new:
        (store := new / STORE).mkdir(mode=0o700)
        write_attributes(store, root)
        write_attributes(store / "models", {})
        write_study(create_group(store / STUDY), study)
        write_manifest(store, {STUDY: Record.of({}, {}, checksums_under(store), "fit")})


def _upgrade(run: Run) -> None:
    """Give a store of an earlier format its manifest. No stored result is rewritten.

    The root is written last. Until then the store is whole in its earlier format.
    """
    records = dict(run.records)
    for name in records.keys() & {BURN_IN, FIRST_FIT}:  # they had no groups of their own
        write_attributes(run.store / name, run.stored_attributes(name))
        records[name] = replace(records[name], files=files_of(name, run.store / name))
    root = run.root | {"format_version": FORMAT_VERSION, "migrated_from": run.first_version}
    root.pop("fingerprint_version", None)  # or earlier releases would miss their checksums
    if not (run.store / "models/zarr.json").exists():
        write_attributes(run.store / "models", {})
    with staged(run.store) as new:
        (new / "zarr.json").write_text(group_metadata(root), encoding="utf-8")
        shared = {
            "zarr.json": checksum(new / "zarr.json"),
            "models/zarr.json": checksum(run.store / "models/zarr.json"),
        }
        records[STUDY] = replace(records[STUDY], files={**records[STUDY].files, **shared})
        write_manifest(run.store, link_earlier_results(run, records))
    run.reload()


def _checked(folder: Path | str) -> Run:
    """A run whose study is sound."""
    run = Run(folder, checked=is_vital)
    check_study(run)
    return run


def _repair(run: Run, say: Say) -> None:
    """Drop the damaged results and what a killed command left, and bring the format up to date."""
    faults = faults_in(run.store, run.records, lambda key: not is_vital(key))
    faults = faults or unreadable_results(run)
    run.lost = damaged_results(run.records, faults)
    if faults:
        say(notice(run.store, run.records, faults))
    if run.version < FORMAT_VERSION:
        run.records = {name: it for name, it in run.records.items() if name not in run.lost}
        _upgrade(run)
    remove_results(run, run.lost)
    remove_unlisted(run.store, run.records)


def open_for_reading(folder: Path | str) -> Run:
    """A run of any format, all of which is sound."""
    run = Run(folder)
    check_study(run)
    if faults := unreadable_results(run):
        raise refusal(run.store, run.records, faults)
    ignore_changed_layers(run)
    return run


def add_overlay(run: Run, folder: Path) -> None:
    """Let a run that is open for reading keep further results in a new store in `folder`."""
    run.overlay = folder / "results.zarr"
    shutil.rmtree(run.overlay, ignore_errors=True)
    write_attributes(run.overlay, {})
    write_manifest(run.overlay, {})


@contextmanager
def open_for_writing(folder: Path | str, say: Say = lambda _: None) -> Iterator[Run]:
    """An existing run, which no other command writes to meanwhile."""
    with exclusive(Run(folder, checked=None).folder):
        run = _checked(folder)
        _repair(run, say)
        follow_layers(run, say)
        yield run


@contextmanager
def create_or_open(
    folder: Path | str, study: Study, seed: int | None, say: Say = lambda _: None
) -> Iterator[Run]:
    """The run of this study, for writing: a new one, or the one in `folder` if it is the same."""
    folder = Path(folder)
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with exclusive(folder):
        is_new = not (folder / STORE).exists()
        if is_new:
            _create(folder, study, DEFAULT_SEED if seed is None else seed)
        run = _checked(folder)
        changed = [] if is_new else differences(run.first_study, study)
        if seed not in (None, run.seed):
            changed.append(f"seed (it was {run.seed})")
        if changed:
            raise AnotherStudy(
                f"{folder} holds a run that differs from this one in its {' and '.join(changed)}. "
                "It is left as it is: choose another --out, or undo the change to go on with it."
            )
        _repair(run, say)
        take_up_inputs(run, study)
        ignore_changed_layers(run, say)
        yield run
