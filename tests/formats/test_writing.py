"""A file is written whole or not at all."""

import errno
import os

import pytest

from graphscope import GraphscopeError, formats
from tests.formats.samples import every_field


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_earlier_file_and_nothing_else(failure, tmp_path, monkeypatch):
    def fail(_):
        raise failure

    path = tmp_path / "run.gscope"
    path.write_bytes(b"earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(GraphscopeError if isinstance(failure, OSError) else KeyboardInterrupt):
        formats.write_atomically(path, b"later")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {
        "run.gscope": b"earlier"
    }


@pytest.mark.parametrize("name", ["my run.gscope", "трасса 追跡.GSCOPE", "no extension", "x" * 250])
def test_any_name_under_the_home_folder_works(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    formats.save(every_field(), f"~/{name}")
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert formats.load(f"~/{name}").steps[1].name == "Demo"


def test_a_link_and_the_permissions_of_the_earlier_file_are_kept(tmp_path):
    real, link = tmp_path / "real", tmp_path / "latest"
    real.write_bytes(b"earlier")
    real.chmod(0o600)
    link.symlink_to(real)
    formats.write_atomically(link, b"later")
    assert link.is_symlink()
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"later", 0o600)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        formats.write_atomically(pipe, b"<svg/>")
        assert reader.read() == b"<svg/>"


@pytest.mark.parametrize(
    ("path", "message"),
    [
        (
            "missing/run.gscope",
            "cannot write missing/run.gscope: the folder missing does not exist",
        ),
        (".", "cannot write .: it is a folder; give a file name"),
        ("traces/", "cannot write traces/: it is a folder; give a file name"),
        (None, "expected a file's path, got NoneType"),
    ],
)
def test_a_place_that_cannot_be_written_is_named(path, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(GraphscopeError) as raised:
        formats.check_writable(path)
    assert str(raised.value) == message
