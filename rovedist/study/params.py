"""Parameter files: one point of the model, as TOML."""

from pathlib import Path
from typing import Any, get_args

import tomli_w

from rovedist.errors import InputError
from rovedist.model.parameters import (
    HABITAT,
    MEMORIES,
    REQUIRED,
    TABLE,
    Learning,
    Parameters,
    base_of,
    levels_of,
    value_at,
)
from rovedist.study.study import Study
from rovedist.tomlfile import flatten, read_toml


def read_params(path: str | Path, study: Study) -> Parameters:
    """A memory that is left out is absent, a habitat term is 0, and `learning` is the study's."""
    table = read_toml(Path(path))
    try:
        return _parameters(flatten(table), study)
    except (InputError, ValueError, OverflowError) as error:
        raise InputError("\n".join(f"{path}: {line}" for line in str(error).split("\n"))) from None


def _parameters(values: dict[str, Any], study: Study) -> Parameters:
    learning: Any = str(values.pop("learning", study.model.learning)).strip().lower()
    if learning not in get_args(Learning):
        raise InputError(f'learning is {learning!r}, but must be "saturating" or "linear"')
    found = [
        study.model.domain_error(name, float(value), learning)
        if type(value) in (int, float)
        else f"{name} must be a number without quotes, not {value!r}"
        for name, value in values.items()
    ]
    bases, required = set(map(base_of, values)), [*REQUIRED, *["stay"] * study.model.two_states]
    found += [f"{name} is missing" for name in required if name not in bases]
    found += [
        f"{name} is missing; give a value for each level, or one without levels"
        for name in study.model.names
        if base_of(name) in bases and value_at(values, base_of(name), levels_of(name)) is None
    ]
    for memory in MEMORIES:
        own = [name for name, row in TABLE.items() if row.memory == memory]
        missing = [name for name in own if name not in bases]
        if 0 < len(missing) < len(own):
            found.append(
                f"{memory} memory lacks {' and '.join(missing)}; give all of its "
                "parameters, or none to leave it out"
            )
    if any(found):
        raise InputError("\n".join(filter(None, found)))
    parameters = Parameters.from_values(values, learning)
    study.model.check(parameters)
    return parameters


def format_params(parameters: Parameters) -> str:
    """The text of a parameter file that reads back as exactly these parameters."""
    plain = Parameters(parameters.step_rate, parameters.step_shape)
    absent = tuple(each for each in MEMORIES if parameters.memory(each) == plain.memory(each))
    table: dict[str, Any] = {"learning": parameters.learning}
    values = {name: getattr(parameters, name) for name in TABLE if not name.startswith(absent)}
    table |= {name: float(value) for name, value in values.items() if value is not None}
    table |= {HABITAT + term: float(value) for term, value in parameters.habitat.items()}
    varying = set(map(base_of, parameters.by_level))
    table = {name: it for name, it in table.items() if name not in varying} | dict(
        parameters.by_level
    )
    if terms := [name for name in table if name.startswith(HABITAT)]:
        table["habitat"] = {name.removeprefix(HABITAT): table.pop(name) for name in terms}
    return tomli_w.dumps(table)
