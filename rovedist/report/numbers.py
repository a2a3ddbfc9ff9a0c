"""Numbers as they are printed: rounded to their uncertainty."""

import math

from rovedist.inference.outcome import Estimate

NOTES = {"at_bound": "on a bound", "undetermined": "not determined", "fixed": "fixed"}


def _significant(value: float, digits: int) -> str:
    """A number to so many significant digits, with an exponent only if it is tiny or huge."""
    if not math.isfinite(value):
        return "infinite"
    rounded = float(f"{value:.{digits}g}")
    if rounded and not 1e-4 <= abs(rounded) < 1e7:
        return f"{value:.{digits - 1}e}"
    places = digits - 1 - math.floor(math.log10(abs(rounded))) if rounded else 0
    return f"{rounded:.{max(places, 0)}f}"


def rounded(found: Estimate) -> tuple[str, str]:
    """The estimate and its interval, to two digits of the interval's width."""
    lower, upper = found.lower, found.upper
    width = upper - lower if lower is not None and upper is not None else math.inf

    def text(value: float) -> str:
        if not (0 < width < math.inf and value):
            return _significant(value, 3)
        digits = 2 + math.floor(math.log10(abs(value))) - math.floor(math.log10(width))
        return _significant(value, min(max(digits, 2), 8))

    if found.status == "fixed":
        return f"{found.estimate:.6g}".replace("inf", "infinite"), ""
    if lower is not None and upper is not None:
        return text(found.estimate), f"{text(lower)} to {text(upper)}"
    if lower is not None:
        return text(found.estimate), f"above {text(lower)}"
    return text(found.estimate), "none" if upper is None else f"below {text(upper)}"


def note(found: Estimate) -> str:
    """The remark beside an estimate in a table, such as "on a bound"; it may be empty."""
    profile = "profile" if found.method == "profile" else None
    status = f"on a bound: {found.bound}" if found.bound else NOTES.get(found.status)
    return ", ".join(filter(None, [status, profile]))
