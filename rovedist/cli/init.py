"""rovedist init"""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from rovedist.cli.common import Command, json_option, named_values, print_json
from rovedist.errors import InputError
from rovedist.tomlfile import read_toml

_OPTIONS = {
    r"tracks\.columns": "--column ROLE=NAME",
    r"tracks\.crs": "--crs",
    r"tracks\.interval": "--interval",
    r"tracks\.deployments": "--deployments",
    "timezone": "--timezone",
    r"(?<!layer )(?<!or )date_order": "--date-order",
    "layer date_order": "--layer-key NAME.date_order=dmy",
    r"encoding under \[tracks": "--encoding",
    "layer its encoding": "--layer-key NAME.encoding=...",
    "decimal =": "--decimal",
    r"tracks\.sheet": "--sheet",
    "band = ": "--layer-key NAME.band=1",
    "set variable": "--layer-key NAME.variable=...",
    "as in layer = ": "--layer-key NAME.layer=...",
    "names no reference system": "--layer-key NAME.crs=EPSG:...",
}
"""The option that stands in for a key which a message asks for, while there is no study file."""

_LAYER_KEYS = ("band", "variable", "crs", "layer", "field", "kind", "date_order", "encoding")


@click.command("init", cls=Command)
@click.argument("tracks", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--layer",
    "layers",
    multiple=True,
    callback=named_values,
    metavar="NAME=FILE",
    help="A raster, a vector file, or dated rasters such as 'ndvi/*.tif'.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default="study.toml",
    show_default=True,
    metavar="STUDY",
)
@click.option(
    "--deployments",
    metavar="FILE",
    help="A table of who wore which collar when: animal, collar, start, end.",
)
@click.option(
    "--animals", metavar="FILE", help="A table with a row for each animal: animal, sex and so on."
)
@click.option(
    "--covariate",
    "covariates",
    multiple=True,
    metavar="COLUMN",
    help="A numeric column of the tracks.",
)
@click.option("--interval", help="Time between the fixes to fit, such as 6h.")
@click.option("--crs", help="The coordinates' reference system, such as EPSG:32633.")
@click.option(
    "--column",
    "columns",
    multiple=True,
    callback=named_values,
    metavar="ROLE=NAME",
    help="The column of animal, collar, x, y, time, date, year, hour and so on; false for none.",
)
@click.option("--timezone", help="The zone of times that give none, such as Europe/Rome.")
@click.option("--date-order", metavar="dmy|mdy|ymd", help="The order in a date like 01/02/2024.")
@click.option("--decimal", metavar=".|,", help="The coordinates' decimal mark.")
@click.option("--sheet", help="The workbook's sheet, or the GIS file's layer, of the fixes.")
@click.option("--encoding", help="The track files' encoding if not UTF-8, such as windows-1252.")
@click.option(
    "--layer-key",
    "layer_keys",
    multiple=True,
    callback=named_values,
    metavar="NAME.KEY=VALUE",
    help=f"One of a layer's {', '.join(_LAYER_KEYS)}, such as ndvi.band=2.",
)
@json_option
def command(
    tracks: Sequence[Path],
    layers: dict[str, str],
    out: Path,
    columns: dict[str, str],
    layer_keys: dict[str, str],
    covariates: Sequence[str],
    as_json: bool,
    **keys: str | None,
) -> None:
    """Look at TRACKS and the layers, and write a study file for them."""
    from rovedist.commands.init import init

    tables: dict[str, dict[str, Any]] = {name: {"file": file} for name, file in layers.items()}
    for target, value in layer_keys.items():
        name, _, key = target.rpartition(".")
        if name not in tables or key not in _LAYER_KEYS:
            raise InputError(
                f"--layer-key {target}: give a layer's name and one of {', '.join(_LAYER_KEYS)}"
            )
        tables[name][key] = int(value) if value.isdecimal() and key == "band" else value
    named = {role: name.lower() != "false" and name for role, name in columns.items()}
    try:
        init(tracks, tables, out, columns=named, covariates=list(covariates), **keys)
    except InputError as error:
        options = [option for key, option in _OPTIONS.items() if re.search(key, str(error))]
        if not options:
            raise
        raise InputError(f"{error}\nWith init, use {' and '.join(options)}.") from None
    if as_json:
        print_json({"study": str(out), "interval": read_toml(out)["tracks"].get("interval")})
        return
    click.echo(f"Wrote {out}. Read its lines marked CHECK, then run:")
    click.echo(f"  rovedist check {shlex.quote(str(out))}")
