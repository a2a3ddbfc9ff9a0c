"""pyproject.toml declares all that is imported, and bounds what is used beyond its public parts."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OURS = {"rovedist", "scripts", "tests"}


def requirements(lines):
    return {canonicalize_name(it.name): it for it in map(Requirement, lines)}


def imported_names(folder):
    """The full name of each module or object that the folder imports from a library."""
    names = set()
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                names |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                names |= {f"{node.module}.{alias.name}" for alias in node.names}
    return {name for name in names if name.split(".")[0] not in OURS | sys.stdlib_module_names}


@pytest.fixture(scope="module")
def libraries_of():
    """A function that gives the distributions from which some imported names come."""
    known = packages_distributions()

    def libraries(names):
        packages = {name.split(".")[0] for name in names}
        return {canonicalize_name(known.get(package, [package])[0]) for package in packages}

    return libraries


def test_all_that_the_package_imports_is_declared(libraries_of):
    used = libraries_of(imported_names("rovedist"))
    assert {"llvmlite", "matplotlib", "tomli-w"} <= used
    assert used - requirements(PROJECT["dependencies"]).keys() == set()


def test_all_that_the_tests_import_is_declared(libraries_of):
    declared = requirements(PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"])
    assert libraries_of(imported_names("tests")) - declared.keys() == set()


def test_a_library_whose_private_parts_are_used_has_an_upper_bound(libraries_of):
    private = {
        name
        for name in imported_names("rovedist")
        if any(part == "core" or part.startswith("_") for part in name.split("."))
    }
    # What is used of these cannot be told from the imports.
    libraries = libraries_of(private) | {"distributed", "dask-jobqueue", "llvmlite"}
    declared = requirements(PROJECT["dependencies"])
    bounded = {name for name, it in declared.items() if "<" in str(it.specifier)}
    assert "numba" in libraries and libraries - bounded == set()
