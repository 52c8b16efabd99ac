import json

import pyarrow.parquet as pq
import pytest

from mtcom import UserError, build_dataset, open_dataset
from mtcom.labels.state import compute_label_state
from mtcom.records import Consensus, Label, Span
from mtcom.store.consensus import write_consensus
from mtcom.store.model_labels import Labeler, ModelLabels, delete_labeler, write_model_labels
from mtcom.store.reviews import add_reviews
from mtcom.taxonomy import load_taxonomy
from testkit.stores import make_review, make_text, populate_store, read_rows

LABELER = Labeler("mine", "llm", "tiny-1")


def build_rows(store, **options):
    return read_rows(build_dataset(min_photos=0, workspace=store.workspace.root, **options).folder)


def test_bare_texts_get_exactly_the_labelers_labels(store):
    texts = [f"{make_text(index)}，服务很差，【环境】很好" for index in range(20)]
    add_reviews(store, [make_review(index, text=texts[index], rating=None) for index in range(20)])
    labels = tuple(
        Label(aspect, None, "positive" if aspect == "general" else "not_mentioned", "model")
        for aspect in load_taxonomy().aspect_ids
    )
    output = ModelLabels("mine", labels, (Span(0, 2, "tastes", "neutral", "model"),))
    write_model_labels(store, LABELER, "v1", dict.fromkeys(range(1, 21), output))
    for row in build_rows(store).values():
        assert tuple(Label(**label) for label in row["labels"]) == output.labels
        assert tuple(Span(**span) for span in row["spans"]) == output.spans
        assert not row["spans_complete"]
    (labeler,) = open_dataset(store.workspace.dataset).manifest.labelers
    assert (labeler.name, labeler.model, labeler.reviews) == ("mine", "tiny-1", 20)
    card = (store.workspace.dataset / "README.md").read_text(encoding="utf-8")
    assert "| mine | Language model | tiny-1 | 20 |" in card


def test_label_state_changes_with_each_annotation_and_labeler(store):
    add_reviews(store, [make_review(0)])
    states = [compute_label_state(store)]
    for polarity in ("positive", "negative"):
        write_consensus(store, 1, Consensus((Label("service", None, polarity, "human"),)))
        states.append(compute_label_state(store))
        write_model_labels(store, LABELER, polarity, {1: ModelLabels("mine", ())})
        states.append(compute_label_state(store))
    delete_labeler(store, "mine")
    manifest = build_dataset(workspace=store.workspace.root).manifest
    assert manifest.label_state == compute_label_state(store)
    assert len({*states, manifest.label_state}) == 6


def test_values_that_the_store_holds_unmasked_are_masked(store):
    add_reviews(store, [make_review(0)])
    store.connection.execute(
        "UPDATE reviews SET text = ?, shop_name = ?, tags = ?",
        (
            "电话13800138000，服务很差",
            "面馆13800138000",
            json.dumps(["订餐13800138000", "订餐13900139000"]),
        ),
    )
    (row,) = build_rows(store).values()
    mask = "*" * 11
    assert (row["text"], row["shop_name"]) == (f"电话{mask}，服务很差", f"面馆{mask}")
    assert row["tags"] == [f"订餐{mask}"]
    assert [row["text"][span["start"] : span["end"]] for span in row["spans"]] == ["服务"]


def test_stored_placeholder_counts_as_no_text(store):
    add_reviews(store, [make_review(0), make_review(1)])
    store.connection.execute("UPDATE reviews SET text = '该用户未填写评价内容' WHERE number = 1")
    manifest = build_dataset(min_photos=0, workspace=store.workspace.root).manifest
    assert (manifest.counts.reviews, manifest.left_out["no_text"]) == (1, 1)


@pytest.mark.parametrize("content", [b"", b"b"])
def test_damaged_photo_is_not_packed(tmp_path, content):
    populate_store(tmp_path, [make_review(0, photos=("a",))])
    next(tmp_path.glob("photos/*/*.jpg")).write_bytes(content)
    with pytest.raises(UserError, match=r"is damaged.*mtcom photos"):
        build_dataset(min_photos=1, workspace=tmp_path)
    assert not list(tmp_path.glob("dataset/data/*"))


def test_annotated_reviews_need_no_photos_unless_min_photos_is_given(store):
    labels = (Label("service", None, "negative", "human"),)
    reviews = [make_review(0), make_review(1, labels=labels), make_review(2)]
    root = populate_store(store.workspace.root, [*reviews, make_review(3, photos=tuple("abc"))])
    write_consensus(store, 1, Consensus(labels))
    summary = build_dataset(workspace=root)
    assert read_rows(summary.folder).keys() == {"0", "1", "3"}
    assert "--min-photos" not in summary.manifest.recipe.command
    summary = build_dataset(min_photos=3, workspace=root)
    assert read_rows(summary.folder).keys() == {"3"}
    assert "--min-photos 3" in summary.manifest.recipe.command


def test_fingerprint_follows_the_content_of_the_shards(store):
    add_reviews(store, [make_review(index) for index in range(20)])
    build_rows(store)
    dataset = open_dataset(store.workspace.dataset)
    assert dataset.shard_hashes == {shard.path: shard.sha256 for shard in dataset.manifest.files}
    (path,) = dataset.files("train")
    pq.write_table(pq.read_table(path).slice(1), path)
    assert open_dataset(dataset.folder).fingerprint != dataset.fingerprint
