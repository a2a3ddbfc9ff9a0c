"""The user's choice of where the work runs."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from rovedist.errors import InputError

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class Compute:
    """Where the work runs. Give one of the four places, or none for this machine's cores.

    workers: this many processes on this machine.
    cluster: a cluster file, which describes worker jobs for SLURM or PBS.
    scheduler: the address of a running Dask scheduler. If it uses TLS, `tls_ca_file`, `tls_cert`
        and `tls_key` are the client's files; Dask's own configuration is used where they are None.
    client: a Dask client. It is left open.
    """

    workers: int | None = None
    cluster: Path | None = None
    scheduler: str | None = None
    tls_ca_file: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    client: "Client | None" = None

    def __post_init__(self) -> None:
        places = self._given("workers", "cluster", "scheduler", "client")
        if len(places) > 1:
            raise InputError(f"{' and '.join(places)} each say where the work runs. Give only one.")
        if self.workers is not None and self.workers < 1:
            raise InputError(f"--workers must be 1 or more, not {self.workers}.")
        files = self._given("tls_ca_file", "tls_cert", "tls_key")
        if files and self.scheduler is None:
            raise InputError(
                f"{files[0]} goes with --scheduler. Other clusters get keys of their own."
            )
        if files and (self.tls_ca_file is None or self.tls_cert is None):
            raise InputError(
                "TLS needs both --tls-ca-file and --tls-cert, and also --tls-key unless the "
                "certificate's file holds the key."
            )

    def _given(self, *fields: str) -> list[str]:
        return [f"--{name.replace('_', '-')}" for name in fields if getattr(self, name) is not None]
