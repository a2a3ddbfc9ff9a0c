"""The fit's live page, beside Dask's dashboard and like it on loopback."""

import getpass
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from distributed import Client, Scheduler
from tornado.httpserver import HTTPServer
from tornado.netutil import bind_sockets
from tornado.web import Application, RequestHandler

from rovedist.cluster.run_status import RunStatus


class _Page(RequestHandler):
    def get(self) -> None:
        self.write(files(__package__).joinpath("fit.html").read_bytes())


class _Figures(RequestHandler):
    def initialize(self, status: RunStatus, has_dask_pages: bool) -> None:
        self._figures = status.snapshot() | {"has_dask_pages": has_dask_pages}

    def get(self) -> None:
        self.write(self._figures)


class _DaskPages(RequestHandler):
    """Puts Dask's pages in its own place at the first visit: Bokeh takes a second to import."""

    def initialize(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def get(self) -> None:
        from distributed.dashboard.scheduler import connect, template_variables

        scheduler = self._scheduler
        if self.application in scheduler.http_application.applications:
            scheduler.http_application.applications.remove(self.application)
            template_variables(scheduler)["pages"].insert(0, "fit")
            connect(scheduler.http_application, scheduler.http_server, scheduler)
        self.redirect("/" + str(self.request.uri).lstrip("/\\"))


def _routes(status: RunStatus, has_dask_pages: bool) -> list[Any]:
    options = {"status": status, "has_dask_pages": has_dask_pages}
    return [("/fit", _Page), (r"/fit\.json", _Figures, options)]


def add_page(scheduler: Scheduler, status: RunStatus) -> int:
    """Serve the page from our own scheduler's dashboard, and return the port."""
    scheduler.http_application.add_handlers(".*", _routes(status, has_dask_pages=True))
    scheduler.http_application.add_application(
        Application([(".*", _DaskPages, {"scheduler": scheduler})])
    )
    return scheduler.http_server.port


@contextmanager
def page_alone(client: Client, status: RunStatus) -> Iterator[int]:
    """Serve the page from the driver, since someone else's dashboard may be public."""
    sockets = bind_sockets(0, "127.0.0.1")
    server = HTTPServer(Application(_routes(status, has_dask_pages=False)))
    loop = client.loop
    assert loop is not None
    loop.add_callback(server.add_sockets, sockets)
    try:
        yield sockets[0].getsockname()[1]
    finally:
        loop.add_callback(server.stop)


def login_node() -> str | None:
    """The machine from which the job that we run in was first submitted."""
    names = ("ROVEDIST_LOGIN_NODE", "SLURM_SUBMIT_HOST", "PBS_O_HOST")
    return next((os.environ[name] for name in names if os.environ.get(name)), None)


def directions(port: int) -> list[str]:
    """The page's address, and the ssh line that makes it work on the user's own computer."""
    try:
        user = f"{getpass.getuser()}@"
    except (KeyError, OSError):  # a container whose user has no name
        user = ""
    host, login = socket.gethostname(), login_node()
    jump = f"-J {user}{login} " if login and login != host else ""
    return [
        f"Dashboard: http://127.0.0.1:{port}/fit",
        f"From another computer, first: ssh -N -L {port}:127.0.0.1:{port} {jump}{user}{host}",
    ]
