"""The cache of machine code, and the private parts of numba that the kernels rest on.

Run these, and the rest of tests/model, before raising the upper bound on numba or llvmlite.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import numpy as np
import pytest

from rovedist.model.kernels import code_cache
from rovedist.model.kernels.jit import inline_kernel, kernel
from rovedist.progress import COMPILING, announcing_compilation

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs owners and modes")


def successor(number):
    return number + 1


def compiles(argument=1):
    """Whether a process that is new to `successor` has to compile it. Its value must be right."""
    said, fresh = [], kernel(successor)
    with announcing_compilation(said.append):
        assert fresh(argument) == argument + 1
    assert said == [COMPILING] * len(fresh.stats.cache_misses)
    return bool(said)


def stored(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, with an empty temporary folder beside it."""
    for name in ("home", "tmp"):
        (tmp_path / name).mkdir()
    for name in ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "home"


def make_unwritable(folder):
    """Put a file in its place, since permissions do not stop root."""
    folder.rmdir()
    folder.touch()


def test_each_set_of_argument_types_is_compiled_once(home):
    assert [compiles(it) for it in (1, 0.5, 2, 1.5)] == [True, True, False, False]
    assert len(stored(home / ".cache/rovedist")) == 2


def test_kernels_that_one_function_makes_are_kept_apart():
    def adding(amount):
        return kernel(lambda number: number + amount)

    assert [adding(amount)(1) for amount in (1, 2, 1)] == [2, 3, 2]


def test_the_folder_can_be_chosen(home, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "chosen"))
    assert compiles() and not compiles()
    assert stored(tmp_path) == stored(tmp_path / "chosen")


@pytest.mark.parametrize("fault", ["unwritable", "none"])
def test_without_a_usable_home_the_temporary_folder_serves(home, tmp_path, monkeypatch, fault):
    def no_home():
        raise RuntimeError("Could not determine home directory.")

    if fault == "none":
        monkeypatch.setattr(Path, "home", no_home)
    else:
        make_unwritable(home)
    assert compiles() and not compiles()
    assert len(stored(tmp_path / "tmp")) == 1


def test_with_nowhere_to_write_each_process_compiles(home, tmp_path):
    make_unwritable(home)
    make_unwritable(tmp_path / "tmp")
    assert compiles() and compiles()


def test_a_full_disk_fails_no_call_and_leaves_no_file(tmp_path):
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        compiled = compiles()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert compiled and not stored(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: b"",
        lambda content: content[: len(content) // 2],
        lambda content: bytes(len(content)),
        lambda content: content[:1000] + bytes([content[1000] ^ 1]) + content[1001:],
    ],
)
def test_a_damaged_file_is_replaced(home, damage):
    compiles()
    [path] = stored(home)
    path.write_bytes(damage(path.read_bytes()))
    assert compiles() and not compiles()


def test_a_whole_file_under_another_name_is_not_loaded(home):
    compiles(1), compiles(0.5)
    one, other = stored(home)
    other.write_bytes(one.read_bytes())
    assert sorted([compiles(1), compiles(0.5)]) == [False, True]


@posix_only
@pytest.mark.parametrize("fault", ["open folder", "open file", "another owner", "link"])
def test_code_that_another_user_could_have_written_is_not_loaded(home, monkeypatch, fault):
    compiles()
    [path] = stored(home)
    if fault == "open folder":
        path.parent.chmod(0o770)
    elif fault == "open file":
        path.chmod(0o606)
    elif fault == "link":
        path.parent.symlink_to(path.parent.rename(home / "elsewhere"))
    else:
        folders = list(code_cache._folders())
        monkeypatch.setattr(code_cache, "_folders", lambda: folders)
        monkeypatch.setattr(code_cache, "_USER", os.geteuid() + 1)
    assert compiles()


@posix_only
def test_a_loose_umask_does_not_defeat_the_cache():
    before = os.umask(0)
    try:
        assert compiles() and not compiles()
    finally:
        os.umask(before)


def test_code_with_bounds_checks_is_kept_apart(monkeypatch):
    compiles()
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert compiles()


def test_an_upgrade_of_a_callee_is_noticed_with_an_unwritable_home(home, tmp_path):
    """On a package of the real cache and two tiny kernels, in a process each time."""
    source, package = Path(code_cache.__file__).parents[2], tmp_path / "site/rovedist"
    kernels = package / "model/kernels"
    kernels.mkdir(parents=True)
    for name in ("__init__", "progress", "model/kernels/jit", "model/kernels/code_cache"):
        (package / f"{name}.py").write_bytes((source / f"{name}.py").read_bytes())
    header = "from rovedist.model.kernels.jit import *\n"
    (kernels / "caller.py").write_text(
        f"{header}from rovedist.model.kernels.callee import value\n"
        "call = kernel(lambda: value())\n"
        "print(call(), len(call.stats.cache_hits))"
    )
    make_unwritable(home)

    def value_and_hits(value):
        (kernels / "callee.py").write_text(f"{header}value = inline_kernel(lambda: {value})")
        command = [sys.executable, "-B", "-m", "rovedist.model.kernels.caller"]
        environment = os.environ | {"TMPDIR": str(tmp_path / "tmp")}
        return subprocess.check_output(command, cwd=package.parent, env=environment).split()

    assert [value_and_hits(it) for it in (1, 1, 2)] == [[b"1", b"0"], [b"1", b"1"], [b"2", b"0"]]


def test_kernels_count_no_references_and_their_parts_are_merged():
    part = inline_kernel(lambda values: values[1:][0])
    whole = kernel(lambda values: part(values))
    assert whole(np.arange(3.0)) == 1
    [code] = whole.inspect_llvm().values()
    assert "NRT_incref" not in code and "NRT_decref" not in code and "@cfunc" not in code
    assert "alwaysinline" in part.inspect_llvm(part.signatures[0])
    with pytest.raises(Exception, match="NRT required"):
        kernel(lambda size: np.zeros(size).sum())(3)
