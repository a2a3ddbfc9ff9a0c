"""One driver for a run at a time.

The operating system's lock goes when its holder dies. But some shared file systems lock only within
one machine, or not at all, and NFS can keep the lock of a node that is lost. So the driver also
names itself in a file that it keeps touching, and its lock counts only while that heartbeat lasts.
"""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import locket
import psutil

from rovedist.errors import InputError, RovedistError
from rovedist.store.files import sweep, write_text

HEARTBEAT = 5.0
"""Seconds between a driver's touches of its file."""
SILENCE = 60.0
"""Seconds without a heartbeat after which a driver on another machine counts as dead."""


def _last_driver(folder: Path) -> dict[str, Any] | None:
    """What the run's last driver wrote about itself, with the time of its last heartbeat."""
    try:
        with (folder / ".driver").open(encoding="utf-8") as file:
            return json.load(file) | {"beat": os.fstat(file.fileno()).st_mtime}
    except (FileNotFoundError, ValueError):  # a node's crash can leave it empty
        return None


def live_driver(folder: Path) -> dict[str, Any] | None:
    """The host and process id of the driver that is at work on a run, if there is one."""
    driver = _last_driver(folder)
    if driver is None:
        return None
    if driver["host"] != socket.gethostname():
        return driver if time.time() - driver["beat"] < SILENCE else None
    with suppress(psutil.Error):
        process = psutil.Process(driver["pid"])
        same = abs(process.create_time() - driver["started"]) < 2
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return {key: value for key, value in driver.items() if key != "beat"}
    return None


def _refusal(folder: Path, driver: dict[str, Any]) -> InputError:
    return InputError(
        f"Another rovedist command is at work on {folder} (process {driver['pid']} on "
        f"{driver['host']}). Wait for it, or stop it; "
        f"`rovedist status {folder}` shows its progress."
    )


def _try_lock(path: Path, stack: ExitStack) -> bool:
    """Take the operating system's lock until `stack` closes. False if someone else has it."""
    path.touch(mode=0o600)
    try:
        stack.enter_context(locket.lock_file(str(path), timeout=0))
    except locket.LockError:
        return False
    except OSError as error:
        if error.filename:  # otherwise the file system has no locks
            raise
    return True


def _acquire(folder: Path, stack: ExitStack) -> None:
    """Take the lock. If the last driver may be alive, wait for its heartbeat or its silence."""
    path, first = folder.resolve() / ".lock", _last_driver(folder)
    deadline = time.monotonic() + SILENCE
    while True:
        alive, latest = live_driver(folder), _last_driver(folder)
        if alive and alive["host"] == socket.gethostname():
            raise _refusal(folder, alive)
        if latest and latest != first:
            raise _refusal(folder, latest)
        silent = time.monotonic() > deadline
        if (silent or not alive) and _try_lock(path, stack):
            return
        if silent:
            path.unlink(missing_ok=True)  # the lost holder keeps its lock on the old file
        time.sleep(HEARTBEAT / 5)


def _beat(folder: Path, me: dict[str, Any], done: threading.Event) -> None:
    """Touch the driver's file until `done`, and end the process if another has taken the run.

    That happens to a driver that was suspended or cut off. An orderly stop would still write.
    """
    while not done.wait(HEARTBEAT):
        with suppress(OSError):
            other = _last_driver(folder)
            if other and not me.items() <= other.items() and not done.is_set():
                print(
                    f"Error: process {other['pid']} on {other['host']} took over {folder} while "
                    "this command was suspended or cut off from it.",
                    file=sys.stderr,
                    flush=True,
                )
                os._exit(RovedistError.exit_status)
            os.utime(folder / ".driver")


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the run, or raise an InputError if another driver does."""
    with ExitStack() as stack:
        _acquire(folder, stack)
        started = psutil.Process().create_time()
        me = {"host": socket.gethostname(), "pid": os.getpid(), "started": started}
        write_text(folder / ".driver", json.dumps(me))
        stack.callback((folder / ".driver").unlink, missing_ok=True)
        done = threading.Event()
        stack.callback(done.set)
        threading.Thread(target=_beat, args=(folder, me, done), daemon=True).start()
        sweep(folder, held=True)
        yield
