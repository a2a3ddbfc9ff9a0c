"""The version of the code that is running."""

import hashlib
from functools import cache
from pathlib import Path

import rovedist


@cache
def code_version() -> str:
    """The version and a digest of the source, since installs from git share a version number."""
    digest = hashlib.sha256()
    for path in sorted(Path(rovedist.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{rovedist.__version__} ({digest.hexdigest()[:8]})"
