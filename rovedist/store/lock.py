"""One driver for a run at a time.

The operating system's lock goes when its holder dies. Some shared file systems lock only within
one machine, or not at all, so the driver also names itself in a file that it keeps touching.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import locket
import psutil

from rovedist.errors import InputError
from rovedist.store.files import sweep, write_text

HEARTBEAT = 5.0
SILENCE = 60.0
"""Seconds without a heartbeat after which a driver on another machine counts as dead."""


def live_driver(folder: Path) -> dict[str, Any] | None:
    """The host and process id of the driver that is at work on a run, if there is one."""
    try:
        with (folder / ".driver").open(encoding="utf-8") as file:
            driver, beat = json.load(file), os.fstat(file.fileno()).st_mtime
    except (FileNotFoundError, ValueError):  # a node's crash can leave it empty
        return None
    if driver["host"] != socket.gethostname():
        return driver | {"beat": beat} if time.time() - beat < SILENCE else None
    with suppress(psutil.Error):
        process = psutil.Process(driver["pid"])
        same = abs(process.create_time() - driver["started"]) < 2
        if same and process.status() != psutil.STATUS_ZOMBIE:
            return driver
    return None


def _refusal(folder: Path) -> InputError:
    driver = live_driver(folder)
    who = f" (process {driver['pid']} on {driver['host']})" if driver else ""
    return InputError(
        f"Another rovedist command is at work on {folder}{who}. Wait for it, or stop it; "
        f"`rovedist status {folder}` shows its progress."
    )


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the run, or raise an InputError if another driver does."""
    with ExitStack() as stack:
        try:
            (folder / ".lock").touch(mode=0o600)
            stack.enter_context(locket.lock_file(str(folder.resolve() / ".lock"), timeout=0))
        except locket.LockError:
            raise _refusal(folder) from None
        except OSError as error:
            if error.filename:  # otherwise the file system has no locks
                raise
        first = live_driver(folder)
        while driver := live_driver(folder):  # a job that was killed elsewhere soon falls silent
            if "beat" not in driver or driver != first:
                raise _refusal(folder)
            time.sleep(HEARTBEAT / 5)

        sweep(folder, held=True)
        me = {"host": socket.gethostname(), "pid": os.getpid()}
        path, done = folder / ".driver", threading.Event()
        write_text(path, json.dumps(me | {"started": psutil.Process().create_time()}))
        stack.callback(path.unlink, missing_ok=True)
        stack.callback(done.set)

        def beat() -> None:
            while not done.wait(HEARTBEAT):
                with suppress(OSError):
                    os.utime(path)

        threading.Thread(target=beat, daemon=True).start()
        yield
