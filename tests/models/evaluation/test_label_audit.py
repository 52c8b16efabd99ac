import csv
import json
import shutil
from dataclasses import asdict

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import models
from models.data.review_keys import REVIEW_KEYS
from mtcom import UserError


@pytest.fixture
def flipped_data(text_workspace, tmp_path):
    """A dataset copy, in which each split's first positive `tastes` label is negative."""
    data, flipped_ids = shutil.copytree(text_workspace / "dataset", tmp_path / "dataset"), {}
    for path in data.glob("data/*.parquet"):
        table = pq.read_table(path, memory_map=False)
        rows = table.to_pylist()
        row, label = next(
            (row, label)
            for row in rows
            for label in row["labels"]
            if (label["aspect"], label["polarity"]) == ("tastes", "positive")
        )
        label["polarity"], flipped_ids[path.name.split("-")[0]] = "negative", row["review_id"]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    return data, flipped_ids


def test_flipped_labels_are_listed_except_in_training_reviews(text_run, flipped_data, tmp_path):
    data, flipped_ids = flipped_data
    audit = models.audit(text_run, data=data, workspace=tmp_path)
    assert (audit.labels, audit.training_reviews_left_out) == (160, 320)
    listed = {(label.review_id, label.label, label.predicted) for label in audit.suspects}
    assert listed >= {
        (flipped_ids[name], "negative", "positive") for name in ("validation", "test")
    }
    assert "train" not in {label.split for label in audit.suspects}
    probabilities = [label.label_probability for label in audit.suspects]
    assert probabilities == sorted(probabilities)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl", ".parquet"])
def test_out_has_every_suspect(text_run, flipped_data, tmp_path, suffix):
    out = tmp_path / f"suspects{suffix}"
    audit = models.audit(text_run, data=flipped_data[0], out=out, workspace=tmp_path)
    expected = list(map(asdict, audit.suspects))
    if suffix == ".csv":
        rows = list(csv.DictReader(out.read_text("utf-8-sig").splitlines()))
        expected = [{name: str(value) for name, value in row.items()} for row in expected]
    elif suffix == ".jsonl":
        rows = list(map(json.loads, out.read_bytes().splitlines()))
    else:
        rows = pq.read_table(out).to_pylist()
    assert rows == expected != []


def test_run_without_keys_audits_only_its_own_dataset(text_run, text_workspace, flipped_data):
    data = flipped_data[0]
    run = shutil.copytree(text_run, data.parent / "run", ignore=shutil.ignore_patterns(REVIEW_KEYS))
    assert models.audit(run, workspace=text_workspace).training_reviews_left_out == 320
    with pytest.raises(UserError, match="no record of its training reviews"):
        models.audit(run, data=data, workspace=text_workspace)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"split": "train"}, "trained on 320"), ({"out": "a.txt"}, "--out must be a file")],
)
def test_invalid_options_raise_user_error(text_run, text_workspace, options, message):
    with pytest.raises(UserError, match=message):
        models.audit(text_run, workspace=text_workspace, **options)


def test_command_lists_the_flipped_review(text_run, flipped_data, mtcom):
    data, flipped_ids = flipped_data
    result = mtcom("audit", "--run", text_run, "--data", data, "--split", "test")
    assert f"  {flipped_ids['test']}  tastes: negative (corpus" in result.stdout
