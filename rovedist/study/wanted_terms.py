"""The entries of model.habitat, as far as the study file alone explains them."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from rovedist.errors import InputError

if TYPE_CHECKING:
    from rovedist.study.study_file import StudyFile

NIGHT = "night"


class Entry(NamedTuple):
    """Of model.habitat: a layer to a power, perhaps `crossed` with something of this `kind`.

    `pattern` gives the term's name from the two sides, in the order that the user wrote them.
    """

    layer: str
    power: int
    crossed: str = ""
    kind: Literal["", "layer", "time", "covariate"] = ""
    pattern: str = "{0}"


def wanted_terms(spec: "StudyFile") -> list[Entry]:
    """By default every layer, linear."""
    kinds = dict.fromkeys([NIGHT, *spec.periods], "time") | dict.fromkeys(
        spec.tracks.covariates, "covariate"
    )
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
            raise InputError(f"model.habitat lists {text!r} twice")
        wanted.append(entry)
    return wanted


def _entry(text: str, kinds: Mapping[str, Any]) -> Entry:
    layers = [name for name, kind in kinds.items() if kind == "layer"]
    first, colon, crossed = (part.strip() for part in text.partition(":"))
    pattern = "{0}:{1}" if colon else "{0}"
    before, _, last = (part.strip() for part in text.rpartition(":"))
    if before in kinds and (before not in layers or "^" in last):
        first, crossed, pattern = last, before, "{1}:{0}"
    name, caret, power = (part.strip() for part in first.partition("^"))
    if name not in layers:
        alone = " It is the same for all the cells of a step, so cross it with a layer." * (
            name in kinds
        )
        raise InputError(
            f"model.habitat: {name!r} is not a layer; [layers] has {', '.join(layers) or 'none'}."
            f'{alone} A term is a layer, its power or a product, as in "slope^2" or "slope:night".'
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
    return Entry(name, int(power or 1), crossed, kinds.get(crossed, ""), pattern)
