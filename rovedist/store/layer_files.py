"""Keeping a run in step with its layers' files.

The stored study holds the land near the tracks. Simulated animals roam further, on land that is
read from the files, so their results also depend on what those hold now.
"""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from rovedist.errors import InputError
from rovedist.store.arrays import create_group
from rovedist.store.files import staged
from rovedist.store.fingerprint import chosen_fields
from rovedist.store.groups import HINDCAST, INPUTS, LAYERS, SIMULATIONS, STUDY
from rovedist.store.manifest import Options, Record, Records, digest_of_json
from rovedist.store.run import Run
from rovedist.store.studies import inputs_attributes, write_positions
from rovedist.store.writing import store_result
from rovedist.study.layers.landscape import layer_transforms
from rovedist.study.layers.layer_transform import LayerTransform
from rovedist.study.layers.relocated import relocated
from rovedist.study.layers.sources import files_of
from rovedist.study.paths import check_exists
from rovedist.study.study import Study

MOST_BYTES = 2**29
"""A layer with more is known by its files' sizes and dates, since reading it would take long."""


def _used(layer: LayerTransform) -> LayerTransform:
    """Without the dated maps that no step of the tracks uses."""
    if not layer.span:
        return layer
    maps = layer.source.maps[layer.span[0] : layer.span[1] + 1]
    return replace(layer, source=replace(layer.source, file=maps[0]["file"], maps=maps))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _layer_digest(layer: LayerTransform) -> str:
    for name in {layer.source.file, *(it["file"] for it in layer.source.maps)}:
        check_exists(Path(name), name)
    files = files_of(layer.source)
    stats = [(it.st_size, it.st_mtime_ns) for it in map(Path.stat, files)]
    contents = stats if sum(size for size, _ in stats) > MOST_BYTES else [*map(_file_digest, files)]
    reading = chosen_fields(layer, "source", "span"), chosen_fields(layer.source, "file", "maps")
    return digest_of_json([contents, reading, layer.source.periods.tolist()])


def layers_digest(sources: Mapping[str, Any], unused_maps: bool = False) -> str | None:
    """Of what the layers' files hold and how they are read, wherever they are.

    None if one cannot be read. With `unused_maps` it covers those beyond the tracks' time too.
    """
    layers = layer_transforms(sources)
    try:
        return digest_of_json([_layer_digest(it if unused_maps else _used(it)) for it in layers])
    except (OSError, InputError):
        return None


def _inputs(run: Run) -> dict[str, Any]:
    return run.attributes(INPUTS) or run.attributes(STUDY)


def layers_options(run: Run) -> Options:
    """What the result LAYERS is made from."""
    return {"files": layers_digest(_inputs(run)["sources"])}


def ignore_changed_layers(run: Run) -> None:
    """Let nothing count as current that was made from layers' files which have changed since.

    Files that are out of reach, as when a run was copied from a cluster, count as unchanged.
    """
    if LAYERS in run.records:
        now = layers_options(run)
        if now["files"] and now != run.records[LAYERS].options:
            del run.records[LAYERS]


def take_up_inputs(run: Run, study: Study) -> None:
    """Store what differs in a study that is the run's own in all that its fit uses."""
    stored = _inputs(run)
    now = json.loads(json.dumps(inputs_attributes(study)))
    now["patterns"] = now["patterns"] or stored.get("patterns", {})
    lacking = run.first_study.tracks[0].positions is None  # format 1 kept only the cells
    located = study.tracks[0].positions is not None
    gains_positions = located and run.study.tracks[0].positions is None
    if gains_positions or any(stored.get(key) != value for key, value in now.items()):
        with staged(run.overlay or run.folder) as new:
            group = create_group(new / INPUTS)
            group.update_attributes(now)
            if lacking:
                write_positions(group, study if located else run.study)
            store_result(run, INPUTS, new / INPUTS, {STUDY: run.records[STUDY].digest}, {}, "fit")
    ignore_changed_layers(run)


def follow_layers(run: Run, say: Callable[[str], None]) -> None:
    """Take up the maps that a run's dated layers have gained or lost outside the tracks' time."""
    study = run.study
    if study.series:
        try:
            study = relocated(study, _inputs(run).get("patterns", {}))
        except InputError as error:
            say(f"The run goes on with the dated maps that it knew. {error}")
        take_up_inputs(run, study)
    else:
        ignore_changed_layers(run)


def link_earlier_results(run: Run, records: Records) -> Records:
    """The records of an earlier format, which did not note what its simulations were made from.

    They were made from the layers as those are now if no file has been touched since. Otherwise
    their commands make them again.
    """
    options, linked = layers_options(run), dict(records)
    layers = Record.of({STUDY: records[STUDY].digest}, options, {}, "simulate")
    for name in records.keys() & {SIMULATIONS, HINDCAST}:
        made = (run.store / name / "zarr.json").stat().st_mtime
        files = (
            it
            for own in layer_transforms(_inputs(run)["sources"])
            for it in files_of(_used(own).source)
        )
        if options["files"] and all(file.stat().st_ctime <= made for file in files):
            made_from = {**records[name].made_from, LAYERS: layers.digest}
            linked |= {LAYERS: layers, name: replace(records[name], made_from=made_from)}
        else:
            linked[name] = replace(records[name], options=None)
    return linked
