"""What must hold of every cluster that rovedist starts."""

import os
import socket
import ssl
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import psutil
import pytest
from distributed import Client, Security


def listening_hosts(worker_pids):
    processes = [psutil.Process(pid) for pid in (os.getpid(), *worker_pids)]
    sockets = [c for process in processes for c in process.net_connections("inet")]
    return {c.laddr.ip for c in sockets if c.status == psutil.CONN_LISTEN}


def assert_strangers_are_refused(pool):
    """Neither the scheduler nor a worker answers without this cluster's certificate."""
    scheduler = pool.client.cluster.scheduler
    assert pool.client.run_on_scheduler(abs, -1) == 1
    for security, scheme in ((None, "tcp"), (Security.temporary(), "tls")):
        with pytest.raises(OSError):
            Client(scheduler.address.replace("tls", scheme), security=security, timeout=0.5)
    with_certificate = pool.client.security.get_connection_args("client")["ssl_context"]
    for address in [scheduler.address, *scheduler.workers]:
        assert _greets(address, with_certificate)
        assert not _greets(address, _trusting())
        assert not _greets(address, _trusting(Security.temporary()))


def _trusting(security=None):
    """A client that does not check the server, so that only the server can refuse."""
    if security is None:
        context = ssl.create_default_context()
    else:
        context = security.get_connection_args("client")["ssl_context"]
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


def _greets(address, context):
    host, port = address.removeprefix("tls://").split(":")
    try:
        with context.wrap_socket(socket.create_connection((host, int(port)), timeout=60)) as stream:
            return bool(stream.recv(1))
    except (ssl.SSLError, ConnectionError):
        return False


def read_page(pool, path):
    address = urlsplit(pool.status.dashboard[0].split()[-1])
    with urlopen(address._replace(path=path).geturl()) as page:
        return page.read().decode()


def assert_pages_need_the_token(pool, worker_pids):
    """On the page's port, and on those that Dask's scheduler and workers open for themselves."""

    def status(port, path, **headers):
        with pytest.raises(HTTPError) as raised:
            urlopen(Request(f"http://127.0.0.1:{port}{path}", headers=headers))
        raised.value.close()
        return raised.value.code

    port, scheduler = (
        urlsplit(pool.status.dashboard[0].split()[-1]).port,
        pool.client.cluster.scheduler,
    )
    assert '"workers"' in read_page(pool, "/json/counts.json")
    paths = ["/fit", "/fit.json", "/status", "/info/main/logs.html", "/json/counts.json"]
    for path in [*paths, "/fit?token=", "/fit?token=wr%C3%B6ng", "/sitemap.json"]:
        assert status(port, path) == status(port, path, Cookie=f"rovedist-{port}=wrong") == 403
    assert status(port, "/status/ws", Upgrade="websocket") == 403
    own = [worker.services["dashboard"] for worker in scheduler.workers.values()]
    assert len(own) == len(worker_pids)
    for other in (scheduler.http_server.port, *own):
        assert {status(other, path) for path in [*paths, "/metrics", "/health"]} == {404}


def key_files(folder):
    return [p for p in folder.rglob("*") if p.is_file() and b"PRIVATE KEY" in p.read_bytes()]
