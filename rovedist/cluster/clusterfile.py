"""The cluster file: what to ask of SLURM or PBS for each worker job."""

import datetime
import difflib
import re
import subprocess
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rovedist.errors import InputError


@dataclass(frozen=True)
class ClusterFile:
    """None leaves a value to the site's jobqueue settings for Dask."""

    path: Path
    system: str
    jobs: int = 1
    cores: int | None = None
    memory: int | None = None
    """Bytes for one job."""
    walltime: str | None = None
    """HH:MM:SS"""
    queue: str | None = None
    account: str | None = None
    interface: str | None = None
    resources: str | None = None
    setup: tuple[str, ...] = ()
    directives: tuple[str, ...] = ()


def read_cluster_file(path: Path) -> ClusterFile:
    """Read and check the file. One InputError lists all that is wrong with it."""
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it again with that encoding.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path}: {error}. Write a line as key = value, with text in quotes: memory = "8 GB".'
        ) from None
    values, problems = {}, []
    for written, value in table.items():
        key = _SYNONYMS.get(written, written)
        try:
            if key not in _READERS:
                raise ValueError(_unknown(written))
            if key in values:
                raise ValueError("says the same as an earlier line. Keep one of them")
            if value != "":
                values[key] = _READERS[key](value)
        except ValueError as error:
            problems.append(f"{written} {error}.")
    if table.get("system", "") == "":
        problems.append('system is missing. Add system = "slurm" or system = "pbs".')
    if "system" in values:
        problems += _misfits(values)
    if problems:
        raise InputError("\n".join(f"{path}: {problem}" for problem in problems))
    return ClusterFile(path, **values)


def _unknown(key: str) -> str:
    close = difflib.get_close_matches(key.lower(), [*_READERS, *_SYNONYMS], n=1)
    guess = f" Did you mean {close[0]}?" if close else ""
    return f"is not a key.{guess} The keys are {', '.join(_READERS)}, with no [section] above them"


def _system(value: Any) -> str:
    if str(value).lower() not in ("slurm", "pbs"):
        raise ValueError(f'must be "slurm" or "pbs" (also for Torque), not {value!r}')
    return str(value).lower()


def _count(value: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", str(value)):
        raise ValueError(f"must be a whole number, 1 or more, not {value!r}")
    return int(value)


def _memory(value: Any) -> int:
    """SLURM and PBS both count in powers of 1024."""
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
    """Text that means nothing to a shell, nor to the parser of directives."""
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


def _misfits(values: dict[str, Any]) -> list[str]:
    """Settings that do not go with the system, or would take a job out of the driver's sight."""
    problems = []
    if values["system"] == "slurm" and "resources" in values:
        problems.append("resources is for PBS. Under SLURM, use cores, memory and directives.")
    for line in values.get("directives", ()):
        for pattern, advice in _UNUSABLE[values["system"]].items():
            if re.search(rf"(^|\s)({pattern})", line):
                problems.append(f"directives cannot have {line!r}. {advice}")
    return problems


_SYNONYMS = {"partition": "queue"}
_READERS: dict[str, Callable[[Any], Any]] = {
    "system": _system,
    "queue": _word,
    "account": _word,
    "jobs": _count,
    "cores": _count,
    "memory": _memory,
    "walltime": _walltime,
    "interface": _word,
    "resources": _word,
    "setup": _setup,
    "directives": _directives,
}
_UNUSABLE = {
    "slurm": {
        r"-a|--array": "Set jobs instead.",
        r"-M|--clusters?\b": "Put export SLURM_CLUSTERS=NAME in the driver's script instead.",
        r"--wrap|-W|--wait(\s|$)": "The driver decides how a job starts.",
    },
    "pbs": {r"-J|-t": "Set jobs instead.", r"-I": "Worker jobs are not interactive."},
}
