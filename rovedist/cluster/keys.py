"""The files that exist only while a driver lives, its TLS keys among them."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from distributed import Security

from rovedist.cluster.leftovers import PRIVATE_PREFIX
from rovedist.errors import InputError

CERTIFICATE = "certificate.pem"
KEY = "key.pem"


@contextmanager
def private_folder(parent: Path) -> Iterator[Path]:
    """A new folder for this driver alone."""
    with tempfile.TemporaryDirectory(
        prefix=PRIVATE_PREFIX, dir=parent, ignore_cleanup_errors=True
    ) as new:
        yield Path(new)


def write_keys(security: Security, folder: Path) -> None:
    """Put the workers' certificate and key where jobs can read them, and other users cannot."""
    tls = security.get_tls_config_for_role("worker")
    for name, text in ((CERTIFICATE, tls["cert"]), (KEY, tls["key"])):
        path = folder / name
        path.touch(mode=0o600, exist_ok=False)
        if path.stat().st_mode & folder.stat().st_mode & 0o044:
            raise InputError(
                f"The file system of {folder.parents[1]} ignores permissions, so other users could "
                "read the cluster's key and run code as you. Put the run somewhere else."
            )
        path.write_text(text)
