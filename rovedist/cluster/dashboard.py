"""A command's live page, and Dask's dashboard beside it: on loopback, and behind a token."""

import getpass
import os
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs

from distributed import Client, Scheduler
from distributed.http import get_handlers
from distributed.http.routing import RoutingApplication
from tornado.httpserver import HTTPServer
from tornado.httputil import HTTPMessageDelegate, HTTPServerRequest, parse_cookie
from tornado.netutil import bind_sockets
from tornado.routing import Router
from tornado.web import Application, RequestHandler

from rovedist.cluster.run_status import RunStatus

_DASK_ROUTES = [
    "distributed.http.scheduler.info",
    "distributed.http.scheduler.json",
    "distributed.http.statics",
]
"""The modules with Dask's own pages: its default list, without the proxy to other ports."""


class _Page(RequestHandler):
    """Serves the live page, and sets the cookie that stands for the token from then on."""

    def initialize(self, cookie: str, token: str) -> None:
        self.set_cookie(cookie, token, httponly=True, samesite="Strict")

    def get(self) -> None:
        self.write(files(__package__).joinpath("fit.html").read_bytes())


class _StatusJson(RequestHandler):
    """Serves the status that the live page shows."""

    def initialize(self, status: RunStatus, has_dask_pages: bool) -> None:
        self._snapshot = status.snapshot() | {"has_dask_pages": has_dask_pages}

    def get(self) -> None:
        self.write(self._snapshot)


class _DaskPages(RequestHandler):
    """Loads Dask's own pages at the first visit to one, since Bokeh takes a second to import."""

    def initialize(self, pages: RoutingApplication, scheduler: Scheduler) -> None:
        self._pages, self._scheduler = pages, scheduler

    def get(self) -> None:
        from distributed.dashboard.scheduler import connect, template_variables

        pages, scheduler = self._pages, self._scheduler
        if self.application in pages.applications:
            pages.applications.remove(self.application)
            template_variables(scheduler)["pages"].insert(0, "fit")
            connect(pages, scheduler.http_server, scheduler)
        self.redirect("/" + str(self.request.uri).lstrip("/\\"))


class _Refusal(RequestHandler):
    """Answers a request that lacks the token."""

    def prepare(self) -> None:
        self.set_status(403)
        self.finish(
            "This page needs its token. Open the whole address that the driver printed, "
            "which <code>rovedist status RUN</code> also shows."
        )


class _TokenGuard(Router):
    """Lets through only requests, WebSockets among them, with the token in query or cookie."""

    def __init__(self, pages: Router, cookie: str, token: str) -> None:
        self._pages, self._cookie, self._token = pages, cookie, token.encode()
        self._refusal = Application([(".*", _Refusal)])

    def find_handler(self, request: HTTPServerRequest, **kwargs: Any) -> HTTPMessageDelegate | None:
        cookies = parse_cookie(request.headers.get("Cookie", ""))
        offered = [*parse_qs(request.query).get("token", []), cookies.get(self._cookie, "")]
        known = any(secrets.compare_digest(one.encode(), self._token) for one in offered)
        return (self._pages if known else self._refusal).find_handler(request, **kwargs)


@contextmanager
def serving(client: Client, status: RunStatus, scheduler: Scheduler | None) -> Iterator[list[str]]:
    """Serve the page, with the pages of `scheduler` if it is ours. Yields how to get there."""
    sockets, token = bind_sockets(0, "127.0.0.1"), secrets.token_urlsafe(24)
    port = sockets[0].getsockname()[1]
    cookie = f"rovedist-{port}"  # a browser sends a host's cookies to all its ports
    pages = RoutingApplication(
        [
            ("/fit", _Page, {"cookie": cookie, "token": token}),
            (r"/fit\.json", _StatusJson, {"status": status, "has_dask_pages": bool(scheduler)}),
            *(get_handlers(scheduler, _DASK_ROUTES) if scheduler else []),
        ]
    )
    if scheduler:
        options = {"pages": pages, "scheduler": scheduler}
        pages.add_application(Application([(".*", _DaskPages, options)]))
    server, loop = HTTPServer(_TokenGuard(pages, cookie, token)), client.loop
    assert loop is not None
    loop.add_callback(server.add_sockets, sockets)
    try:
        yield _access_instructions(port, token)
    finally:
        loop.add_callback(server.stop)
        loop.add_callback(server.close_all_connections)


def login_node() -> str | None:
    """The machine from which the job that we run in was first submitted."""
    names = ("ROVEDIST_LOGIN_NODE", "SLURM_SUBMIT_HOST", "PBS_O_HOST")
    return next((os.environ[name] for name in names if os.environ.get(name)), None)


def _access_instructions(port: int, token: str) -> list[str]:
    """The page's address, and the ssh line that makes it work on the user's own computer."""
    try:
        user = f"{getpass.getuser()}@"
    except (KeyError, OSError):  # a container whose user has no name
        user = ""
    host, login = socket.gethostname(), login_node()
    jump = f"-J {user}{login} " if login and login != host else ""
    return [
        f"Dashboard: http://127.0.0.1:{port}/fit?token={token}",
        f"From another computer, first: ssh -N -L {port}:127.0.0.1:{port} {jump}{user}{host}",
    ]
