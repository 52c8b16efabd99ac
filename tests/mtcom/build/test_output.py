import errno
import hashlib
import io
import json
from datetime import UTC, datetime

import pytest
from PIL import Image

from mtcom import UserError, build_dataset, open_dataset
from mtcom.build import shards
from mtcom.photos import prepare_photo
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from testkit.stores import make_review, populate_store, read_files, read_rows


@pytest.fixture
def summary(tmp_path):
    return build_dataset(
        min_photos=0,
        workspace=populate_store(tmp_path, [make_review(index) for index in range(60)]),
    )


def test_third_party_tools_read_the_dataset(store, mtcom, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_DATASETS_OFFLINE", "1")
    import datasets
    import duckdb
    import pandas

    image_buffer = io.BytesIO()
    Image.new("RGB", (64, 48), "red").save(image_buffer, "PNG")
    add_photo(store, "red", prepare_photo(image_buffer.getvalue()))
    posted_at = datetime(2021, 3, 4, 5, 6, 7, tzinfo=UTC)
    fields = {"photos": ("red",), "tags": ("服务差",), "rating": 4.5, "posted_at": posted_at}
    add_reviews(store, [make_review(index, **fields) for index in range(60)])
    output = mtcom("build", "--min-photos", 1, "--json").json
    directory, splits = store.workspace.dataset, output["manifest"]["counts"]["splits"]

    loaded = datasets.load_dataset(str(directory), cache_dir=str(tmp_path / "cache"))
    assert loaded.num_rows == splits
    row = loaded["train"][0]
    assert row["photos"][0].size == (64, 48)
    assert (row["rating"], row["stars"], row["posted_at"]) == (4.5, 5, posted_at)
    service = {"aspect": "service", "stars": None, "polarity": "negative", "source": "tag"}
    assert service in row["labels"]
    assert len(pandas.read_parquet(directory / "data")) == 60
    query = "SELECT sum(len(photos)) FROM read_parquet(?)"
    assert duckdb.execute(query, [str(directory / "data/*.parquet")]).fetchone() == (60,)


def test_the_manifest_and_card_describe_the_files(summary):
    for shard in summary.manifest.files:
        assert (
            hashlib.sha256((summary.folder / shard.path).read_bytes()).hexdigest() == shard.sha256
        )
    card = (summary.folder / "README.md").read_text(encoding="utf-8")
    assert "mtcom build --min-photos 0 --labels evidence --split-by review --seed 0\n```" in card
    assert "| `star` | The review's stars | 60 | 0 |" in card


def test_shards_are_sized_in_bytes_and_stale_shards_are_deleted(tmp_path, monkeypatch):
    populate_store(tmp_path, [make_review(index) for index in range(300)])
    with monkeypatch.context() as patch:
        patch.setattr(shards, "ROW_GROUP_BYTES", 2000)
        patch.setattr(shards, "SHARD_BYTES", 8000)
        sharded = build_dataset(min_photos=0, workspace=tmp_path)
    rows = read_rows(sharded.folder)
    assert len(open_dataset(sharded.folder).files("train")) > 3
    build_dataset(min_photos=0, workspace=tmp_path)
    assert len(list(sharded.folder.glob("data/*"))) == 3
    assert read_rows(sharded.folder) == rows


def test_disk_full_error_preserves_the_previous_dataset(summary, tmp_path, monkeypatch):
    before = read_files(summary.folder)

    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(shards.os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match="No space"):
        build_dataset(min_photos=0, seed=1, workspace=tmp_path)
    assert read_files(summary.folder) == before


@pytest.mark.parametrize("name", ["README.md", "manifest.json", "data/train-00000.parquet"])
def test_user_files_are_never_overwritten(summary, tmp_path, name):
    (tmp_path / "user/data").mkdir(parents=True)
    (tmp_path / "user" / name).write_text("user")
    with pytest.raises(UserError, match="--out"):
        build_dataset(min_photos=0, out=tmp_path / "user", workspace=tmp_path)
    assert {key: value for key, value in read_files(tmp_path / "user").items() if value} == {
        name: b"user"
    }


def test_workspace_root_is_rejected_as_output_directory(summary, tmp_path):
    with pytest.raises(UserError, match="separate directory"):
        build_dataset(min_photos=0, out=tmp_path / "dataset/..", workspace=tmp_path)


def test_rebuild_preserves_unrelated_files(summary, tmp_path):
    for name in ("notes.txt", "data/train-00007.parquet"):
        (summary.folder / name).write_text("user")
    build_dataset(min_photos=0, seed=1, workspace=tmp_path)
    assert list(read_files(summary.folder).values()).count(b"user") == 2


def test_newer_format_version_is_rejected(summary):
    (summary.folder / "manifest.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match=r"format version 99.*Upgrade"):
        open_dataset(summary.folder)


def test_missing_photo_file_raises_user_error(tmp_path):
    populate_store(tmp_path, [make_review(0, photos=("a",))])
    next(tmp_path.glob("photos/*/*.jpg")).unlink()
    with pytest.raises(UserError, match="mtcom photos"):
        build_dataset(min_photos=1, workspace=tmp_path)
