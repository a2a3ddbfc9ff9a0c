"""The cluster file: what to ask of SLURM or PBS for each worker job."""

import datetime
import difflib
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from rovedist.errors import InputError
from rovedist.tomlfile import read_toml


def _system(value: Any) -> str:
    if str(value).lower() not in ("slurm", "pbs"):
        raise ValueError(f'must be "slurm" or "pbs", not {value!r}')
    return str(value).lower()


def _count(value: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", str(value)):
        raise ValueError(f"must be a whole number, 1 or more, not {value!r}")
    return int(value)


def _memory(value: Any) -> int:
    """The bytes in an amount such as "8 GB". SLURM and PBS both count in powers of 1024."""
    match = re.fullmatch(r"([0-9]+\.?[0-9]*)\s*([mgt])(i?b)?", str(value).strip().lower())
    if not match:
        raise ValueError(f'must be an amount with its unit, such as "8 GB", not {value!r}')
    return round(float(match[1]) * 1024 ** (2 + "mgt".index(match[2])))


def _walltime(value: Any) -> str:
    text = f"{value:%H:%M:%S}" if isinstance(value, datetime.time) else str(value).strip().lower()
    if match := re.fullmatch(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)", text):
        parts = zip(match.groups("0"), (86400, 3600, 60, 1), strict=True)
        seconds = sum(int(part) * unit for part, unit in parts)
    elif match := re.fullmatch(r"(\d+\.?\d*)\s*(d|days?|h|hrs?|hours?|m|mins?|minutes?)", text):
        seconds = round(float(match[1]) * {"d": 86400, "h": 3600, "m": 60}[match[2][0]])
    else:
        raise ValueError(f'must be hours:minutes:seconds, such as "02:00:00", not {value!r}')
    if seconds < 60:
        raise ValueError(f"must be a minute or more, but {text} is {seconds} seconds")
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _word(value: Any) -> str:
    """Check that a value is one word that means nothing to a shell, nor to sbatch or qsub."""
    if type(value) not in (str, int) or not re.fullmatch(
        r"[\w@][\w@.,:=+/-]*", str(value).strip(), re.ASCII
    ):
        raise ValueError(
            f"must be one word of letters, digits and _ @ . , : = + / -, not {value!r}"
        )
    return str(value).strip()


def _lines(value: Any) -> tuple[str, ...]:
    lines = value.splitlines() if isinstance(value, str) else value
    if not isinstance(lines, list) or not all(isinstance(line, str) for line in lines):
        raise ValueError(f'must be a list of lines in quotes, ["one", "two"], not {value!r}')
    for line in lines:
        if not line.replace("\t", " ").isprintable():
            raise ValueError(f"has a line break or an invisible character in {line!r}")
    return tuple(line.strip() for line in lines if line.strip())


def _setup(value: Any) -> tuple[str, ...]:
    lines = _lines(value)
    # An open quote, `if` or here-document would swallow the rest of the job script.
    check = subprocess.run(["bash", "-n"], input="\n".join(lines).encode(), capture_output=True)
    if check.stderr:
        raise ValueError(f"is not complete shell code ({check.stderr.decode().splitlines()[0]})")
    for line in lines:
        if re.match(r"#(SBATCH|PBS)", line):
            raise ValueError(f"has {line!r}, which belongs under directives")
    return lines


def _directives(value: Any) -> tuple[str, ...]:
    lines = tuple(re.sub(r"^#(SBATCH|PBS)\s+", "", line) for line in _lines(value))
    for line in lines:
        if not line.startswith("-") or line.endswith("\\"):
            raise ValueError(f'must be options of sbatch or qsub, like "--qos=short", not {line!r}')
    return lines


_UNUSABLE = {
    "slurm": {
        r"-a|--array": "Set jobs instead.",
        r"-M|--clusters?\b": "Put export SLURM_CLUSTERS=NAME in the driver's script instead.",
        r"--wrap|-W|--wait(\s|$)": "The driver decides how a job starts.",
    },
    "pbs": {r"-J|-t": "Set jobs instead.", r"-I": "Worker jobs are not interactive."},
}


Word = Annotated[str | None, BeforeValidator(_word)]


class ClusterFile(BaseModel):
    """The keys of a cluster file.

    None leaves a value to the site's jobqueue settings for Dask. `memory` is the bytes of one job,
    and `walltime` is HH:MM:SS.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)
    _path: Path = PrivateAttr()

    system: Annotated[str, BeforeValidator(_system)]
    queue: Word = Field(None, validation_alias=AliasChoices("queue", "partition"))
    account: Word = None
    jobs: Annotated[int, BeforeValidator(_count)] = 1
    cores: Annotated[int | None, BeforeValidator(_count)] = None
    memory: Annotated[int | None, BeforeValidator(_memory)] = None
    walltime: Annotated[str | None, BeforeValidator(_walltime)] = None
    interface: Word = None
    resources: Word = None
    setup: Annotated[tuple[str, ...], BeforeValidator(_setup)] = ()
    directives: Annotated[tuple[str, ...], BeforeValidator(_directives)] = ()

    @property
    def path(self) -> Path:
        return self._path

    @field_validator("resources")
    @classmethod
    def _for_pbs(cls, value: str, info: ValidationInfo) -> str:
        if info.data.get("system") == "slurm":
            raise ValueError("is for PBS. Under SLURM, use cores, memory and directives")
        return value

    @field_validator("directives")
    @classmethod
    def _usable(cls, lines: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        """Refuse directives that would take a job out of the driver's sight."""
        for line in lines:
            for pattern, advice in _UNUSABLE.get(info.data.get("system", ""), {}).items():
                if re.search(rf"(^|\s)({pattern})", line):
                    raise ValueError(f"cannot have {line!r}. {advice.removesuffix('.')}")
        return lines


def read_cluster_file(path: Path) -> ClusterFile:
    """Read and check a cluster file.

    One InputError lists all that is wrong with the file. An empty value counts as none.
    """
    try:
        found = ClusterFile.model_validate({k: v for k, v in read_toml(path).items() if v != ""})
    except ValidationError as failure:
        raise InputError("\n".join(f"{path}: {_explain(it)}." for it in failure.errors())) from None
    found._path = path
    return found


def _explain(error: Mapping[str, Any]) -> str:
    key, known = str(error["loc"][0]), [*ClusterFile.model_fields, "partition"]
    if error["type"] == "missing":
        return 'system is missing. Add system = "slurm" or system = "pbs"'
    if error["type"] != "extra_forbidden":
        return f"{key} {error['ctx']['error']}"
    if key in known:
        return f"{key} says the same as queue. Keep one of them"
    close = difflib.get_close_matches(key.lower(), known, n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    return (
        f"{key} is not a key.{guess} The keys are {', '.join(known)}, with no [section] above them"
    )
