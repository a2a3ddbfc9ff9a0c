"""The study file: its keys and what each may hold. docs/study-file.md describes them."""

import difflib
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from rovedist.durations import parse_duration
from rovedist.errors import InputError
from rovedist.model.parameters import Edge, Learning, Memory
from rovedist.study.optimiser import Optimiser
from rovedist.tomlfile import flatten


def _keyword(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def _number(value: Any) -> Any:
    if isinstance(value, bool | str):
        raise ValueError(f"must be a plain number without quotes or unit, not {value!r}")
    return value


def _burn_in(value: Any) -> float:
    if re.search(r"\d\s*m\b", str(value), re.IGNORECASE):
        raise ValueError(f'{value!r} may be minutes or months; write it in days, like "30d"')
    return 0.0 if str(value) == "0" else parse_duration(value)


def _crs(value: Any) -> str:
    import pyproj  # slow to import, and a file need not name a system

    text = f"EPSG:{value}" if isinstance(value, int) else str(value).strip()
    try:
        crs = pyproj.CRS(text)
    except pyproj.exceptions.CRSError:
        crs = None
    if crs is None or not (crs.is_projected or crs.is_geographic):
        raise ValueError(f'{value!r} is not a map reference system; write it like "EPSG:32633"')
    return text


def _zone(value: str) -> str:
    """An IANA name in its own spelling, or an offset as +HH:MM."""
    text = value.strip().lower()
    if offset := re.fullmatch(r"(?:utc|gmt)? ?([+-])(0?\d|1[0-4])(?::?([0-5]\d))?", text):
        return f"{offset[1]}{int(offset[2]):02}:{offset[3] or '00'}"
    names = {"utc": "UTC"} if text == "utc" else {n.lower(): n for n in available_timezones()}
    if text not in names:
        raise ValueError(f'{value!r} is not a time zone; write "UTC", "Europe/Rome" or "+01:00"')
    return names[text]


def _encoding(name: str) -> str:
    try:
        "a".encode(name)
    except (LookupError, ValueError):
        raise ValueError(f'{name!r} is not an encoding; write it like "windows-1252"') from None
    return name


def _layer_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .-]*", name):
        raise ValueError("a name may hold only letters, digits, spaces and _ . -")
    return name


def _code(value: Any) -> int | str:
    """A raster's class code, or a value of a vector layer's field."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1:
        raise ValueError(f"class codes must be whole numbers, not {value!r}")
    return int(value)


def _day_of_year(value: Any) -> str:
    found = re.fullmatch(r"-*(\d\d?)[-/.](\d\d?)", str(value).strip())
    with suppress(ValueError):
        if found and "-" in found[0]:
            return f"{date(2000, int(found[1]), int(found[2])):%m-%d}"
    raise ValueError(f'{value!r} is not a month and day; write the 15th of December as "12-15"')


def _dates(value: Any) -> list[date]:
    """The dates in a list, without any time of day."""
    try:
        return [date.fromisoformat(str(it)[:10]) for it in _listed(value)]
    except (TypeError, ValueError):
        raise ValueError("must be a list of dates, like [2021-11-08, 2021-11-15]") from None


def _flat(value: Any) -> Any:
    return flatten(value) if isinstance(value, dict) else value


Word = BeforeValidator(_keyword)
Listed = BeforeValidator(_listed)
Number = Annotated[float, BeforeValidator(_number)]
Finite = Annotated[Number, Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0, le=1e8)]
Count = Annotated[int, BeforeValidator(_number)]
Duration = Annotated[float, BeforeValidator(parse_duration)]
Text = Annotated[str, BeforeValidator(lambda v: str(v) if type(v) is int else v)]
Value = Annotated[str, BeforeValidator(lambda v: str(v) if isinstance(v, int | float) else v)]
Moment = Annotated[str, BeforeValidator(str)]
File = Annotated[str, Field(pattern=r"^[^\x00]+$")]
Crs = Annotated[str, BeforeValidator(_crs)]
Encoding = Annotated[str, AfterValidator(_encoding)]
Name = Annotated[str, AfterValidator(_layer_name)]
Code = Annotated[Any, AfterValidator(_code)]
Codes = Annotated[list[Code], Listed, Field(min_length=1)]


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class ColumnsTable(_Table):
    """The columns that the user names. False says that the files have no such column."""

    animal: str | bool | None = None
    collar: str | bool | None = None
    x: str | None = None
    y: str | None = None
    time: str | bool | None = None
    date: str | bool | None = None
    year: str | bool | None = None
    month: str | bool | None = None
    day: str | bool | None = None
    day_of_year: str | bool | None = None
    hour: str | bool | None = None
    minute: str | bool | None = None
    second: str | bool | None = None
    outlier: str | bool | None = None

    @model_validator(mode="after")
    def _complete(self) -> "ColumnsTable":
        if (self.x is None) != (self.y is None):
            raise ValueError("name both x and y, or neither")
        if any(value is True for _, value in self):
            raise ValueError("give a column's name in quotes, or false; true means nothing")
        return self


class FilterTable(_Table):
    """What a column must hold for its row to be kept."""

    min: Number | None = None
    max: Number | None = None
    keep: Annotated[list[Value], Listed] | None = None
    drop: Annotated[list[Value], Listed] = []

    @model_validator(mode="after")
    def _can_pass(self) -> "FilterTable":
        if not self.model_fields_set:
            raise ValueError("give min, max, keep or drop, as in { max = 5 }")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise ValueError("min is above max")
        return self


Keepable = Literal[
    "not_gps", "predeployment", "invalid_fix", "2d_fix", "placeholder", "stationary", "spike"
]


class TracksTable(_Table):
    files: Annotated[list[File], Listed] = []
    interval: Annotated[Duration, Field(ge=1, le=366 * 86400)]
    tolerance: Duration | None = None
    crs: Crs | None = None
    columns: ColumnsTable = ColumnsTable()
    sheet: Text | None = None
    encoding: Encoding | None = None
    decimal: Literal[".", ","] | None = None
    date_order: Annotated[Literal["dmy", "mdy", "ymd"], Word] | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    start: Moment | None = None
    end: Moment | None = None
    exclude: Annotated[list[Text], Listed] = []
    deployments: File | None = None
    animals: File | None = None
    covariates: Annotated[list[str], Listed] = []
    nodata: dict[str, Annotated[list[Finite], Listed]] = {}
    max_speed: Positive | None = None
    filter: dict[str, FilterTable] = {}
    keep: Annotated[list[Annotated[Keepable, Word]], Listed] = []
    drop: Annotated[
        list[Annotated[Literal["off_map", "no_data", "no_covariate", "beyond_max_step"], Word]],
        Listed,
    ] = []

    @model_validator(mode="after")
    def _consistent(self) -> "TracksTable":
        if self.tolerance is not None and self.tolerance >= self.interval / 2:
            raise ValueError("tolerance must be less than half of interval")
        if unknown := [name for name in self.nodata if name not in self.covariates]:
            raise ValueError(f"nodata has {unknown[0]!r}, which is not in covariates")
        return self


class GridTable(_Table):
    cell: Annotated[Positive, Field(ge=0.01)] | None = None
    crs: Crs | None = None


class PeriodTable(_Table):
    first: Annotated[str, BeforeValidator(_day_of_year), Field(alias="from")]
    last: Annotated[str, BeforeValidator(_day_of_year), Field(alias="to")]


class LayerTable(_Table):
    file: File | None = None
    files: Annotated[list[File], Listed] = []
    dates: Annotated[list[date], BeforeValidator(_dates)] = []
    date_order: Annotated[Literal["dmy", "mdy"], Word] | None = None
    tolerance: Duration | None = None
    encoding: Encoding | None = None
    layer: str | None = None
    field: str | None = None
    log: bool = False
    log_offset: Annotated[Finite, Field(ge=0)] = 0.0
    band: Annotated[Count, Field(ge=1)] | None = None
    variable: str | None = None
    crs: Crs | None = None
    kind: Annotated[Literal["continuous", "categorical", "slope", "distance"], Word] | None = None
    classes: Codes | None = None
    groups: Annotated[dict[Name, Codes], Field(min_length=1)] | None = None
    reference: Text | None = None
    window: Positive | None = None
    resampling: Annotated[Literal["nearest", "mode", "bilinear", "average"], Word] | None = None
    unit: Annotated[str, Field(max_length=40)] | None = None
    nodata: Annotated[list[Finite], Listed] = []
    valid_range: tuple[Finite, Finite] | None = None
    scale: Annotated[Finite, Field(gt=0)] | None = None
    offset: Finite | None = None
    infer: bool = True

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"file": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _consistent(self) -> "LayerTable":
        categorical = self.kind == "categorical" or bool(
            self.field and not (self.kind or self.classes)
        )
        codes = [code for group in (self.groups or {}).values() for code in set(group)]
        if (self.file is None) != bool(self.files):
            raise ValueError('give either file, or files for a dated series, as in "ndvi/*.tif"')
        if not self.field and (
            texts := [it for it in codes + (self.classes or []) if isinstance(it, str)]
        ):
            raise ValueError(f"class codes must be plain numbers without quotes, not {texts[0]!r}")
        if self.log and (categorical or self.classes and not (self.window or self.kind)):
            raise ValueError("classes have no logarithm")
        if self.log_offset and not self.log:
            raise ValueError("log_offset needs log = true")
        if self.classes and self.kind and not (self.kind == "distance" and self.field):
            raise ValueError("classes makes one 0/1 layer and takes no kind; see also groups")
        if (self.groups or self.reference) and not categorical:
            raise ValueError('groups and reference need kind = "categorical"')
        if categorical and self.window:
            raise ValueError("class codes have no mean; use window with classes = [...]")
        if (categorical or self.classes) and self.resampling in ("bilinear", "average"):
            raise ValueError('class codes have no mean; resample by "nearest" or "mode"')
        if self.valid_range and self.valid_range[0] > self.valid_range[1]:
            raise ValueError("valid_range must be [lowest, highest]")
        if len(codes) > len(set(codes)):
            raise ValueError("a class code is in two groups")
        return self


class ModelTable(_Table):
    habitat: Annotated[list[str], Listed] | None = None
    standardize: bool = True
    edge: Annotated[Edge, Word] | None = None
    learning: Annotated[Learning, Word] = "saturating"
    memories: Annotated[list[Annotated[Memory, Word]], Listed] | None = None
    max_step: Positive | None = None
    max_learning_distance: Annotated[Number, Field(ge=0, le=1e8)] | None = None
    burn_in: Annotated[float, BeforeValidator(_burn_in)] | None = None
    bias_correction: bool | None = None
    turning: bool = False
    states: Annotated[Count, Field(ge=1, le=2)] = 1
    by: dict[str, Annotated[list[str], Listed]] = {}
    random: Annotated[list[str], Listed] | None = None
    fixed: Annotated[dict[str, Number], BeforeValidator(_flat)] = {}
    bounds: Annotated[dict[str, tuple[Number, Number]], BeforeValidator(_flat)] = {}


class OptimiserTable(_Table):
    particles: Annotated[Count, Field(ge=2, le=10_000)] = Optimiser.particles
    generations: Annotated[Count, Field(ge=1, le=10_000)] = Optimiser.generations


class StudyFile(_Table):
    tracks: TracksTable
    grid: GridTable = GridTable()
    periods: dict[Name, PeriodTable] = {}
    layers: dict[Name, LayerTable] = {}
    model: ModelTable = ModelTable()
    optimiser: OptimiserTable = OptimiserTable()


_TABLES: dict[str, type[_Table]] = {
    "": StudyFile,
    "tracks": TracksTable,
    "tracks.columns": ColumnsTable,
    "tracks.filter.NAME": FilterTable,
    "grid": GridTable,
    "periods.NAME": PeriodTable,
    "layers.NAME": LayerTable,
    "model": ModelTable,
    "optimiser": OptimiserTable,
}


def parse_study_file(table: Mapping[str, Any], source: str) -> StudyFile:
    """The checked keys of a study file. One InputError lists all that are wrong."""
    try:
        return StudyFile.model_validate(table)
    except ValidationError as failure:
        lines = dict.fromkeys(f"{source}: {_explain(error)}" for error in failure.errors())
        raise InputError("\n".join(lines)) from None


def _explain(error: Mapping[str, Any]) -> str:
    keys = [key for key in error["loc"] if isinstance(key, str) and "[" not in key]
    if keys[:2] == ["tracks", "columns"] and len(keys) > 3:
        return f"{'.'.join(keys[:3])} must be a column's name in quotes"
    name = ".".join(keys)
    if error["type"] == "missing":
        pair = keys[:2] == ["model", "bounds"] or keys[-1] == "valid_range"
        return f"{name} must be [lowest, highest]" if pair else f"{name} is missing"
    if error["type"] == "extra_forbidden" and name in ("tracks.formats", "grid.check_scale"):
        return f"{name} is no longer a key; delete that line"
    if error["type"] == "extra_forbidden":
        table = f"{keys[0]}.NAME" if keys[0] in ("layers", "periods") else ".".join(keys[:-1])
        table = "tracks.filter.NAME" if keys[:2] == ["tracks", "filter"] else table
        return f"{name} is not a known key; {_alternatives(str(error['loc'][-1]), table)}"
    if error["type"] == "value_error":
        return f"{name}: {error['ctx']['error']}"
    if error["type"] == "model_type" and keys[:2] == ["tracks", "filter"]:
        return f'{name} must be like {{ max = 5 }} or {{ keep = ["3D"] }}'
    if error["type"] == "model_type" and keys[0] == "periods":
        return f'{name} must be like {{ from = "12-15", to = "03-31" }}'
    wanted = {
        "model_type": f"a table, [{name}]",
        "tuple_type": "[lowest, highest]",
        "too_long": "[lowest, highest]",
    }
    if error["type"] in wanted:
        return f"{name} must be {wanted[error['type']]}"
    return f"{name} is {error['input']!r}, but {error['msg'].replace('Input should', 'must', 1)}"


def _alternatives(key: str, table: str) -> str:
    known = [it.alias or name for name, it in _TABLES[table].model_fields.items()]
    homes = [name for name, spec in _TABLES.items() if name and key in spec.model_fields]
    if homes:
        return f"it belongs under [{homes[0]}]"
    close = difflib.get_close_matches(key.lower(), known, n=1)
    return f"did you mean {close[0]}?" if close else f"choose from {', '.join(known)}"
