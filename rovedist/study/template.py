"""The text of a new study file."""

from collections.abc import Mapping
from typing import Any

import tomli_w

from rovedist.durations import format_duration
from rovedist.study.defaults import Defaults
from rovedist.study.layers.rare_classes import FEWEST_STEPS
from rovedist.study.study_file import ColumnsTable
from rovedist.study.tracks.schedule import TOLERANCE


def _value(value: Any) -> str:
    """TOML on one line, whatever the user's text holds."""
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    if isinstance(value, dict):
        return "{ " + ", ".join(_key(key, each) for key, each in value.items()) + " }"
    return tomli_w.dumps({"v": value}).removeprefix("v = ").strip()


def _key(key: str, value: Any, comment: str = "") -> str:
    name = tomli_w.dumps({key: 0}).removesuffix(" = 0\n")
    return f"{name} = {_value(value)}" + (f"  # {comment}" if comment else "")


def study_text(table: Mapping[str, Any], found: Defaults, meets_edge: bool = False) -> str:
    """A commented study file. `table` has what the user gave, and `found` what the files showed."""
    cell = int(found.cell) if found.cell.is_integer() else found.cell
    sections = [
        [
            "# Paths are relative to this file. A line that starts with # is switched off.",
            "# `rovedist check` on this file shows what will be fitted.",
        ],
        _tracks(table["tracks"], found),
        _columns(table["tracks"].get("columns", {}), found),
        ["[grid]", _key("cell", cell, f"metres; the usual step is {found.usual_step:,.0f} m")],
        _layers(table["layers"], found),
        _model(list(table["layers"]), found, meets_edge),
    ]
    return "\n\n".join("\n".join(lines) for lines in sections) + "\n"


def _tracks(given: Mapping[str, Any], found: Defaults) -> list[str]:
    lines = ["[tracks]", _key("files", given["files"])]
    if found.own_crs and "crs" not in given:
        lines.append("# The track files name their own reference system.")
    elif found.crs is None:
        lines.append('# crs = "EPSG:32633"  # without it, x and y are plain metres')
    elif found.assumed_crs:
        lines.append(_key("crs", found.crs, "CHECK: inferred from where the fixes lie"))
    else:
        lines.append(_key("crs", found.crs))
    if found.interval is None:
        lines.append('# interval = "6h"  # CHECK: set the time between rows; the files lack it')
    else:
        usual = ", ".join(f"{format_duration(gap)} ({n:g})" for gap, n in found.rhythms.items())
        comment = usual and f"usual time between fixes (animals): {usual}"
        lines.append(_key("interval", format_duration(found.interval), comment))
    if lost := found.without_steps:
        gaps = " or ".join(map(format_duration, sorted({each["usual_gap"] for each in lost})))
        lines.append(
            f"# CHECK: {sum(each['fixes'] for each in lost):,} fixes, mostly {gaps} apart, give no "
            "steps at this interval; `check` gives the dates."
        )
    passed = ("sheet", "encoding", "decimal", "date_order", "deployments", "animals", "covariates")
    lines += [_key(key, given[key]) for key in passed if key in given]
    if found.timed:
        tolerance = format_duration(round(TOLERANCE * (found.interval or 3600)))
        lines += [
            _timezone(given.get("timezone"), found.assumed_utc),
            f'# tolerance = "{tolerance}"  # how far a fix may be from its scheduled time',
        ]
        if "deployments" not in given:
            lines.append('# deployments = "deployments.csv"  # columns: animal, collar, start, end')
    if "animals" not in given:
        lines.append('# animals = "animals.csv"  # columns: animal, and groups such as sex')
    if "covariates" not in given:
        lines.append('# covariates = ["temperature"]  # numeric columns, to cross with layers')
    lines.append("# filter = { DOP = { max = 10 } }  # keeps the rows that pass, by any column")
    lines.append("# max_speed = 10  # km/h; fixes that need a faster move are dropped")
    if found.off_map:
        lines.append(f"# CHECK: {found.off_map:,} fixes are off the layers. To leave them out:")
        return [*lines, '# drop = ["off_map"]']
    return [*lines, '# drop = ["off_map", "no_data", "beyond_max_step"]  # instead of stopping']


def _timezone(given: str | None, assumed: bool) -> str:
    """The line of the time zone. An assumed one is commented out, so `check` points it out."""
    comment = "of times that do not give their own"
    if assumed:
        comment = 'CHECK: the times name no zone; confirm UTC, or give one like "Europe/Rome"'
    return ("" if given else "# ") + _key("timezone", given or "UTC", comment)


def _columns(given: Mapping[str, Any], found: Defaults) -> list[str]:
    columns = {role: name for role, name in found.columns.items() if role != "outlier"}
    columns.update(given)
    lines = [_key(role, columns[role]) for role in ColumnsTable.model_fields if role in columns]
    if "x" not in columns or "y" not in columns:
        lines = [line for line in lines if line[:2] not in ("x ", "y ")]
    if "animal" not in columns:
        lines.append('# animal = "name"  # without it, each collar or file is one animal')
    return ["[tracks.columns]", *lines]


def _layers(files: Mapping[str, Any], found: Defaults) -> list[str]:
    lines = ["[layers]"]
    for name, given in files.items():
        codes = found.codes.get(name)
        if name not in found.codes or "kind" in given:
            areas = name not in found.codes and not given.keys() & {"kind", "field"}
            lines.append(
                _key(
                    name,
                    given,
                    '1 inside the polygons; or set field = "...", or kind = "distance"' * areas,
                )
            )
        elif codes is None:
            lines.append(_key(name, {**given, "kind": "continuous"}))
        elif set(codes) <= {0, 1}:
            lines.append(_key(name, given, "0/1"))
        else:
            listed = ", ".join(f"{code:.0f}" for code in codes)
            lines.append(f'# CHECK: {listed} look like classes; if not, set kind = "continuous".')
            layer = {**given, "kind": "categorical"}
            if own := found.own_classes.get(name):
                lines.append(
                    f"# CHECK: classes that fewer than {FEWEST_STEPS} steps end in are merged as "
                    '"other". Group them by meaning if you can.'
                )
                layer["groups"] = {f"{code:.0f}".replace("-", "minus"): [int(code)] for code in own}
            lines.append(_key(name, layer))
    return [
        *lines,
        "# Other ways to make a layer:",
        '# steepness = { file = "elevation.tif", kind = "slope" }',
        '# cover = { file = "land.tif", classes = [41, 42], window = 325 }  # share within 325 m',
        '# land = { file = "land.tif", kind = "categorical", groups = { wood = [41, 42] } }',
        '# ndvi = { files = "ndvi/*.tif" }  # a map for each date',
        '# road = { file = "roads.gpkg", kind = "distance", log = true }',
        "",
        "# [periods]",
        '# winter = { from = "12-15", to = "03-31" }',
    ]


_EDGE = [
    "# CHECK: the animals come close to land without data. Is that a fence or the sea?",
    '# If so, set "barrier". If the layers merely end there, use wider ones, or keep "open",',
    "# which takes that land as average habitat.",
    'edge = "open"',
    "",
]


def _model(layers: list[str], found: Defaults, meets_edge: bool) -> list[str]:
    return [
        "[model]",
        _key("habitat", layers, 'add a square, as in "slope^2", to find a preferred value'),
        '# "s(slope)" is a smooth curve. Cross a layer with night, twilight, daily (solar time),',
        '# a period, a covariate or a layer, as in "road:night".',
        "",
        *(_EDGE if meets_edge else []),
        '# burn_in = "0d"  # for released animals; left unset, the fit chooses one',
        '# memories = ["reference", "working"]  # the paper\'s; unset, the fit may add "lasting"',
        "# memories = []  # habitat alone",
        '# learning = "saturating"  # or "linear"',
        "# turning = true  # persistence of direction",
        "# random = []  # a pooled fit; by default, 5 animals or more differ in habitat selection",
        "# states = 2  # hidden states with short and long steps",
        f"# max_step is 1.5 times the longest step ({found.longest_step:,.0f} m) unless set here.",
        "",
        "# [model.by]  # a value for each level of night, a period or a column of tracks.animals",
        '# sex = ["reference_decay"]',
        "",
        "# [model.fixed]",
        "# step_shape = 1",
        "",
        "# [model.bounds]",
        "# reference_decay = [0.001, 0.5]",
    ]
