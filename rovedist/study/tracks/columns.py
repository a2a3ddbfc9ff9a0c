"""Which column is which, in the files of Movebank, Vectronic, Lotek, EuroDeer, amt and others."""

import re
from collections.abc import Sequence
from functools import partial

from rovedist.errors import InputError
from rovedist.study.study_file import ColumnsTable
from rovedist.study.tables.names import ZONE, find, plain, zone_of
from rovedist.study.tables.reader import Wanted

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
FLAGS = {
    "visible": "visible",
    "manuallymarkedoutlier": "outlier",
    "outlier": "outlier",
    "isoutlier": "outlier",
    "algorithmmarkedoutlier": "algorithm_outlier",
    "importmarkedoutlier": "import_outlier",
    "gpsvaliditycode": "validity_code",
}


def track_columns(spec: ColumnsTable) -> Wanted:
    """What to look for in a track file, given the columns that the study file names."""

    def is_header(header: Sequence[str]) -> bool:
        if spec.x and spec.y:
            return bool(_named(header, spec.x) and _named(header, spec.y))
        return has_coordinates(header)

    advice = "no coordinate columns were recognised; name them with x and y under [tracks.columns]."
    if spec.x:
        advice = f"tracks.columns names {spec.x!r} and {spec.y!r}, but it does not have both."
    sheets = "choose one with tracks.sheet, or save each as a file of its own"
    return Wanted(is_header, partial(_pick, spec), advice, sheets)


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
    exact = [index for index, each in enumerate(header) if each.strip() == name.strip()]
    return exact or [index for index, each in enumerate(header) if plain(each) == plain(name) != ""]


def _coordinate_pairs(header: Sequence[str]) -> list[tuple[int, int]]:
    plains = [plain(name) for name in header]
    latitudes = [j for j, name in enumerate(plains) if LATITUDE.fullmatch(name)]
    pairs = [
        (i, j) for i, name in enumerate(plains) if LONGITUDE.fullmatch(name) for j in latitudes
    ]
    for i, name in enumerate(plains):
        east = _EASTING.fullmatch(name)
        # Movebank derives its UTM columns from the degrees, in a zone that can change by row.
        derived = name == "utmeasting" and "locationlong" in plains
        if east and _SUFFIX.fullmatch(east[3]) and not derived:
            north = {"x": "y", "easting": "northing", "east": "north"}[east[2]]
            partner = (east[1] or "") + north + east[3]
            pairs += [(i, j) for j, other in enumerate(plains) if other == partner]
    return pairs


def _time_columns(header: Sequence[str]) -> dict[str, int | None]:
    """UTC before unmarked before local; then a full stamp before a date and a time of day."""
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


def _pick(spec: ColumnsTable, header: Sequence[str]) -> dict[str, int]:
    roles = {
        "animal": find(header, ANIMAL),
        "collar": find(header, COLLAR),
        **_time_columns(header),
    }
    if spec.x is None:
        advice = "Choose with x and y under [tracks.columns], and give their system as tracks.crs."
        roles["x"], roles["y"] = coordinate_pair(header, advice)
    if spec.outlier is not False:
        roles |= {FLAGS[name]: i for i, name in enumerate(map(plain, header)) if name in FLAGS}
    if "visible" in roles:  # Movebank's verdict, in which a person may have overruled a filter
        roles["algorithm_outlier"] = roles["import_outlier"] = None
    if spec.date and spec.time is None and roles.get("date") is None:
        clock = roles["time"] is not None and ZONE.sub("", plain(header[roles["time"]])) in CLOCK
        roles["time"] = roles["time"] if clock else None
    elif spec.time and roles.get("date") is None and roles["time"] is not None:
        roles["date"] = roles["time"]
    for role, name in spec:
        if name is False:
            roles[role] = None
        elif name is not None:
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
    return {role: index for role, index in roles.items() if index is not None}
