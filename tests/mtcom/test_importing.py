import hashlib
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from mtcom.errors import UserError
from mtcom.importing import import_files
from mtcom.readers import sheet
from testkit.files import import_file, read_stored_reviews, write_file, write_photo


def test_command_prints_column_mapping(tmp_path, mtcom):
    path = write_file(tmp_path / "a.csv", "说,星级,标签\n好吃,50,味道赞(100)\n好吃,50,\n")
    stdout = " ".join(mtcom("import", path, "--column", "text=说").stdout.split())
    for part in ("2 new", "text <- 说", "rating <- 星级 (out of 50)", "1 tag clouds left out"):
        assert part in stdout
    summary = mtcom("import", path, "--column", "text=说", "--json").json
    assert (summary["new"], summary["known"]) == (0, 2)
    assert "FIELD=NAME" in mtcom("import", path, "--column", "text", status=2).stderr


def test_command_dispatches_saved_responses_to_crawler(tmp_path, mtcom):
    comment = {"reviewId": "1", "comment": "好吃", "star": 50, "commentTime": "1630763461703"}
    body = {"status": 0, "data": {"tags": [], "comments": [{**comment, "picUrls": []}], "total": 1}}
    table = write_file(tmp_path / "table.json", json.dumps([comment]))
    files = mtcom(
        "import", table, write_file(tmp_path / "page.json", json.dumps(body)), "--json"
    ).json["files"]
    assert [(result["format"], result["new"]) for result in files] == [
        ("table", 1),
        ("responses", 0),
    ]


@pytest.mark.parametrize("earlier_texts", [[], ["早"]])
def test_file_import_is_atomic(tmp_path, workspace, monkeypatch, earlier_texts):
    monkeypatch.setattr(sheet, "BATCH_ROWS", 2)
    valid_paths = [write_file(tmp_path / "good.csv", f"评论\n{text}\n") for text in earlier_texts]
    invalid_path = write_file(tmp_path / "bad.csv", "评论,评分\n" + "好吃,4\n" * 9 + "好吃,8\n")
    with pytest.raises(UserError, match=r"(?s)bad.csv, row 11.*Nothing was imported"):
        import_files([*valid_paths, invalid_path], workspace=workspace.root)
    assert (
        [review.text for review in read_stored_reviews(workspace)] == earlier_texts
        if earlier_texts
        else not workspace.store.exists()
    )


def test_first_import_creates_wal_store_with_unique_ids(tmp_path, workspace):
    import_file(workspace, write_file(tmp_path / "a.csv", "评论\n好吃\n"))
    assert [path.name for path in workspace.root.iterdir() if path.is_dir()] == []
    with closing(sqlite3.connect(workspace.store)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        with pytest.raises(sqlite3.IntegrityError):
            connection.execute(
                "INSERT INTO reviews (review_id, text) SELECT review_id, text FROM reviews"
            )


def test_same_text_and_date_from_different_authors_are_not_deduplicated(tmp_path, workspace):
    rows = [["用户名", "评论", "日期"], *([name, "好吃", "2021-09-04"] for name in "甲乙甲")]
    path = write_file(tmp_path / "a.csv", rows)
    assert [import_file(workspace, path).new for _ in range(2)] == [2, 0]


def test_splits_with_identical_ids_and_texts_preserve_counts(tmp_path, workspace):
    headers = {"train": "id,text", "test": "id,review"}
    for split in ("train", "test", "train", "test"):
        path = write_file(tmp_path / f"{split}.csv", f"{headers[split]}\n0,好吃\n1,好吃\n")
        import_file(workspace, path, split=split)
    assert Counter(review.split for review in read_stored_reviews(workspace)) == {
        "train": 2,
        "test": 2,
    }


def test_footer_is_skipped_and_blank_text_is_imported(tmp_path, workspace):
    result = import_file(
        workspace, write_file(tmp_path / "a.csv", "店名,评论,评分\n老王,,5\n导出完毕,,\n")
    )
    assert (result.new, list(result.notes.values())) == (1, [1])


def test_rating_scale_is_read_from_option_or_taxonomy(tmp_path, workspace):
    import_file(workspace, write_file(tmp_path / "a.csv", "评论,评分\n甲,80\n"), rating_scale=100)
    write_file(workspace.taxonomy, "rating_scale = 10\n")
    import_file(workspace, write_file(tmp_path / "b.csv", "评论,评分\n乙,3\n"))
    assert [review.rating for review in read_stored_reviews(workspace)] == [4, 1.5]


def test_photos_are_read_only_from_file_directory_or_photo_directory(tmp_path, workspace):
    internal_photo = write_photo(tmp_path / "data" / "photos" / "a.png")
    external_photo = write_photo(tmp_path / "private" / "b.jpg", "blue")
    write_file(tmp_path / "data" / "page.jpg", "<html>")
    (tmp_path / "data" / "link.jpg").symlink_to(external_photo)
    photos = [
        r"photos\a.png",
        "../private/b.jpg",
        str(external_photo),
        "link.jpg",
        "page.jpg",
        "http://127.0.0.1/c.jpg",
    ]
    path = write_file(tmp_path / "data" / "a.csv", [["text", "photos"], ["好吃", "|".join(photos)]])
    keys = [
        f"file:{hashlib.sha256(photo.read_bytes()).hexdigest()}"
        for photo in (internal_photo, external_photo)
    ]

    assert sorted(import_file(workspace, path).notes.values()) == [1, 3]
    assert read_stored_reviews(workspace)[0].photos == (keys[0], photos[-1])
    assert len(list(workspace.photos.rglob("*.jpg"))) == 1
    import_file(workspace, path, photo_folder=external_photo.parent)
    assert read_stored_reviews(workspace)[0].photos == (*keys, photos[-1])


def test_missing_file_fails_before_any_import(tmp_path, workspace):
    with pytest.raises(UserError, match=r"b\.csv is not a file"):
        import_files(
            [write_file(tmp_path / "a.csv", "评论\n好\n"), tmp_path / "b.csv"],
            workspace=workspace.root,
        )
    assert not workspace.root.exists()


@pytest.mark.parametrize(
    ("name", "row_count", "review_count", "shop_count"),
    [
        ("wuhan-hotpot.xlsx", 42_038, 38_808, 21),
        ("shantou-one-shop.csv", 8_970, 906, 1),
        ("chengdu-title-row.xls", 1_000, 1_000, 1),
    ],
)
def test_real_dumps_import_expected_counts(
    shared, workspace, name, row_count, review_count, shop_count
):
    result = import_file(workspace, shared / "meituan" / "dumps" / name)
    stored_reviews = read_stored_reviews(workspace)
    assert (result.rows, len(stored_reviews)) == (row_count, review_count)
    assert (
        len({review.shop_id or review.shop_name for review in stored_reviews} - {None})
        == shop_count
    )
    assert {review.stars for review in stored_reviews} == {1, 2, 3, 4, 5}
    assert not any("13800000000" in review.text for review in stored_reviews)


def test_real_malformed_dump_is_rejected(shared, workspace):
    with pytest.raises(UserError, match=r"line 2: expected 13 fields, found 18\. JSON"):
        import_file(workspace, shared / "meituan" / "dumps" / "dianping-malformed.csv")
