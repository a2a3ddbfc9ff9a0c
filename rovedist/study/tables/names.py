"""Column names, as they are compared."""

import re
from collections.abc import Sequence

ZONE = re.compile(r"utc|gmt|lmt|local")


def plain(name: str) -> str:
    """A name in lower case, without punctuation, units, or a dBase type such as `,N,12,7`."""
    name = re.sub(r",[a-z](,\d+){0,2}$", "", name.strip().casefold())
    name = re.sub(r"[(\[]\W*(m|met(er|re)s|deg(rees)?|dd)\W*[)\]]", "", name)
    return re.sub(r"[\W_º]", "", name)


def without_unit(name: str) -> str:
    """The plain name without anything in brackets or from a degree sign on, as in Temp [°C]."""
    return plain(re.sub(r"\(.*?\)|\[.*?\]|[°º\ufffd].*", "", name))


def zone_of(name: str) -> str | None:
    """ "utc" or "local", if a time column's name says so."""
    zone = ZONE.search(plain(name))
    if not zone:
        return None
    return "utc" if zone[0] in ("utc", "gmt") and not re.search(r"[+-]\s*\d", name) else "local"


def find(header: Sequence[str], names: Sequence[str]) -> int | None:
    """The column with the first of these plain names that the header has."""
    plains = [plain(name) for name in header]
    return next((plains.index(name) for name in names if name in plains), None)


def natural_order(name: object) -> str:
    """A key that puts 2 before 10, whatever the letter case."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(name).casefold())
