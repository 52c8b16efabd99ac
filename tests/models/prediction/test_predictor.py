import csv
import json
import shutil
import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import models
from mtcom import UserError
from testkit import corpus


def get_polarities(prediction):
    return {label.aspect: label.polarity for label in prediction.labels}


def test_model_with_not_mentioned_class_predicts_every_aspect(text_run):
    prediction = models.predict(text_run, text="第1次，味道很差，")
    assert get_polarities(prediction) == {"tastes": "negative", "service": "not_mentioned"}
    for label in prediction.labels:
        assert label.confidence == label.probabilities[label.polarity] > 0.5
        assert sum(label.probabilities.values()) == pytest.approx(1, abs=1e-3)


def test_model_without_not_mentioned_class_predicts_only_named_aspects(stars_run):
    predictor = models.Predictor(stars_run)
    assert list(get_polarities(predictor.predict("第1次"))) == ["general"]
    assert list(get_polarities(predictor.predict("第1次", tags=["服务热情"]))) == [
        "general",
        "service",
    ]
    assert list(get_polarities(predictor.predict("第1次", aspects=["Service"]))) == ["service"]
    general, tastes = predictor.predict("第1次，味道很好").labels
    assert (general.stars, general.polarity, tastes.aspect) == (5, "positive", "tastes")


def test_given_terms_are_classified_at_their_offsets(text_run):
    spans = models.predict(
        text_run, text="第2次，毛肚很好，老板很差，", aspects=["老板", "毛肚"]
    ).spans
    assert [(span.start, span.end, span.polarity) for span in spans] == [
        (4, 6, "positive"),
        (9, 11, "negative"),
    ]


@pytest.mark.parametrize("run", ["text_run", "aesal_run"])
def test_prediction_agrees_with_evaluation(run, text_workspace, tmp_path, request):
    run, file = request.getfixturevalue(run), text_workspace / "dataset/data/test-00000.parquet"
    models.predict_file(run, file, tmp_path / "out.parquet")
    is_correct = [
        {predicted["aspect"]: predicted["polarity"] for predicted in output_row["labels"]}[
            label["aspect"]
        ]
        == label["polarity"]
        for row, output_row in zip(
            pq.read_table(file).to_pylist(),
            pq.read_table(tmp_path / "out.parquet").to_pylist(),
            strict=True,
        )
        for label in row["labels"]
    ]
    assert sum(is_correct) / len(is_correct) == pytest.approx(
        models.evaluate(run, workspace=text_workspace).accuracy
    )


def test_file_output_has_one_row_per_input_and_resolves_relative_photos(photo_run, tmp_path):
    for polarity in (0, 2):
        (tmp_path / f"{polarity}.png").write_bytes(corpus.make_image(polarity))
    rows = "id,text,photos\na,长一点的话,2.png\nb,,\nc,,0.png\nd,短,absent.png\na,短,2.png\n"
    (tmp_path / "in.csv").write_text(rows, "utf-8")
    summary = models.predict_file(photo_run, tmp_path / "in.csv", tmp_path / "out.jsonl")
    output_rows = [json.loads(line) for line in (tmp_path / "out.jsonl").read_bytes().splitlines()]
    assert [row["review_id"] for row in output_rows] == list("abcda")
    polarities = [[label["polarity"] for label in row["labels"]] for row in output_rows]
    assert polarities[:3] == [["positive"], [], ["negative"]]
    assert (summary.rows, summary.rows_unanswered, summary.photos, summary.photos_skipped) == (
        5,
        1,
        3,
        1,
    )


def test_csv_has_bom_and_escapes_formulas(text_run, tmp_path):
    texts = ["=1+1", " @SUM(A1)", '第3次，味道很好，\n"好"']
    (tmp_path / "in.jsonl").write_text(
        "\n".join(json.dumps({"text": text}) for text in texts), "utf-8"
    )
    out = models.predict_file(text_run, tmp_path / "in.jsonl", tmp_path / "out.csv").out
    assert out.read_bytes().startswith(b"\xef\xbb\xbf")
    with out.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["text"] for row in rows] == ["'=1+1", "' @SUM(A1)", texts[2]]
    assert rows[2]["tastes"] == json.loads(rows[2]["labels"])[0]["polarity"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"text": " "}, "empty"),
        ({"text": "好", "aspects": ["parking"]}, "It has: general"),
        ({"text": "好", "photos": ["absent.jpg"]}, "absent.jpg"),
        ({"text": "好", "photos": [b"not an image"]}, "JPEG"),
        ({"text": "好" * 100_001}, "limit"),
    ],
)
def test_invalid_input_raises_user_error(options, message, photo_run):
    with pytest.raises(UserError, match=message):
        models.predict(photo_run, **options)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("run.json", '{"format_version": 99}', "Upgrade"),
        ("run.json", "[", "damaged"),
        ("weights.safetensors", "", "damaged"),
        ("vocabulary.json", "{}", "damaged"),
    ],
)
def test_newer_or_damaged_run_is_rejected(name, content, message, text_run, tmp_path):
    run = shutil.copytree(text_run, tmp_path / "run")
    (run / name).write_text(content, "utf-8")
    with pytest.raises(UserError, match=message):
        models.predict(run, text="好")


def test_commands_run_without_crawler_or_original_workspace(text_run, text_workspace, tmp_path):
    run = shutil.copytree(text_run, tmp_path / "moved")
    script = f"""
import sys
sys.modules.update(scrapy=None, label_studio_sdk=None, transformers=None, spacy=None)
from cli.main import app
app(["predict", {str(run)!r}, "--text", "第1次，味道很好，"], standalone_mode=False)
dataset = {str(text_workspace / "dataset")!r}
app(["evaluate", {str(run)!r}, "--data", dataset], standalone_mode=False)
"""
    command = [sys.executable, "-X", "utf8", "-c", script]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, encoding="utf-8", check=True
    ).stdout
    assert output.split()[:2] == ["tastes", "positive"]
    assert "majority" in output
    assert "source corpus" in output
