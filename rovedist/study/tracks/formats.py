"""What is known of each vendor's and database's files. docs/data.md lists those that are tested."""

from collections.abc import Iterable
from dataclasses import dataclass

from rovedist.study.tables.names import plain


@dataclass(frozen=True)
class Flag:
    """Columns whose values can say that a row is dropped for `reason`.

    `values` is a pattern for the whole of a value, in lower case and without punctuation. With
    `good` it gives the values to keep, and no row is dropped unless some row has one of them.
    """

    columns: tuple[str, ...]
    reason: str
    values: str
    good: bool = False


@dataclass(frozen=True)
class Format:
    """What is known of one vendor's files.

    Columns go by their plain names. `collar` and `flags` count in a file of any format, since
    users merge and trim files; the rest only in one that has a column of `known_by`.

    `utc`: its times are UTC without saying so. `unnamed_undeployed`: a row without an animal is
    from a collar that no animal wore. `not_animals` look like an animal's name but are none, and
    `not_times` like a time of day.
    """

    name: str
    known_by: tuple[str, ...] = ()
    collar: tuple[str, ...] = ()
    flags: tuple[Flag, ...] = ()
    utc: tuple[str, ...] = ()
    unnamed_undeployed: bool = False
    not_animals: tuple[str, ...] = ()
    not_times: tuple[str, ...] = ()


_YES, _NO = "yes|y|true|t|1", "no|n|false|f|0"
_TWO_D = r"(gps|val|valgps|succeeded|fix)?[12]d(v|v?fix.*|gps|only|leastsquares)?"
_NO_FIX = (
    r"no(fix|gps|sats?|satellites|signal|position|solution).*|notenoughsat.*|(gps)?timeout.*"
    r"|invalid.*|notvalid|badfix"
)
_FAILED = _NO_FIX + r"|no|bad|fail.*|unresolved.*|unsuccessful"
_FIX_TYPES = (
    *("fixtype", "fixstatus", "fixquality", "fix", "fixmode", "typeoffix", "gpsfix", "gpsstatus"),
    *("gpsfixtype", "gpsfixtyperaw", "nav", "navigation", "fixattempt", "gpsfixattempt"),
    *("2d3d", "dimension", "fixdimension"),
)
_DIMENSIONS = ("2d3d", "dimension", "fixdimension", "fixtype", "gpsfixtype", "eobstypeoffix")

FORMATS = (
    Format(
        "any",
        collar=("loggerid", "logger", "deviceinfoserial", "collarserial", "collarnumber"),
        flags=(
            Flag((*_FIX_TYPES, "status"), "2d_fix", _TWO_D),
            Flag(("status",), "invalid_fix", _NO_FIX),  # "failed" may be said of a nest there
            Flag(_FIX_TYPES, "invalid_fix", _FAILED),
            Flag(("valid", "isvalid", "validfix", "fixvalid", "gpsvalid"), "invalid_fix", _NO),
            Flag(("predeployment", "predeploymentdata"), "predeployment", _YES),
        ),
    ),
    Format(
        "Movebank",
        known_by=(
            *("locationlong", "individuallocalidentifier", "taglocalidentifier"),
            *("deployondate", "deployontimestamp"),
        ),
        flags=(
            Flag(("sensortype", "sensortypeid"), "not_gps", "gps|gnss|653", good=True),
            Flag(("eobsstatus",), "invalid_fix", "[bcd]"),
        ),
        utc=("timestamp", "deployondate", "deployontimestamp"),
        unnamed_undeployed=True,
        not_animals=("individualtaxoncanonicalname", "studyname", "studyid", "sensortypeid"),
    ),
    Format("EuroDeer", known_by=("gpssensorsid",), unnamed_undeployed=True),
    Format(
        "Telonics",
        known_by=("gpsfixattempt", "acquisitionstarttime"),
        collar=("ctn",),
        not_animals=("satellitename",),
    ),
    Format(
        "ATS, e-obs and Vectronic",
        known_by=("julianday",),
        flags=(Flag(_DIMENSIONS, "2d_fix", "2"),),
        not_times=("fixtime",),
    ),
)

COLLARS = tuple(name for each in FORMATS for name in each.collar)
FLAGS = tuple(flag for each in FORMATS for flag in each.flags)


def format_of(header: Iterable[str]) -> Format:
    """What holds for a file with these columns, which may be from several formats."""
    plains = set(map(plain, header))
    found = [each for each in FORMATS if plains.intersection(each.known_by)]
    return Format(
        ", ".join(each.name for each in found),
        utc=tuple(name for each in found for name in each.utc),
        unnamed_undeployed=any(each.unnamed_undeployed for each in found),
        not_animals=tuple(name for each in found for name in each.not_animals),
        not_times=tuple(name for each in found for name in each.not_times),
    )
