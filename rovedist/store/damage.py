"""What can be done about a damaged store."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from rovedist.errors import InputError
from rovedist.store.checksums import LIST, damaged

_RECOMPUTED_BY = {
    "simulations": "simulate",
    "validation": "validate",
    "hindcast": "validate",
    "posterior": "sample",
}
"""Any command that writes to a run computes the other parts again."""


def part_of(key: str) -> str:
    """The group that stands or falls with a file."""
    return "/".join(key.split("/")[: 2 if key.count("/") > 1 and key.startswith("models/") else 1])


def is_vital(key: str) -> bool:
    """Whether a file cannot be computed from the rest."""
    return part_of(key) in ("zarr.json", "study", "checksums")


def is_metadata(key: str) -> bool:
    return key.endswith("zarr.json")


def faults_of(store: Path, wanted: Callable[[str], bool]) -> dict[str, str]:
    """Format 1 has no checksums, so there only metadata that cannot be read are found."""
    if not (store / LIST).exists():
        metadata = {key: _parsed(store / key) for key in _metadata_keys(store)}
        if (root := metadata["zarr.json"]) is None or "fingerprint_version" not in root:
            return {k: "is unreadable" for k, it in metadata.items() if it is None and wanted(k)}
    return damaged(store, wanted)


def _metadata_keys(store: Path) -> list[str]:
    found = (file.relative_to(store).as_posix() for file in store.rglob("zarr.json"))
    return ["zarr.json", "study/zarr.json", *found]


def _parsed(file: Path) -> dict[str, object] | None:
    try:
        return dict(json.loads(file.read_bytes())["attributes"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def _where(store: Path, faults: Mapping[str, str]) -> str:
    key = min(faults, key=lambda key: not is_vital(key))
    more = f", with {len(faults) - 1} more of its files" * (len(faults) > 1)
    return f"The store {store} is damaged: {key} {faults[key]}{more}."


def refusal(store: Path, faults: Mapping[str, str]) -> InputError:
    if any(map(is_vital, faults)):
        advice = "That cannot be computed again. Restore it from a copy, or fit into another --out."
    else:
        again = _RECOMPUTED_BY.get(part_of(next(iter(faults))))
        command = f"{again} {store.parent}" if again else f"fit STUDY --out {store.parent}"
        advice = f"Run `rovedist {command}`, which computes that part again."
    return InputError(f"{_where(store, faults)} {advice}")


def notice(store: Path, faults: Mapping[str, str]) -> str:
    """What is said when the damaged parts are dropped."""
    parts = sorted(set(map(part_of, faults)))
    fates = (
        f"{it} is computed again"
        + f" by `rovedist {_RECOMPUTED_BY.get(it)}`" * (it in _RECOMPUTED_BY)
        for it in parts
    )
    return f"{_where(store, faults)} Its {', and '.join(fates)}."
