"""The manifest that a store of formats 1 to 3 would have had.

Those formats marked a finished group by its attributes. What was made from the full model's fit
noted that fit's log-likelihood. Formats 2 and 3 list their files' checksums, and format 1 has none.
"""

import json
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rovedist.store import groups
from rovedist.store.groups import BURN_IN, FIRST_FIT, FIT, STUDY, SWARM
from rovedist.store.manifest import (
    ABSENT,
    DamagedManifest,
    Options,
    Record,
    Records,
    checksum,
    checksums_under,
    group_metadata,
)

CHECKSUMS = "checksums/zarr.json"
Attributes = dict[str, Any]
Read = Callable[[Path], Attributes]

_OF_THE_FIT: dict[str, tuple[str, Callable[[Attributes], Options]]] = {
    groups.DIAGNOSTICS: ("fit", lambda _: {}),
    groups.OPTIMUM: ("fit", lambda _: {}),
    groups.POPULATION: ("fit", lambda _: {}),
    groups.SIMULATIONS: (
        "simulate",
        lambda it: {"runs": it["runs"], "seed": it["seed"], "models": [*it["edge_share"]]},
    ),
    groups.VALIDATION: ("validate", lambda it: {"models": [*it["calibration"]]}),
    groups.HINDCAST: ("validate", lambda _: {}),
    groups.POSTERIOR: (
        "sample",
        lambda it: {"seed": it["seed"], "priors": it["given"], "draws": it["draws"]},
    ),
}
"""For each result that was made from the fit: its command, and its options by its attributes."""


def earlier_attributes(store: Path, name: str, read: Read) -> Attributes:
    """A result's attributes, also of those that had no group of their own."""
    if name == BURN_IN:
        return read(store / STUDY).get("chosen_burn_in", {})
    if name == SWARM:  # format 1 kept the best value elsewhere
        return {"best": read(store / "progress").get("best")} | read(store / SWARM)
    return read(store / (FIT if name == FIRST_FIT else name))


def _listed_checksums(store: Path) -> dict[str, str]:
    """A file that was being written when its driver was killed is listed with two."""
    try:
        content = (store / CHECKSUMS).read_bytes()
        listed = json.loads(content)["attributes"]["crc32"]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise DamagedManifest(CHECKSUMS) from None
    own = zlib.crc32(json.dumps(listed).encode())
    if content != group_metadata({"crc32": listed, "own_crc32": own}).encode():
        raise DamagedManifest(CHECKSUMS)
    found = {}
    for key, allowed in listed.items():
        is_allowed = len(allowed) > 1 and checksum(store / key) in allowed
        found[key] = checksum(store / key) if is_allowed else allowed[-1]
    return {key: it for key, it in found.items() if it != ABSENT}


def _checksums(store: Path, read: Read) -> dict[str, str]:
    """In format 1 the files are taken as they are, but for metadata that cannot be parsed."""
    if "fingerprint_version" in read(store) or (store / CHECKSUMS).exists():
        return _listed_checksums(store)
    found = {f"{STUDY}/zarr.json": "required"} | checksums_under(store)
    for key in (it for it in found if it.endswith("zarr.json") and (store / it).exists()):
        try:
            json.loads((store / key).read_bytes())
        except ValueError:
            found[key] = "unreadable"
    return found


def earlier_records(store: Path, read: Read) -> Records:
    """A group whose attributes are damaged is listed too, so that the damage is found."""
    checksums, records = _checksums(store, read), Records()

    def is_damaged(name: str) -> bool:
        key = f"{name}/zarr.json"
        return key in checksums and checksum(store / key) != checksums[key]

    def add(name: str, source: str, options: Options | None = None, command: str = "fit") -> None:
        files = {key: checksums.pop(key) for key in [*checksums] if key.startswith(f"{name}/")}
        records[name] = Record.of({source: records[source].digest}, options, files, command)

    shared = ("zarr.json", "models/zarr.json")
    files = {key: it for key, it in checksums.items() if key in shared or key.startswith("study/")}
    records[STUDY] = Record.of({}, {}, files, "fit")
    if earlier_attributes(store, BURN_IN, read):
        add(BURN_IN, STUDY, {})
    generations = len(read(store / SWARM).get("random_states", []))
    if generations or is_damaged(SWARM):
        add(SWARM, STUDY, {"generations": generations})
    fit = read(store / FIT).get("fit")
    if f"{FIT}/zarr.json" not in checksums or not (fit or is_damaged(FIT)):
        return records
    shared_file = {f"{FIT}/zarr.json": checksums[f"{FIT}/zarr.json"]}
    records[FIRST_FIT] = Record.of({STUDY: records[STUDY].digest}, {}, shared_file, "fit")
    add(FIT, FIRST_FIT, {"better": {}})
    models = [key.removesuffix("/zarr.json") for key in checksums if key.count("/") == 2]
    for name in (it for it in models if it.startswith("models/")):
        if "fit" in read(store / name) or is_damaged(name):
            add(name, STUDY, {"seed": read(store)["seed"]})
    if (store.parent / "comparison.csv").exists():
        add(groups.COMPARISON, STUDY, {}, "compare")
    if read(store / groups.MEMORY_TEST) or is_damaged(groups.MEMORY_TEST):
        add(groups.MEMORY_TEST, STUDY, {})
    for name, (command, options) in _OF_THE_FIT.items():
        attributes = read(store / name)
        if is_damaged(name) or is_damaged(FIT):
            add(name, FIT, None, command)
        elif fit and attributes.get("loglik") == fit["loglik"]:
            add(name, FIT, options(attributes | _draws(store, name)), command)
    return records


def _draws(store: Path, name: str) -> Attributes:
    """The posterior's number of draws, which only the shape of its array shows."""
    try:
        return {"draws": json.loads((store / name / "values/zarr.json").read_bytes())["shape"][0]}
    except (FileNotFoundError, ValueError, KeyError):
        return {"draws": None}
