"""The entries of model.habitat, as far as the study file alone explains them."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rovedist.errors import InputError

if TYPE_CHECKING:
    from rovedist.study.study_file import StudyFile

NIGHT, TWILIGHT, DAILY = "night", "twilight", "daily"
USUAL_DF, MOST_DF = 4, 12
"""The degrees of freedom of a smooth term."""


class Entry(NamedTuple):
    """Of model.habitat: a layer to a power, perhaps `crossed` with something of this `kind`.

    `pattern` gives the term's name from the two sides, in the order that the user wrote them. A
    smooth term of the layer has `df` degrees of freedom.
    """

    layer: str
    power: int
    crossed: str = ""
    kind: Literal["", "layer", "time", "covariate", "daily"] = ""
    pattern: str = "{0}"
    df: int = 0


def wanted_terms(spec: "StudyFile") -> list[Entry]:
    """By default every layer, linear."""
    kinds = {DAILY: "daily"} | dict.fromkeys([NIGHT, TWILIGHT, *spec.periods], "time")
    kinds |= dict.fromkeys(spec.tracks.covariates, "covariate")
    kinds |= dict.fromkeys(spec.layers, "layer")
    wanted: list[Entry] = []
    for text in spec.layers if spec.model.habitat is None else spec.model.habitat:
        entry = _entry(text, kinds)
        if any(
            {entry.layer, entry.crossed} == {it.layer, it.crossed}
            and entry.power == it.power
            and (entry.power == 1 or entry.layer == it.layer)
            for it in wanted
        ):
            smooth = any(it.df for it in (entry, *wanted))
            raise InputError(
                f"model.habitat lists {text!r} twice"
                + ". A smooth term has the straight line in it, so list one of the two." * smooth
            )
        if entry.df and smooth_layers(wanted).get(entry.layer, entry.df) != entry.df:
            raise InputError(
                f"model.habitat: give all the smooth terms of {entry.layer} the same degrees of "
                f"freedom, and not those of {text!r} to one alone"
            )
        wanted.append(entry)
    return wanted


def smooth_layers(wanted: Sequence[Entry]) -> dict[str, int]:
    """The degrees of freedom of each layer that has a smooth term."""
    return {it.layer: it.df for it in wanted if it.df}


def _smooth(text: str) -> tuple[str, int]:
    """The layer and the degrees of freedom of a text such as s(slope, 6); 0 for any other text."""
    if not re.match(r"s\s*\(", text):
        return text, 0
    found = re.fullmatch(r"s\s*\(([^,^()]*)(?:,\s*(?:df\s*=\s*)?([0-9]{1,3})\s*)?\)", text)
    if not found or not 2 <= (df := int(found[2] or USUAL_DF)) <= MOST_DF:
        raise InputError(
            f'model.habitat: write {text!r} like "s(slope)", or like "s(slope, 6)" with 2 to '
            f"{MOST_DF} degrees of freedom, which is one less than mgcv's k"
        )
    return found[1].strip(), df


def _entry(text: str, kinds: Mapping[str, Any]) -> Entry:
    layers = [name for name, kind in kinds.items() if kind == "layer"]
    first, colon, crossed = (part.strip() for part in text.partition(":"))
    pattern = "{0}:{1}" if colon else "{0}"
    before, _, last = (part.strip() for part in text.rpartition(":"))
    if before in kinds and (before not in layers or "^" in last or "(" in last):
        first, crossed, pattern = last, before, "{1}:{0}"
    first, df = _smooth(first)
    name, caret, power = (part.strip() for part in first.partition("^"))
    if name not in layers:
        alone = " It is the same for all the cells of a step, so cross it with a layer." * (
            name in kinds
        )
        raise InputError(
            f"model.habitat: {name!r} is not a layer; [layers] has {', '.join(layers) or 'none'}."
            f"{alone} A term is a layer, its power, its smooth or a product, as in "
            '"slope^2", "s(slope)" or "slope:night".'
        )
    if caret and not re.fullmatch("[1-4]", power):
        raise InputError(f"model.habitat: the power in {text!r} must be 1, 2, 3 or 4")
    if colon and (crossed not in kinds or crossed == name):
        raise InputError(
            f"model.habitat: in {text!r}, {crossed!r} must be one of "
            f"{', '.join(it for it in kinds if it != name)}. Name a column of the tracks under "
            "tracks.covariates, and a period under [periods]. For a column of tracks.animals, such "
            "as sex, use [model.by]."
        )
    return Entry(name, int(power or 1), crossed, kinds.get(crossed, ""), pattern, df)


def whole_term(name: str) -> str:
    """The entry that a term is part of: `s(slope).2:daily.sin24` is of `s(slope):daily`."""
    return re.sub(rf"(?<=\))\.\d+|(?<={DAILY})\.(sin|cos)\d\d", "", name)
