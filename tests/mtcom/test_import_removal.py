"""Correcting an import: replacement, removal, dry runs and photo repair."""

import sqlite3
from pathlib import Path

import pytest

from crawler.photos.download import download_photos
from mtcom import UserError, build_dataset, remove_imports, workspace_status
from mtcom.records import Consensus
from mtcom.store.consensus import write_consensus
from mtcom.store.database import open_store
from mtcom.store.reviews import find_row_ids
from mtcom.store.tasks import write_pushed_reviews
from testkit.files import import_file, read_stored_reviews, write_file, write_photo

TABLE = "评论,评分,备注\n好吃,4,甲\n难吃,2,乙\n"


def annotate_review(workspace, row_id):
    with open_store(workspace) as store:
        write_consensus(store, row_id, Consensus(disputed=("service",)))


def read_contents(workspace):
    return [(review.text, review.rating) for review in read_stored_reviews(workspace)]


def test_other_options_replace_the_reading_and_keep_annotations(tmp_path, workspace):
    path = write_file(tmp_path / "a.csv", TABLE)
    import_file(workspace, path, rating_scale=10)
    annotate_review(workspace, 2)
    pushed_id = read_stored_reviews(workspace)[1].review_id
    build_dataset(min_photos=0, workspace=workspace.root)
    assert import_file(workspace, path, rating_scale=5).replaced == 2
    assert read_contents(workspace) == [("好吃", 4), ("难吃", 2)]
    with open_store(workspace) as store:
        assert find_row_ids(store, [pushed_id]) == {pushed_id: 2}
    assert "reviews" in workspace_status(workspace=workspace.root).dataset_lacks
    assert import_file(workspace, path, columns={"text": "备注"}).kept_annotated == 1
    assert read_contents(workspace) == [("难吃", 2), ("甲", 4), ("乙", 2)]


def test_removal_keeps_shared_and_annotated_reviews(tmp_path, workspace):
    path = write_file(tmp_path / "a.csv", f"{TABLE}一般,3,丙\n")
    import_file(workspace, path)
    import_file(workspace, write_file(tmp_path / "b.csv", "评论,评分\n好吃,4\n"))
    annotate_review(workspace, 2)
    path.unlink()
    (file,) = remove_imports("a.csv", workspace=workspace.root).files
    assert (file.removed, file.kept_shared, file.kept_annotated) == (1, 1, 1)
    assert read_contents(workspace) == [("好吃", 4), ("难吃", 2)]
    (record,) = workspace_status(workspace=workspace.root).imports
    assert (record.name, record.reviews) == ("b.csv", 1)
    with pytest.raises(UserError, match="not a recorded import"):
        remove_imports("c.csv", workspace=workspace.root)
    assert remove_imports(record.sha256[:8], workspace=workspace.root).removed == 1


def test_removing_the_file_with_ids_restores_derived_ids(tmp_path, workspace):
    import_file(workspace, write_file(tmp_path / "a.csv", "text,time\n好吃,2021-09-04 21:51:07\n"))
    reviews = read_stored_reviews(workspace)
    path = write_file(tmp_path / "b.csv", "id,text,time,tags\n7,好吃,2021-09-04 21:51:07,味道赞\n")
    assert import_file(workspace, path).new == 0
    remove_imports(path, workspace=workspace.root)
    assert read_stored_reviews(workspace) == reviews


def test_command_previews_lists_and_removes(tmp_path, workspace, mtcom):
    path = write_file(tmp_path / "a.csv", TABLE)
    stdout = mtcom("import", path, "--dry-run").stdout
    assert "<- 评分" in stdout and "难吃" in stdout and not workspace.root.exists()
    import_file(workspace, path)
    assert import_file(workspace, path, rating_scale=10, dry_run=True).replaced == 2
    assert remove_imports(path, dry_run=True, workspace=workspace.root).removed == 2
    assert read_contents(workspace) == [("好吃", 4), ("难吃", 2)]
    assert "a.csv (table): 2 reviews" in mtcom("status").stdout
    assert "2 reviews removed" in mtcom("import", path, "--remove").stdout
    assert read_contents(workspace) == []


def test_imported_photo_is_repaired_and_removed(tmp_path, workspace):
    write_photo(tmp_path / "a.png")
    path = write_file(tmp_path / "a.csv", "text,photos\n好吃,a.png\n")
    import_file(workspace, path)
    (photo_path,) = workspace.photos.rglob("*.jpg")
    content = photo_path.read_bytes()
    for repair_photo in (
        lambda: import_file(workspace, path),
        lambda: download_photos(workspace=workspace.root),  # the store has no URL
    ):
        photo_path.write_bytes(b"")
        repair_photo()
        assert photo_path.read_bytes() == content
        assert workspace_status(workspace=workspace.root).photos == 1
    remove_imports(path, workspace=workspace.root)
    assert not photo_path.exists()


def test_personal_numbers_are_masked_in_texts_and_tags(workspace):
    import_file(workspace, Path(__file__).parent / "readers/fixtures/personal_numbers.csv")
    contents = [review.text + "".join(review.tags) for review in read_stored_reviews(workspace)]
    assert not any(map(str.isdigit, "".join(contents[:9])))
    assert contents[9:] == ["充值200-500-1000", "套餐有168 1288 1688三种"]


def test_replacement_work_is_linear_in_the_review_count(tmp_path, workspace, monkeypatch):
    """Count SQLite's instructions, since a bad query plan makes a join quadratic."""
    steps, connect = [], sqlite3.connect

    def connect_with_counter(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_progress_handler(lambda: steps.append(1), 2000)
        return connection

    rows = [["id", "text", "rating"], *([f"r{index}", f"好{index}", 4] for index in range(2000))]
    import_file(workspace, path := write_file(tmp_path / "a.csv", rows), rating_scale=10)
    with open_store(workspace) as store:
        write_pushed_reviews(store, dict.fromkeys(range(1, 1000), True))
    monkeypatch.setattr(sqlite3, "connect", connect_with_counter)
    assert import_file(workspace, path, rating_scale=5).replaced == 2000
    assert import_file(workspace, path, columns={"id": ""}).replaced == 2000
    assert len(steps) < 2000
