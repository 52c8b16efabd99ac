"""`evaluate`: which labels and reviews are scored, for runs and for files."""

import json
import random
import shutil

import pytest
from sklearn.metrics import f1_score

import models
from cli.compare import _render_comparison
from cli.evaluate import _render_evaluation
from models.data.review_keys import REVIEW_KEYS
from mtcom import UserError, build_dataset, open_dataset
from mtcom.records import POLARITIES, Label
from testkit import corpus
from testkit.training import train_tiny_model


def make_review(rng):
    """Return an unsplit review, of which 40% have gold labels and the others only weak ones."""
    fields = {**corpus.make_text_review(rng), "split": None}
    fields["text"] += "".join(chr(0x4E00 + rng.randrange(50) * 397) for _ in range(20))
    return fields if rng.random() < 0.4 else {"text": fields["text"], "split": None}


def read_rows(workspace, split="test"):
    tables = open_dataset(workspace / "dataset").batches(split)
    return [row for table in tables for row in table.to_pylist()]


def write_predictions(path, rows):
    path.write_text("\n".join(json.dumps(row, default=str) for row in rows), "utf-8")
    return path


def list_labels(rows, *sources):
    return [
        (row["review_id"], label)
        for row in rows
        for label in row["labels"]
        if not sources or label["source"] in sources
    ]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """A workspace with gold and weak labels, and the run `memcapsnet`."""
    workspace = corpus.make_workspace(tmp_path_factory.mktemp("mixed"), make_review, 300)
    train_tiny_model(workspace, None, "memcapsnet", epochs=3)
    return workspace


def test_gold_labels_are_scored_alone_unless_a_source_is_named(mixed):
    rows = read_rows(mixed)
    result = models.evaluate("memcapsnet", workspace=mixed)
    gold_count = len(list_labels(rows, "corpus"))
    assert (result.reference_labels, result.labels.count) == ("gold", gold_count)
    assert result.labels.sources == result.terms.sources == ("corpus",)
    assert sum(scores.count for scores in result.labels.by_aspect.values()) == gold_count
    assert f"{gold_count} gold labels" in _render_evaluation(result)
    for source, labels in (("all", list_labels(rows)), ("lexicon", list_labels(rows, "lexicon"))):
        result = models.evaluate("memcapsnet", source=source, workspace=mixed)
        assert (result.reference_labels, result.labels.count) == ("weak", len(labels))
        assert _render_evaluation(result).startswith("These scores measure agreement with rules")
    for source, message in (("tag", "no label of the chosen source"), ("silver", "gold, all")):
        with pytest.raises(UserError, match=message):
            models.evaluate("memcapsnet", source=source, workspace=mixed)


def test_file_scores_match_scikit_learn(mixed, tmp_path):
    rng, rows = random.Random(0), read_rows(mixed)
    gold = list_labels(rows, "corpus")
    missing_id = gold[0][0]
    predicted = {
        (review_id, label["aspect"]): rng.choice(POLARITIES)
        for review_id, label in gold
        if review_id != missing_id and rng.random() < 0.8
    }
    file_rows = [
        {
            "review_id": review_id,
            "labels": [
                {"aspect": key[1], "polarity": polarity}
                for key, polarity in predicted.items()
                if key[0] == review_id
            ],
        }
        for review_id in sorted({"unknown", *(row["review_id"] for row in rows)} - {missing_id})
    ]
    result = models.evaluate(write_predictions(tmp_path / "a.jsonl", file_rows), workspace=mixed)
    expected = f1_score(
        [label["polarity"] for _, label in gold],
        [predicted.get((review_id, label["aspect"]), "not_mentioned") for review_id, label in gold],
        average="macro",
    )
    assert result.macro_f1 == pytest.approx(expected)
    assert (result.missing_ids, result.unknown_ids) == (1, 1)
    assert result.labels_unanswered == len(gold) - len(predicted)
    assert result.terms is result.spans is result.boundaries is None


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_predicted_file_scores_as_its_run(aesal_run, text_workspace, tmp_path, suffix):
    (shard,) = open_dataset(text_workspace / "dataset").files("test")
    models.predict_file(aesal_run, shard, out := tmp_path / f"out{suffix}")
    by_file, by_run = (models.evaluate(name, workspace=text_workspace) for name in (out, aesal_run))
    for subject in ("labels", "spans", "boundaries"):
        assert getattr(by_file, subject) == getattr(by_run, subject) is not None


def test_stars_file_scores_as_its_run(stars_run, stars_workspace, tmp_path):
    (shard,) = open_dataset(stars_workspace / "dataset").files("test")
    models.predict_file(stars_run, shard, out := tmp_path / "out.jsonl")
    by_file, by_run = (
        models.evaluate(name, workspace=stars_workspace) for name in (out, stars_run)
    )
    assert (by_file.target, by_file.labels) == ("stars", by_run.labels)


def test_run_without_not_mentioned_is_scored_on_all_gold_labels(text_workspace, tmp_path):
    def make_mentioned_review(rng):
        polarity = rng.randrange(3)
        label = Label("tastes", None, POLARITIES[polarity], "corpus")
        return {"text": f"{rng.random()}味道{corpus.OPINIONS[polarity]}", "labels": (label,)}

    workspace = corpus.make_workspace(tmp_path, make_mentioned_review, 50)
    run = train_tiny_model(workspace, None, "memcapsnet").run
    result = models.evaluate(run, data=text_workspace / "dataset", workspace=workspace)
    assert result.labels.count == len(list_labels(read_rows(text_workspace)))
    (shard,) = open_dataset(text_workspace / "dataset").files("test")
    models.predict_file(run, shard, out := tmp_path / "out.jsonl")
    assert result.labels == models.evaluate(out, workspace=text_workspace).labels


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"review_id": "x", "labels": []}, "has none of the 40 review ids"),
        ({"review_id": "9", "spans": [{"start": 0, "end": 999}]}, "a span ends at 999"),
    ],
)
def test_file_for_other_reviews_is_refused(text_workspace, tmp_path, row, message):
    with pytest.raises(UserError, match=message):
        models.evaluate(write_predictions(tmp_path / "a.jsonl", [row]), workspace=text_workspace)


def test_compare_pairs_files_runs_and_rules(mixed, tmp_path):
    perfect = write_predictions(tmp_path / "perfect.jsonl", read_rows(mixed))
    copy = shutil.copy(perfect, tmp_path / "copy.jsonl")
    comparison = models.compare([perfect, "memcapsnet", copy], workspace=mixed)
    ranking = comparison.rankings[0]
    assert (ranking.subject, ranking.reference_labels) == ("labels", "gold")
    assert [entry.model for entry in ranking.contenders[:2]] == ["file", "file"]
    contenders = {contender.model: contender for contender in ranking.contenders}
    assert contenders.keys() == {"file", "memcapsnet", "rules", "tfidf", "majority"}
    assert (contenders["file"].difference, contenders["file"].difference_interval) == (0, (0, 0))
    run = contenders["memcapsnet"]
    assert run.difference == pytest.approx(run.mean["macro_f1"] - 1)
    low, high = run.results[0].intervals["macro_f1"]
    assert run.difference_interval == pytest.approx((low - 1, high - 1))
    weak = models.compare("memcapsnet", source="all", workspace=mixed)
    assert "rules" not in {contender.model for contender in weak.rankings[0].contenders}
    assert _render_comparison(weak).startswith("These scores measure agreement with rules")


def test_training_reviews_are_left_out_in_a_copied_and_resplit_workspace(mixed, tmp_path, caplog):
    training_ids = {row["review_id"] for row in read_rows(mixed, "train") if row["labels"]}
    copy = shutil.copytree(mixed, tmp_path / "copy")
    build_dataset(seed=1, min_photos=0, workspace=copy)
    rows = read_rows(copy)
    unseen_rows = [row for row in rows if row["review_id"] not in training_ids]
    result = models.evaluate("memcapsnet", source="all", workspace=copy)
    assert result.data == (copy / "dataset").resolve()
    assert result.training_reviews_left_out == len(rows) - len(unseen_rows) > 0
    assert result.labels.count == len(list_labels(unseen_rows))

    newer_run = train_tiny_model(copy, None, "memcapsnet").run
    ranking = models.compare([newer_run, "memcapsnet"], source="all", workspace=copy).rankings[0]
    assert ranking.count == result.labels.count
    assert sum(contender.model == "memcapsnet" for contender in ranking.contenders) == 2

    (copy / "runs/memcapsnet" / REVIEW_KEYS).unlink()
    assert not models.evaluate("memcapsnet", workspace=copy).training_reviews_left_out
    assert "no record of its training reviews" in caplog.text


def test_training_texts_are_left_out_under_other_ids(mixed, tmp_path):
    texts = iter([row["text"] for row in read_rows(mixed, "train") if row["labels"]][:10])

    def make_copied_review(rng):
        fields = corpus.make_text_review(rng)
        text = next(texts, None) or fields["text"]
        return {"text": f'"{text}"', "labels": fields["labels"], "split": "test"}

    other = corpus.make_workspace(tmp_path, make_copied_review, 15)
    result = models.evaluate("memcapsnet", data=other / "dataset", workspace=mixed)
    assert (result.training_reviews_left_out, result.reviews) == (10, 5)
    assert models.evaluate("memcapsnet", split="train", workspace=mixed).reviews > 50


def test_absolute_dataset_path_resolves_in_a_copied_workspace(mixed, tmp_path):
    original = shutil.copytree(mixed, tmp_path / "original")
    path = original / "runs/memcapsnet/run.json"
    record = json.loads(path.read_bytes()) | {"dataset_folder": str(original / "dataset")}
    path.write_text(json.dumps(record), "utf-8")
    copy = shutil.copytree(original, tmp_path / "copy")
    assert models.evaluate("memcapsnet", workspace=copy).data == (copy / "dataset").resolve()
