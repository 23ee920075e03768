import errno
import os

import pytest

from sightcheck.runtime.common.disk import Lines, drafted, write_whole


def test_a_failed_draft_leaves_the_older_file_and_nothing_else(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(KeyboardInterrupt), drafted(path) as draft:
        draft.write_text("ne")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    (path := tmp_path / "private").touch(0o600)
    (link := tmp_path / "latest").symlink_to(path)
    write_whole(link, b"new")
    assert (link.is_symlink(), path.read_bytes(), path.stat().st_mode & 0o777) == (True, b"new", 0o600)


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    write_whole(pipe, b"new")
    assert (os.read(reader, 9), pipe.is_fifo()) == (b"new", True)
    os.close(reader)


def test_a_full_disks_error_names_the_file(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="report"), drafted(tmp_path / "report"):
        refuse()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="frames"):
        patch.setattr(os, "write", refuse)
        Lines(-1, "frames", lasting=False).write(b"\n")
