import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mtcom import IncompleteError, UserError
from mtcom.records import Review
from mtcom.store.database import open_store
from mtcom.store.reviews import add_reviews
from mtcom.store.rows import read_reviews
from mtcom.workspace import Workspace


def add_texts(workspace, *texts):
    with open_store(workspace, create=True) as store:
        add_reviews(store, [Review(review_id=text[:9], text=text) for text in texts])


def read_texts(store):
    return [review.text for review in read_reviews(store)]


def test_open_without_create_does_not_create_store(workspace):
    with pytest.raises(UserError, match="mtcom import"), open_store(workspace):
        pass
    assert not workspace.root.exists()


def test_newer_format_version_is_rejected(store):
    store.connection.execute("PRAGMA user_version = 99")
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        add_texts(store.workspace, "a")


def test_non_sqlite_file_is_rejected(workspace):
    workspace.root.mkdir()
    workspace.store.write_text("not a database\n" * 100)
    with pytest.raises(UserError, match="not a store"):
        add_texts(workspace, "a")


def test_nested_transaction_rolls_back_with_outer(store):
    with pytest.raises(KeyboardInterrupt), store.transaction():
        add_reviews(store, [Review(text="a")])
        raise KeyboardInterrupt
    assert read_texts(store) == []


def test_snapshot_is_isolated_and_does_not_block_writer(store):
    add_texts(store.workspace, "a")
    with store.snapshot():
        assert read_texts(store) == ["a"]
        add_texts(store.workspace, "b")
        assert read_texts(store) == ["a"]
    assert read_texts(store) == ["a", "b"]


def test_concurrent_writers_all_commit(workspace):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda index: add_texts(workspace, "shared", str(index)), range(8)))
    with open_store(workspace) as store:
        assert sorted(read_texts(store)) == [*"01234567", "shared"]


def test_full_disk_raises_incomplete_error_and_preserves_data(workspace):
    add_texts(workspace, "a")
    with pytest.raises(IncompleteError, match="disk space"), open_store(workspace) as store:
        store.connection.execute("PRAGMA max_page_count = 1")
        add_reviews(store, [Review(text=f"{index}" + "b" * 5000) for index in range(50)])
    with open_store(workspace) as store:
        assert read_texts(store) == ["a"]


def read_main_file_texts(workspace, directory):
    directory.mkdir()
    shutil.copy(workspace.store, directory)
    with open_store(Workspace(directory)) as copy:
        return read_texts(copy)


def test_main_file_is_complete_while_another_connection_is_open(store, tmp_path):
    assert read_texts(store) == []
    with open_store(store.workspace) as writer:
        add_reviews(writer, [Review(text="a")])
        assert read_main_file_texts(store.workspace, tmp_path / "killed") == ["a"]
        add_reviews(writer, [Review(text="b")])
    assert read_main_file_texts(store.workspace, tmp_path / "finished") == ["a", "b"]


def test_documented_backup_is_a_complete_store(store, tmp_path):
    add_texts(store.workspace, "a")
    statement = f"VACUUM INTO '{tmp_path / 'store.sqlite'}'"
    subprocess.run([sys.executable, "-m", "sqlite3", store.workspace.store, statement], check=True)
    with open_store(Workspace(tmp_path)) as copy:
        assert read_texts(copy) == ["a"]
        assert copy.connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
