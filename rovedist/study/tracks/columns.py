"""Which column is which, in the files of Movebank, Vectronic, Lotek, EuroDeer, amt and others."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import product

from rovedist.errors import InputError
from rovedist.study.study_file import TracksTable
from rovedist.study.tables.names import ZONE, find, plain, without_unit, zone_of
from rovedist.study.tables.table import Wanted
from rovedist.study.tables.time_parts import PARTS, gives_date, part_columns
from rovedist.study.tracks.flags import FILTER, flag_columns
from rovedist.study.tracks.formats import COLLARS, format_of

ANIMAL = (
    *("animal", "animalid", "animalsid", "individuallocalidentifier", "individual", "individualid"),
    *("animalname", "individualname", "indid", "idanimal", "trackid", "id", "name", "devicename"),
)
COLLAR = (
    *("collar", "collarid", "taglocalidentifier", "tagid", "tag", "deviceid", "gpssensorsid"),
    *("gpssensorscode", "idcollar", "collarserialnumber", "serialnumber"),
)
STAMP = ("timestamp", "acquisitiontime", "datetime", "dateandtime", "acqtime", "fixdatetime", "t")
CLOCK = ("time", "fixtime", "gpstime", "gpsfixtime", "utc", "gmt")
DATE = ("date", "fixdate", "gpsdate")
LONGITUDE = re.compile(r"(location|gps|decimal)?(longitude|long|lon|lng)(dd|deg|wgs84)?")
LATITUDE = re.compile(r"(location|gps|decimal)?(latitude|lat)(dd|deg|wgs84)?")
_EASTING = re.compile(r"(utm|coords?|pos|point|proj|location|gps)?(x|easting|east)(.*)")
_SUFFIX = re.compile(r"\d*|utm\d*[ns]?|coord(inate)?|proj|m|laea|wgs84")
COVARIATE = "covariate "
"""Prefix of the role of a covariate's column."""
PAIR = "#"
"""In the roles of a file's further pairs of coordinates: x#1 and y#1."""

ENCODING_ADVICE = (
    'Save the file as "CSV UTF-8", or give its encoding under [tracks], as in encoding = '
    '"windows-1252".'
)


def track_columns(tracks: TracksTable) -> Wanted:
    """What to look for in a track file, given the columns that the study file names."""
    spec = tracks.columns

    def is_header(header: Sequence[str]) -> bool:
        if spec.x and spec.y:
            return bool(_named(header, spec.x) and _named(header, spec.y))
        return has_coordinates(header)

    advice = "no coordinate columns were recognised; name them with x and y under [tracks.columns]."
    if spec.x:
        advice = f"tracks.columns names {spec.x!r} and {spec.y!r}, but it does not have both."
    sheets = "choose one with tracks.sheet, or save each as a file of its own"
    pick, given = partial(_pick, tracks), partial(_with_own_columns, tracks)
    return Wanted(is_header, pick, advice, sheets, False, tracks.encoding, ENCODING_ADVICE, given)


def _with_own_columns(tracks: TracksTable, own: Mapping[str, str]) -> Wanted:
    """What to look for in a file that names the columns of some roles. The user's names win."""
    named = {role: name for role, name in own.items() if getattr(tracks.columns, role) is None}
    columns = tracks.columns.model_copy(update=named)
    return track_columns(tracks.model_copy(update={"columns": columns}))


def has_coordinates(header: Sequence[str]) -> bool:
    return bool(_coordinate_pairs(header))


def coordinate_pair(header: Sequence[str], advice: str) -> tuple[int, int]:
    """The x and y of a header that has coordinates. `advice` says how to choose among several."""
    pairs = _coordinate_pairs(header)
    if len(pairs) > 1:
        listed = "; ".join(f"{header[x]} and {header[y]}" for x, y in pairs)
        raise InputError(f"there is more than one pair of coordinate columns ({listed}). {advice}")
    return pairs[0]


def _named(header: Sequence[str], name: str) -> list[int]:
    """The columns of this name; failing that, of its plain name; or that but for a unit."""
    spellings: tuple[Callable[[str], str], ...] = str.strip, plain, without_unit
    for spelling in spellings:
        if found := [i for i, each in enumerate(header) if spelling(each) == spelling(name) != ""]:
            return found
    return []


def _coordinate_pairs(header: Sequence[str]) -> list[tuple[int, int]]:
    plains = [plain(name) for name in header]
    latitudes = [j for j, name in enumerate(plains) if LATITUDE.fullmatch(name)]
    pairs = _paired([i for i, name in enumerate(plains) if LONGITUDE.fullmatch(name)], latitudes)
    for i, name in enumerate(plains):
        east = _EASTING.fullmatch(name)
        # Movebank derives its UTM columns from the degrees, in a zone that can change by row.
        derived = name == "utmeasting" and "locationlong" in plains
        if east and _SUFFIX.fullmatch(east[3]) and not derived:
            north = {"x": "y", "easting": "northing", "east": "north"}[east[2]]
            partner = (east[1] or "") + north + east[3]
            pairs += [(i, j) for j, other in enumerate(plains) if other == partner]
    return pairs


def _paired(xs: list[int], ys: list[int]) -> list[tuple[int, int]]:
    """Each x with its y if there are as many of each; else every x with every y."""
    return list(zip(xs, ys, strict=True) if len(xs) == len(ys) else product(xs, ys))


def _time_columns(header: Sequence[str]) -> dict[str, int | None]:
    """The time and date columns. UTC comes before unmarked and local, and a whole stamp first."""
    cores = [ZONE.sub("", plain(name)) or plain(name) for name in header]
    zones = [zone_of(name) for name in header]

    def among(names: Sequence[str], zone: str | None) -> int | None:
        return find([c if z == zone else "" for c, z in zip(cores, zones, strict=True)], names)

    for zone in ("utc", None, "local"):
        time = among((*STAMP, *CLOCK), zone)
        if time is not None:
            dates = (among(DATE, zone), among(DATE, None))
            return {"time": time, "date": next((d for d in dates if d is not None), None)}
    days = (among(DATE, "utc"), among(DATE, None), among(DATE, "local"))
    return {"time": next((day for day in days if day is not None), None)}


def _parts(header: Sequence[str], time: int | None) -> dict[str, int]:
    """The parts of a time, unless a column has the whole of it."""
    whole = time is not None and ZONE.sub("", plain(header[time])) in STAMP
    return part_columns(header) if not whole else {}


def _pick(tracks: TracksTable, header: Sequence[str]) -> dict[str, int]:
    spec, others = tracks.columns, format_of(header).not_times
    roles = {
        "animal": find(header, ANIMAL),
        "collar": find(header, COLLAR + COLLARS * (spec.animal is not False)),
        **_time_columns(["" if plain(name) in others else name for name in header]),
    }
    roles |= _parts(header, roles["time"])
    pairs = _coordinate_pairs(header)
    if spec.x and spec.y:
        pairs = _paired(_named(header, spec.x), _named(header, spec.y))
    for number, (x, y) in enumerate(pairs):
        suffix = f"{PAIR}{number}" if number else ""
        roles["x" + suffix], roles["y" + suffix] = x, y
    if spec.outlier is not False:
        roles |= flag_columns(header)
    for column in tracks.filter:
        roles[FILTER + column] = next(iter(_named(header, column)), None)
    for column in tracks.covariates:
        if len(matches := _named(header, column)) != 1:
            raise InputError(
                f"tracks.covariates has {column!r}, but {len(matches)} columns have that name. The "
                f"columns are {', '.join(header)[:1000]}."
            )
        roles[COVARIATE + column] = matches[0]
    if spec.date and spec.time is None and roles.get("date") is None:
        clock = roles["time"] is not None and ZONE.sub("", plain(header[roles["time"]])) in CLOCK
        roles["time"] = roles["time"] if clock else None
    elif spec.time and roles.get("date") is None and roles["time"] is not None:
        roles["date"] = roles["time"]
    for role, name in spec:
        if name is False:
            roles[role] = None
        elif name is not None and role not in ("x", "y"):
            matches = _named(header, name)
            if len(matches) != 1:
                raise InputError(
                    f"tracks.columns.{role} is {name!r}, but {len(matches)} columns have that "
                    f"name. The columns are {', '.join(header)}."
                )
            roles[role] = matches[0]
    if roles["time"] in (None, roles.get("date")):
        date = roles.pop("date", None)
        roles["time"] = None if spec.time is False else date
    if roles["x"] == roles["y"]:
        raise InputError("x and y under [tracks.columns] name the same column")
    found = {role: index for role, index in roles.items() if index is not None}
    if "hour" not in found:
        found = {role: i for role, i in found.items() if role not in ("minute", "second")}
    # A year or an hour alone makes no time. A column that was named as the time is no part of it.
    usable = gives_date([*found]) or {"time", "hour"} <= found.keys()
    if usable and spec.time and found["time"] in (found.get(part) for part in PARTS):
        del found["time"]
    return {role: index for role, index in found.items() if usable or role not in PARTS}
