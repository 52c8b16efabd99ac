"""mtcom reads what mtcom writes, and every label keeps its source."""

import json
from dataclasses import asdict, replace
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import mtcom
from annotation.results.table import write_table
from mtcom.photos import prepare_photo
from mtcom.records import Consensus, Label, Review, Span
from mtcom.spreadsheet import write_csv
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from mtcom.workspace import Workspace
from testkit.files import import_file, read_stored_reviews, write_file, write_photo
from tests.mtcom.readers.reading import read_reviews

GOLD_LABELS = (
    Label("tastes", 5, "positive", "human"),
    Label("prices", None, "not_mentioned", "human"),
)


def read_dataset_rows(workspace):
    paths = sorted(workspace.dataset.glob("data/*.parquet"))
    rows = [row for path in paths for row in pq.read_table(path).to_pylist()]
    return {row["review_id"]: row | {"group_id": None} for row in rows}


def test_dataset_is_read_back_whole(store, tmp_path):
    add_photo(store, "a", prepare_photo(write_photo(tmp_path / "a.png").read_bytes()))
    time = datetime(2021, 9, 4, 13, 51, 1, 5000, UTC)
    review = Review(
        shop_id="007", shop_name="无", rating=4.5, posted_at=time, tags=("味道赞", "a, b")
    )
    spans = (Span(3, 4, "tastes", "positive", "corpus"),)
    add_reviews(
        store,
        [
            replace(review, review_id="1.0", text="环境很好，服务很差", photos=("a",)),
            replace(
                review,
                review_id="2",
                text="好\r\n汤",
                labels=GOLD_LABELS,
                spans=spans,
                spans_complete=True,
            ),
            replace(review, review_id="3", text="价格太贵了", rating=None, tags=()),
        ],
    )
    mtcom.build_dataset(min_photos=0, workspace=store.workspace.root)
    copy = Workspace(tmp_path / "copy")
    for path in store.workspace.dataset.glob("data/*.parquet"):
        import_file(copy, path)
    mtcom.build_dataset(min_photos=0, workspace=copy.root)
    expected = read_dataset_rows(store.workspace)
    assert {"lexicon", "tag", "human"} <= {
        label["source"] for row in expected.values() for label in row["labels"]
    }
    assert len(expected["1.0"]["photos"]) == 1
    assert read_dataset_rows(copy) == expected


def test_new_workspace_adopts_the_taxonomy_of_a_dataset(store, tmp_path):
    write_file(store.workspace.taxonomy, '[[aspects]]\nid = "room"\n')
    labels = (Label("room", None, "positive", "corpus"),)
    add_reviews(store, [Review(text="Big room", labels=labels, split="train")])
    mtcom.build_dataset(min_photos=0, workspace=store.workspace.root)
    copy = Workspace(tmp_path / "copy")
    import_file(copy, *store.workspace.dataset.glob("data/train*"))
    assert (read_stored_reviews(copy)[0].labels, copy.taxonomy.exists()) == (labels, True)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_annotation_table_is_read_back_whole(store, tmp_path, suffix):
    add_reviews(store, [Review(review_id="007", text="=汤很鲜"), Review(review_id="8", text="好")])
    spans = (Span(1, 2, "tastes", "positive", "human"),)
    consensus = {1: Consensus(GOLD_LABELS, (), spans, True), 2: Consensus(disputed=("service",))}
    path = tmp_path / f"labels{suffix}"
    write_table(path, store, consensus, {1: [], 2: []}, ["general", "tastes", "service", "prices"])
    copy = Workspace(tmp_path / "copy")
    assert sum(import_file(copy, path).notes.values()) == 1  # the disputed aspect
    assert read_stored_reviews(copy) == [
        Review(
            review_id="007", text="=汤很鲜", labels=GOLD_LABELS, spans=spans, spans_complete=True
        ),
        Review(review_id="8", text="好"),
    ]


def test_aspect_columns_of_predictions_are_not_gold(tmp_path):
    label = asdict(Label("tastes", 5, "positive", "model"))
    header = ["review_id", "text", "tastes", "service", "labels", "spans"]
    cells = ["1", "好吃", 5, "not_mentioned", json.dumps([label | {"confidence": 0.9}]), "[]"]
    write_csv(tmp_path / "a.csv", [header, cells])
    (row,), _ = read_reviews(tmp_path / "a.csv")
    assert (row["labels"], row.get("scores"), row["spans_complete"]) == ([label], None, False)
