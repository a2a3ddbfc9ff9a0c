"""The prepared study in the store."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import zarr
from numpy.typing import NDArray

from rovedist.model.conditions import Conditions
from rovedist.model.grid import MISSING, Block, Grid, Track
from rovedist.model.spec import Factor, ModelSpec, Term
from rovedist.store.arrays import (
    array,
    create_map,
    put,
    put_coordinates,
    read,
    read_blocks,
    write_blocks,
)
from rovedist.study.optimiser import Optimiser
from rovedist.study.study import Band, LazyBlocks, Period, Series, Study

_PLAIN_SETTINGS = (
    "max_step",
    "max_learning_distance",
    "learning",
    "memories",
    "edge",
    "bias_correction",
    "choose_burn_in",
    "turning",
    "dated",
)


def _settings_json(study: Study) -> dict[str, Any]:
    """Numbers that may be infinite are kept as text."""
    spec = study.model
    fixed = {name: repr(float(value)) for name, value in spec.fixed.items()}
    bounds = {name: [repr(float(end)) for end in ends] for name, ends in spec.bounds.items()}
    plain = {name: getattr(spec, name) for name in _PLAIN_SETTINGS}
    plain["factors"], plain["random"] = [asdict(factor) for factor in spec.factors], spec.random
    plain["choose_memories"] = spec.choose_memories
    return plain | {"fixed": fixed, "bounds": bounds} | asdict(study.optimiser)


def _model(fields: Mapping[str, Any]) -> ModelSpec:
    settings = fields["settings"]
    plain: dict[str, Any] = {name: settings[name] for name in _PLAIN_SETTINGS}
    plain |= {name: tuple(plain[name]) for name in ("memories", "dated")}
    return ModelSpec(
        fields["grid"]["cell"],
        terms=tuple(
            Term(**it | {"when": it.get("when") and tuple(it["when"])}) for it in fields["terms"]
        ),
        factors=tuple(
            Factor(it["name"], tuple(it["levels"]), tuple(it["parameters"]))
            for it in settings["factors"]
        ),
        choose_memories=settings.get("choose_memories", False),
        random=tuple(settings.get("random", ())),
        fixed={name: float(value) for name, value in settings["fixed"].items()},
        bounds={
            name: (float(low), float(high)) for name, (low, high) in settings["bounds"].items()
        },
        **plain,
    )


def inputs_attributes(study: Study) -> dict[str, Any]:
    """What can change in a study's files without changing its fit."""
    return {
        "sources": dict(study.sources),
        "account": dict(study.data_summary),
        "series": [{"first": it.first, "means": list(it.means)} for it in study.series],
        "patterns": study.inputs.layer_patterns() if study.inputs else {},
    }


def write_study(group: zarr.Group, study: Study) -> None:
    tracks = study.as_given().tracks
    group.attrs.update(
        grid=asdict(study.grid),
        interval=study.interval,
        animals=[
            {"name": t.animal, "burn_in": t.burn_in, "timed": t.times is not None} for t in tracks
        ],
        bands=[asdict(band) for band in study.bands],
        terms=[asdict(term) for term in study.terms],
        settings=_settings_json(study),
        blocks=[[int(i), int(j)] for i, j in sorted(study.blocks)],
        periods={name: asdict(period) for name, period in study.periods.items()},
        covariates=[[name, *scaling] for name, scaling in study.covariates.items()],
        **inputs_attributes(study),
    )
    lengths = [len(track.rows) for track in tracks]
    put(group, "animal_index", np.repeat(np.arange(len(tracks)), lengths), ["fix"])
    put(group, "row", np.concatenate([t.rows for t in tracks]), ["fix"], missed_fix=MISSING)
    put(group, "col", np.concatenate([t.cols for t in tracks]), ["fix"], missed_fix=MISSING)
    if any(track.times is not None for track in tracks):
        times = [np.full(len(t.rows), "NaT") if t.times is None else t.times for t in tracks]
        seconds = np.concatenate([part.astype("datetime64[s]") for part in times]).astype(np.int64)
        put(group, "time", seconds, ["fix"], units="seconds since 1970-01-01 00:00:00")
    write_positions(group, study)
    put_coordinates(group, study.grid)
    layers = create_map(group, "layers", {"band": len(study.bands)}, 0, np.nan)
    write_blocks(layers, (), study.blocks)
    for name, rows in conditions_as_rows(study).items():
        put(group, name, rows, [name + "_index", "fix"])
    for number, series in enumerate(study.series):
        maps = create_map(group, f"dated_{number}", {f"map_{number}": len(series.maps)}, 1, np.nan)
        for index, blocks in enumerate(series.maps):
            write_blocks(maps, (index,), blocks)


def conditions_as_rows(study: Study) -> dict[str, NDArray[Any]]:
    """Those of the arrays `level`, `covariate` and `map` that the study has rows for."""
    each = [track.conditions for track in study.tracks]
    found: dict[str, list[list[NDArray[Any]]]] = {
        "level": [
            [it.levels[factor.name] for factor in study.model.observed_factors] for it in each
        ],
        "covariate": [[it.covariates[name] for name in study.covariates] for it in each],
        "map": [list(it.maps) for it in each],
    }
    return {name: np.hstack(parts) for name, parts in found.items() if parts[0]}


def _conditions(group: zarr.Group, fields: Mapping[str, Any], model: ModelSpec) -> Conditions:
    """Of all the tracks, end to end."""
    factors = [it.name for it in model.observed_factors]
    names = [it[0] for it in fields["covariates"]]
    return Conditions(
        dict(zip(factors, read(group, "level"), strict=True)) if factors else {},
        dict(zip(names, read(group, "covariate"), strict=True)) if names else {},
        list(read(group, "map")) if model.dated else [],
    )


def write_positions(group: zarr.Group, study: Study) -> None:
    if all(track.positions is not None for track in study.tracks):
        places = np.concatenate([study.positions(track) for track in study.tracks])
        put(group, "position", [places.real, places.imag], ["x_y", "fix"], units="m")
        group.update_attributes({"has_positions": True})


def _positions(group: zarr.Group, tracks: Sequence[Track]) -> tuple[Track, ...]:
    x, y = read(group, "position")
    places = np.split(x + 1j * y, np.cumsum([len(track.rows) for track in tracks])[:-1])
    return tuple(replace(it, positions=own) for it, own in zip(tracks, places, strict=True))


def with_stored_inputs(study: Study, group: zarr.Group, fields: Mapping[str, Any]) -> Study:
    """The study with what a group holds of `inputs_attributes`, and any positions of its fixes."""
    series = [replace(it, **new) for it, new in zip(study.series, fields["series"], strict=True)]
    tracks = _positions(group, study.tracks) if fields.get("has_positions") else study.tracks
    return replace(
        replace(study, tracks=tracks).with_series(series),
        sources=fields["sources"],
        data_summary=fields["account"],
    )


def read_study(group: zarr.Group, fields: Mapping[str, Any]) -> Study:
    """The study as it was given, from its group and that one's attributes.

    Blocks of the layers are read when they are used.
    """
    cuts = np.flatnonzero(np.diff(read(group, "animal_index"))) + 1
    rows, cols = (np.split(read(group, name).astype(np.int64), cuts) for name in ("row", "col"))
    timed = any(animal["timed"] for animal in fields["animals"])
    times = np.split(read(group, "time").astype("datetime64[s]"), cuts) if timed else []
    model, blocks = _model(fields), [(i, j) for i, j in fields["blocks"]]
    conditions, starts = _conditions(group, fields, model), [0, *cuts]
    tracks = tuple(
        Track(
            it["name"],
            rows[i],
            cols[i],
            times[i] if it["timed"] else None,
            it["burn_in"],
            conditions=conditions[starts[i] : starts[i] + len(rows[i])],
        )
        for i, it in enumerate(fields["animals"])
    )
    layers = partial(read_blocks, array(group, "layers"), ())
    study = Study(
        Grid(**fields["grid"]),
        fields["interval"],
        tracks,
        tuple(Band(**band) for band in fields["bands"]),
        model,
        Optimiser(fields["settings"]["particles"], fields["settings"]["generations"]),
        LazyBlocks(blocks, layers),
        fields["sources"],
        fields["account"],
        tuple(
            _series(array(group, f"dated_{n}"), blocks, **it)
            for n, it in enumerate(fields["series"])
        ),
        {name: Period(**period) for name, period in fields["periods"].items()},
        {name: (center, scale) for name, center, scale in fields["covariates"]},
    )
    return with_stored_inputs(study, group, fields)


def _series(maps: zarr.Array, blocks: Sequence[Block], first: int, means: list[float]) -> Series:
    each = [LazyBlocks(blocks, partial(read_blocks, maps, (i,))) for i in range(maps.shape[0])]
    return Series(first, each, means)
