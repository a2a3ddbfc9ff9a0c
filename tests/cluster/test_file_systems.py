"""What shared and removable file systems do to a run."""

import os

import pytest
import zarr
from zarr.storage import LocalStore

from rovedist.store import lock
from rovedist.store.writers import OneWriterStore


def test_nested_groups_need_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    root = zarr.create_group(OneWriterStore(LocalStore(tmp_path)))
    root.create_group("study").create_group("tracks/deer", attributes={"fixes": 3})
    assert zarr.open_group(tmp_path, mode="r")["study/tracks/deer"].attrs["fixes"] == 3


@pytest.mark.parametrize("content", [b"", bytes(80), b'{"host": "no'])
def test_a_drivers_file_that_a_crash_cut_short(tmp_path, content):
    (tmp_path / ".driver").write_bytes(content)
    assert lock.live_driver(tmp_path) is None
    with lock.exclusive(tmp_path):
        assert lock.live_driver(tmp_path)["pid"] == os.getpid()
