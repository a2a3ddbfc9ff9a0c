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
from rovedist.study.layers.opening import open_file
from rovedist.study.layers.relocated import relocated
from rovedist.study.layers.source import Source
from rovedist.study.layers.sources import files_of
from rovedist.study.paths import check_exists
from rovedist.study.study import Study

MOST_BYTES = 2**29
"""A layer with more is known by its files' sizes and dates, since reading it would take long."""
VIEWERS_FILES = (".aux.xml", ".ovr")
"""A GIS writes statistics and overviews into these when it only shows a raster."""


def _used(layer: LayerTransform) -> LayerTransform:
    """Without the dated maps that no step of the tracks uses."""
    if not layer.span:
        return layer
    maps = layer.source.maps[layer.span[0] : layer.span[1] + 1]
    return replace(layer, source=replace(layer.source, file=maps[0]["file"], maps=maps))


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _declared(source: Source) -> list[str]:
    """What GDAL makes of a raster's file and its side files, but for statistics of its values."""
    with open_file(source) as file:
        bands = [file.info(band) for band in range(1, file.count + 1)]
        tags = [
            sorted(it for it in band.tags.items() if "statistics_" not in it[0]) for band in bands
        ]
        return [*map(repr, (file.crs, file.affine[:6], [band[:-1] for band in bands], tags))]


def _layer_digest(layer: LayerTransform) -> str | None:
    source = layer.source
    rasters = {it.file: it for it in map(source.at, range(len(source.maps)))} or {"": source}
    try:
        check_exists(Path(source.file), source.file)
        declared = [] if source.vector else [*map(_declared, rasters.values())]
        files = [it for it in files_of(source) if not it.name.lower().endswith(VIEWERS_FILES)]
        stats = [(it.st_size, it.st_mtime_ns) for it in map(Path.stat, files)]
        is_large = sum(size for size, _ in stats) > MOST_BYTES
        contents = stats if is_large else [*map(_file_digest, files)]
    except (OSError, InputError):
        return None
    reading = chosen_fields(layer, "source", "span"), chosen_fields(source, "file", "maps")
    return digest_of_json([contents, declared, reading, source.periods.tolist()])


def layer_digests(sources: Mapping[str, Any], unused_maps: bool = False) -> dict[str, str | None]:
    """By layer: a digest of what its files hold and how they are read, wherever they are.

    None if they cannot be read. With `unused_maps` it covers those beyond the tracks' time too.
    """
    layers = layer_transforms(sources)
    return {it.source.layer: _layer_digest(it if unused_maps else _used(it)) for it in layers}


def _inputs(run: Run) -> dict[str, Any]:
    return run.attributes(INPUTS) or run.attributes(STUDY)


def layers_options(run: Run) -> Options:
    """What the result LAYERS is made from."""
    return layer_digests(_inputs(run)["sources"])


def ignore_changed_layers(run: Run, say: Callable[[str], None] = lambda _: None) -> None:
    """Let nothing count as current that was made from layers' files which have changed since.

    Files that are out of reach, as when a run was copied from a cluster, count as unchanged.
    """
    if LAYERS not in run.records:
        return
    before, then = run.results, run.records[LAYERS].options or {}
    changed = [it for it, now in layers_options(run).items() if now and then[it] not in (None, now)]
    if changed:
        run.outdated.add(run.records[LAYERS].digest)
    if lost := before.keys() - run.results.keys() - {LAYERS}:
        commands = " and ".join(sorted({f"`{before[name].command}`" for name in lost}))
        say(
            f"The files of layer {' and '.join(changed)} have changed, so {commands} must be run "
            "again, unless the change is undone."
        )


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


def follow_layers(run: Run, say: Callable[[str], None]) -> None:
    """Take up the maps that a run's dated layers have gained or lost outside the tracks' time."""
    study = run.study
    if study.series:
        try:
            study = relocated(study, _inputs(run).get("patterns", {}))
        except InputError as error:
            say(f"The run goes on with the dated maps that it knew. {error}")
        take_up_inputs(run, study)
    ignore_changed_layers(run, say)


def link_earlier_results(run: Run, records: Records) -> Records:
    """The records of an earlier format, which did not note what its simulations were made from.

    They count until a layer changes, but their commands make them again.
    """
    earlier = records.keys() & {SIMULATIONS, HINDCAST}
    if not earlier:
        return records
    layers = Record.of({STUDY: records[STUDY].digest}, layers_options(run), {}, "simulate")
    linked = records | {LAYERS: layers}
    for name in earlier:
        made_from = {**records[name].made_from, LAYERS: layers.digest}
        linked[name] = replace(records[name], made_from=made_from, options=None)
    return linked
