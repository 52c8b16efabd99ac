"""The order of fsync, rename and commit operations."""

import errno
import hashlib
import os
import stat
from pathlib import Path

import pytest

from mtcom import atomic
from mtcom.atomic import atomic_write
from mtcom.records import Photo
from mtcom.store.loading import open_store_for_import
from mtcom.store.photos import add_photo
from mtcom.swap import atomic_swap

posix_only = pytest.mark.skipif(os.name != "posix", reason="Windows cannot fsync a directory")


@pytest.fixture
def events(monkeypatch):
    """A log of ("fsync", inode) and ("rename", destination name) events."""
    log = []

    def wrap_rename(rename):
        def record_rename(source, destination):
            rename(source, destination)
            log.append(("rename", Path(destination).name))

        return record_rename

    monkeypatch.setattr(os, "fsync", lambda file: log.append(("fsync", os.fstat(file).st_ino)))
    monkeypatch.setattr(os, "rename", wrap_rename(os.rename))
    monkeypatch.setattr(os, "replace", wrap_rename(os.replace))
    return log


def make_sync_events(*paths):
    return [("fsync", path.stat().st_ino) for path in paths]


def make_photo(content):
    return Photo(content, hashlib.sha256(content).hexdigest(), None)


@posix_only
def test_file_is_synced_before_rename_and_directory_after(tmp_path, events):
    with atomic_write(tmp_path / "file") as temporary_path:
        temporary_path.write_text("new")
    file_sync, directory_sync = make_sync_events(tmp_path / "file", tmp_path)
    assert events == [file_sync, ("rename", "file"), directory_sync]


def test_windows_syncs_only_the_file(tmp_path, events, monkeypatch):
    monkeypatch.setattr(atomic, "_IS_WINDOWS", True)
    with atomic_write(tmp_path / "file") as temporary_path:
        temporary_path.write_text("new")
    assert events == [*make_sync_events(tmp_path / "file"), ("rename", "file")]


def test_unsupported_directory_sync_is_ignored(tmp_path, monkeypatch):
    def reject_directory(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")

    monkeypatch.setattr(os, "fsync", reject_directory)
    with atomic_write(tmp_path / "file") as temporary_path:
        temporary_path.write_text("new")
    assert (tmp_path / "file").read_text() == "new"


@posix_only
def test_swap_syncs_files_before_commit_and_directories_after(tmp_path, events):
    with atomic_swap(tmp_path, list) as staging:
        (staging / "data").mkdir()
        (staging / "data/a").write_text("new")
        staged = make_sync_events(staging / "data/a", staging / "data", staging, staging.parent)
    commit_index = events.index(("rename", ".mtcom-committed"))
    assert set(staged) <= set(events[:commit_index])
    assert events[commit_index + 1 : -2] == [*make_sync_events(tmp_path), ("rename", "a")]
    assert set(events[-2:]) == set(make_sync_events(tmp_path, tmp_path / "data"))


@posix_only
def test_first_import_syncs_store_before_rename(workspace, events):
    with open_store_for_import(workspace):
        events.clear()
    file_sync, directory_sync = make_sync_events(workspace.store, workspace.root)
    assert events == [file_sync, ("rename", "store.sqlite"), directory_sync]


def test_truncated_photo_file_is_rewritten(store):
    photo = make_photo(b"jpeg")
    path = store.workspace.get_photo_path(photo.sha256)
    path.parent.mkdir(parents=True)
    path.touch()
    add_photo(store, "key", photo)
    assert path.read_bytes() == b"jpeg"
