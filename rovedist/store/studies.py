"""The prepared study in the store."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from rovedist.model.grid import MISSING, Block, Grid, Term, Track
from rovedist.model.settings import Settings
from rovedist.store.arrays import (
    array,
    create_map,
    put,
    put_coordinates,
    read,
    read_blocks,
    write_blocks,
)
from rovedist.study.study import Band, Study


class StoredBlocks(Mapping[Block, NDArray[np.float32]]):
    """The study's blocks, read from the store when asked for."""

    def __init__(self, layers: zarr.Array, blocks: Sequence[Sequence[int]]):
        self._layers, self._blocks = layers, dict.fromkeys((i, j) for i, j in blocks)

    def __getitem__(self, block: Block) -> NDArray[np.float32]:
        return self.read([block])[block]

    def __contains__(self, block: object) -> bool:
        return block in self._blocks

    def __iter__(self) -> Iterator[Block]:
        return iter(self._blocks)

    def __len__(self) -> int:
        return len(self._blocks)

    def read(self, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
        return read_blocks(self._layers, (), filter(self.__contains__, blocks))


def held_blocks(study: Study, blocks: Sequence[Block]) -> dict[Block, NDArray[np.float32]]:
    """Those of the blocks that a study holds, from its store or from RAM."""
    if isinstance(study.blocks, StoredBlocks):
        return study.blocks.read(blocks)
    return {block: study.blocks[block] for block in blocks if block in study.blocks}


def _settings_json(settings: Settings) -> dict[str, Any]:
    """Numbers that may be infinite are kept as text."""
    fixed = {name: repr(float(value)) for name, value in settings.fixed.items()}
    bounds = {name: [repr(float(end)) for end in ends] for name, ends in settings.bounds.items()}
    return asdict(settings) | {"fixed": fixed, "bounds": bounds}


def _settings(fields: Mapping[str, Any]) -> Settings:
    fixed = {name: float(value) for name, value in fields["fixed"].items()}
    bounds = {name: (float(low), float(high)) for name, (low, high) in fields["bounds"].items()}
    memories = tuple(fields["memories"])
    return Settings(**{**fields, "fixed": fixed, "bounds": bounds, "memories": memories})


def fingerprint(study: Study) -> dict[str, str]:
    """A digest of each part of a study, as prepared: files may be moved or saved anew."""

    def digest(description: Any, arrays: Sequence[Any] = ()) -> str:
        state = hashlib.sha256(json.dumps(description, sort_keys=True).encode())
        for values in arrays:
            state.update(np.ascontiguousarray(values).tobytes())
        return state.hexdigest()

    tracks, blocks, grid = study.tracks, sorted(study.blocks), study.grid
    times = [t.times.astype("datetime64[s]") for t in tracks if t.times is not None]
    return {
        "tracks": digest(
            [study.interval, [(t.animal, len(t.rows), t.burn_in) for t in tracks]],
            [*(np.array([t.rows, t.cols], np.int64) for t in tracks), *times],
        ),
        "layers": digest(
            [
                grid.left,
                grid.top,
                grid.cell,
                blocks,
                [(b.name, b.center, b.scale) for b in study.bands],
            ],
            [study.blocks[block] for block in blocks],
        ),
        "settings": digest([_settings_json(study.settings), [*map(asdict, study.terms)]]),
    }


def write_study(group: zarr.Group, study: Study) -> None:
    tracks = study.tracks
    group.attrs.update(
        grid=asdict(study.grid),
        interval=study.interval,
        animals=[
            {"name": t.animal, "burn_in": t.burn_in, "timed": t.times is not None} for t in tracks
        ],
        bands=[asdict(band) for band in study.bands],
        terms=[asdict(term) for term in study.terms],
        settings=_settings_json(study.settings),
        blocks=[[int(i), int(j)] for i, j in sorted(study.blocks)],
        sources=dict(study.sources),
        account=dict(study.account),
    )
    lengths = [len(track.rows) for track in tracks]
    put(group, "animal_index", np.repeat(np.arange(len(tracks)), lengths), ["fix"])
    put(group, "row", np.concatenate([t.rows for t in tracks]), ["fix"], missed_fix=MISSING)
    put(group, "col", np.concatenate([t.cols for t in tracks]), ["fix"], missed_fix=MISSING)
    if any(track.times is not None for track in tracks):
        times = [np.full(len(t.rows), "NaT") if t.times is None else t.times for t in tracks]
        seconds = np.concatenate([part.astype("datetime64[s]") for part in times]).astype(np.int64)
        put(group, "time", seconds, ["fix"], units="seconds since 1970-01-01 00:00:00")
    put_coordinates(group, study.grid)
    layers = create_map(group, "layers", {"band": len(study.bands)}, 0, np.nan)
    write_blocks(layers, (), study.blocks)


def read_study(group: zarr.Group) -> Study:
    """The tracks are read at once, and blocks of the layers only when they are used."""
    fields: dict[str, Any] = dict(group.attrs)
    cuts = np.flatnonzero(np.diff(read(group, "animal_index"))) + 1
    rows, cols = (np.split(read(group, name).astype(np.int64), cuts) for name in ("row", "col"))
    timed = any(animal["timed"] for animal in fields["animals"])
    times = np.split(read(group, "time").astype("datetime64[s]"), cuts) if timed else []
    tracks = tuple(
        Track(it["name"], rows[i], cols[i], times[i] if it["timed"] else None, it["burn_in"])
        for i, it in enumerate(fields["animals"])
    )
    return Study(
        Grid(**fields["grid"]),
        fields["interval"],
        tracks,
        tuple(Band(**band) for band in fields["bands"]),
        tuple(Term(**term) for term in fields["terms"]),
        _settings(fields["settings"]),
        StoredBlocks(array(group, "layers"), fields["blocks"]),
        fields["sources"],
        fields["account"],
    )
