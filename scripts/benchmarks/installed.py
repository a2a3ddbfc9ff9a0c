"""The checkout and another commit, each in a virtual environment on the same libraries."""

import compileall
import os
import shutil
import site
import subprocess
import sys
import sysconfig
import time
import venv
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[2]


class Timed(NamedTuple):
    seconds: float
    printed: str


@dataclass(frozen=True)
class Installed:
    """`folder` has its source, its environment and its compiled kernels, and is where it runs.

    Local workers take the driver's interpreter and path, and are refused if their code differs.
    """

    folder: Path

    @property
    def kernels(self) -> Path:
        return self.folder / "kernels"

    def python(self, *arguments: object, status: int = 0, kernels: Path | None = None) -> Timed:
        """`kernels` stands in for its own folder of compiled kernels."""
        command = [str(it) for it in (self.folder / "venv/bin/python", *arguments)]
        environment = {name: it for name, it in os.environ.items() if name != "PYTHONPATH"}
        environment["NUMBA_CACHE_DIR"] = str(kernels or self.kernels)
        start = time.perf_counter()
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=self.folder, env=environment
        )
        seconds = time.perf_counter() - start
        if done.returncode != status:
            sys.exit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
        return Timed(seconds, done.stdout)

    def rovedist(self, *arguments: object, status: int = 0, kernels: Path | None = None) -> Timed:
        return self.python("-m", "rovedist", *arguments, status=status, kernels=kernels)


def _git(*arguments: object) -> str:
    done = subprocess.run(["git", "-C", ROOT, *map(str, arguments)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"git {' '.join(map(str, arguments))} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def commit_id(name: str) -> str:
    return _git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")


def _installed(folder: Path) -> Installed:
    """Its source comes before this interpreter's packages, and has bytecode as pip would give."""
    source, base = folder / "source", folder / "venv"
    venv.create(base, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": base}))
    (packages / "rovedist.pth").write_text("\n".join([str(source), *site.getsitepackages()]))
    compileall.compile_dir(source, quiet=1)
    installed = Installed(folder)
    found = installed.python("-c", "import rovedist; print(rovedist.__file__)").printed.strip()
    if not Path(found).is_relative_to(source):
        sys.exit(f"The environment {base} runs {found}, and not its own source.")
    return installed


def install_checkout(folder: Path) -> Installed:
    """As its files are now, committed or not."""
    ignored = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "rovedist", folder / "source/rovedist", ignore=ignored)
    return _installed(folder)


def install_commit(commit: str, folder: Path) -> Installed:
    folder.mkdir(parents=True)
    _git("archive", "--output", folder / "source.zip", commit, "rovedist")
    shutil.unpack_archive(folder / "source.zip", folder / "source")
    return _installed(folder)
