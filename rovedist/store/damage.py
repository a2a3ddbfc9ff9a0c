"""Which files of a store to check, and what users are told about a damaged one."""

from collections.abc import Mapping
from pathlib import Path

from rovedist.errors import InputError
from rovedist.store.groups import STUDY
from rovedist.store.manifest import Record

Faults = Mapping[str, str]
"""What is wrong with each damaged file, by its path in the store."""


def any_file(key: str) -> bool:
    return True


def is_metadata(key: str) -> bool:
    return key.endswith("zarr.json")


def is_vital(key: str) -> bool:
    """Whether a file cannot be computed from the rest."""
    return key == "zarr.json" or key.partition("/")[0] in (STUDY, "manifest", "checksums")


def damaged_results(records: Mapping[str, Record], faults: Faults) -> dict[str, Record]:
    return {name: it for name, it in records.items() if it.files.keys() & faults.keys()}


def _where(store: Path, faults: Faults) -> str:
    key = min(faults, key=lambda key: not is_vital(key))
    more = f", with {len(faults) - 1} more of its files" if len(faults) > 1 else ""
    return f"The store {store} is damaged: {key} {faults[key]}{more}."


def refusal(store: Path, records: Mapping[str, Record], faults: Faults) -> InputError:
    """The error of a command that cannot go on with these faults."""
    if any(map(is_vital, faults)):
        advice = "That cannot be computed again. Restore it from a copy, or fit into another --out."
    else:
        command = next(iter(damaged_results(records, faults).values())).command
        run = "STUDY --out " if command in ("fit", "scale") else ""
        advice = f"Run `rovedist {command} {run}{store.parent}`, which computes that part again."
    return InputError(f"{_where(store, faults)} {advice}")


def notice(store: Path, records: Mapping[str, Record], faults: Faults) -> str:
    """What a command says when it drops the damaged results. Any command completes the fit."""
    fates = (
        f"{name} is computed again"
        + ("" if it.command == "fit" else f" by `rovedist {it.command}`")
        for name, it in damaged_results(records, faults).items()
    )
    return f"{_where(store, faults)} Its {', and '.join(fates)}."
