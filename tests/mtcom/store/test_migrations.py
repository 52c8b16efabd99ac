import sqlite3
from contextlib import closing

import orjson
import pytest
from xxhash import xxh3_64_hexdigest

from mtcom.store import migrations, schema
from mtcom.store.consensus import read_consensus
from mtcom.store.database import open_store
from testkit.files import import_file, read_stored_reviews, write_file

# Each text, and how format version 1 stored it.
TEXTS = {
    "身份证110101199001010000": "身份证110101199001010000",
    "充值200-500-1000": "充值************",
    "订餐027-80000000/80000001": "订餐************/80000001",
    "好吃": "好吃",
}


def create_version_1_store(workspace, has_ids):
    workspace.root.mkdir()
    with closing(sqlite3.connect(workspace.store)) as connection, connection:
        connection.executescript(
            f"{';'.join(schema.VERSION_1_STATEMENTS)}; PRAGMA user_version = 1"
        )
        for index, text in enumerate(TEXTS.values()):
            derived_id = f"auto-{xxh3_64_hexdigest(orjson.dumps([None, None, 5.0, text]))}"
            connection.execute(
                "INSERT INTO reviews (review_id, rating, text, tags) VALUES (?, 5, ?, ?)",
                (f"r{index}" if has_ids else derived_id, text, '["加微信13800000000"]'),
            )
        connection.execute("""INSERT INTO verdicts VALUES (1, '[]', '["service"]', '[]', 0)""")


@pytest.mark.parametrize("has_ids", [False, True])
def test_reimport_does_not_duplicate_differently_masked_reviews(tmp_path, workspace, has_ids):
    create_version_1_store(workspace, has_ids)
    reviews = read_stored_reviews(workspace)
    assert [review.text for review in reviews] == list(TEXTS.values())
    rows = [[f"r{index}", text, 5, "加微信13800000000"] for index, text in enumerate(TEXTS)]
    table = [row[not has_ids :] for row in [["id", "text", "rating", "tags"], *rows]]
    assert import_file(workspace, write_file(tmp_path / "a.csv", table)).new == 0
    assert read_stored_reviews(workspace) == reviews
    with open_store(workspace) as store:
        assert read_consensus(store)[1].disputed == ("service",)


def test_interrupted_migration_leaves_version_1(workspace, monkeypatch):
    def interrupt_migration(store):
        raise KeyboardInterrupt

    create_version_1_store(workspace, has_ids=True)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrations, "record_legacy_texts", interrupt_migration)
        read_stored_reviews(workspace)
    with closing(sqlite3.connect(workspace.store)) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
    assert len(read_stored_reviews(workspace)) == len(TEXTS)
