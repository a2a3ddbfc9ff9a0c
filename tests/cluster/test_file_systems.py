"""What shared and removable file systems do to a run."""

import os
import tempfile

import click
import pytest
import zarr
from click.testing import CliRunner

from rovedist.cli.common import Command
from rovedist.cluster.compute import Compute
from rovedist.cluster.connect import connect
from rovedist.errors import InputError
from rovedist.store import lock
from rovedist.store.arrays import create_group


def test_nested_groups_need_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError("Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    root = create_group(tmp_path)
    root.create_group("study").create_group("tracks/deer", attributes={"fixes": 3})
    assert zarr.open_group(tmp_path, mode="r")["study/tracks/deer"].attrs["fixes"] == 3


@pytest.mark.parametrize("content", [b"", bytes(80), b'{"host": "no'])
def test_a_drivers_file_that_a_crash_cut_short(tmp_path, content):
    (tmp_path / ".driver").write_bytes(content)
    assert lock.live_driver(tmp_path) is None
    with lock.exclusive(tmp_path):
        assert lock.live_driver(tmp_path)["pid"] == os.getpid()


@pytest.fixture
def read_only_tmp(monkeypatch):
    """Only a folder that TMPDIR names can be written, and it names none."""
    monkeypatch.setenv("TMPDIR", os.devnull)
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(tempfile, "_candidate_tempdir_list", lambda: [os.environ["TMPDIR"]])


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs Linux's shared memory")
def test_without_a_temporary_folder_a_command_uses_shared_memory(read_only_tmp):
    command = Command("where", callback=lambda: click.echo(tempfile.gettempdir()))
    assert CliRunner().invoke(command).stdout == "/dev/shm\n"


def test_without_any_temporary_folder_workers_are_refused_with_advice(tmp_path, read_only_tmp):
    with pytest.raises(InputError, match="Set TMPDIR"), connect(Compute(), tmp_path, print):
        pass
