import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from mtcom import UserError
from mtcom.prediction_files import read_predictions
from mtcom.records import Label, Span
from mtcom.spreadsheet import write_csv

ASPECTS = ("general", "service")
LABEL = {"aspect": "service", "stars": None, "polarity": "negative"}
SPAN = {"start": 0, "end": 2, "aspect": None, "polarity": "positive", "text": "毛肚"}
ROWS = [
    {"review_id": "1234567890123456789", "labels": [LABEL], "spans": [SPAN]},
    {"review_id": "007", "labels": [], "spans": []},
    {"review_id": "-5", "labels": [{**LABEL, "stars": 5, "polarity": None}], "spans": []},
]


def write_rows(path, rows):
    cells = [
        list(rows[0]),
        *([v if isinstance(v, str) else json.dumps(v) for v in row.values()] for row in rows),
    ]
    match path.suffix:
        case ".jsonl":
            path.write_text("\n".join(map(json.dumps, rows)), "utf-8")
        case ".json":
            path.write_text(json.dumps(rows, indent=2), "utf-16")
        case ".parquet":
            pq.write_table(pa.Table.from_pylist(rows), path)
        case ".csv":
            write_csv(path, cells)
        case ".xlsx":
            with xlsxwriter.Workbook(path) as workbook:
                workbook.add_worksheet("Summary").write_row(0, 0, ["shop", "complaints"])
                sheet = workbook.add_worksheet()
                for index, row in enumerate(cells):
                    sheet.write_row(index, 0, row)
    return path


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet", ".csv", ".xlsx"])
def test_every_format_gives_the_same_predictions(tmp_path, suffix):
    predictions = read_predictions(write_rows(tmp_path / f"a{suffix}", ROWS + ROWS), ASPECTS)
    assert {key: (value.labels, value.spans) for key, value in predictions.items()} == {
        "1234567890123456789": (
            (Label("service", None, "negative", "model"),),
            (Span(0, 2, None, "positive", "model"),),
        ),
        "007": ((), ()),
        "-5": ((Label("service", 5, "positive", "model"),), ()),
    }


def test_spans_without_polarity_are_boundaries_only(tmp_path):
    row = {"review_id": 7, "spans": [{"start": 1, "end": 4}]}
    prediction = read_predictions(write_rows(tmp_path / "a.jsonl", [row]), ASPECTS)["7"]
    assert (prediction.spans, prediction.boundaries) == (None, ((1, 4),))
    prediction.check_text("一二三四")
    with pytest.raises(UserError, match="row 1: a span ends at 4, but the review has 3"):
        prediction.check_text("一二三")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"review_id": ""}, "review_id: Field required"),
        ({"review_id": "007"}, "other predictions at .*row 2"),
        ({"labels": "negative"}, "labels: Input should be a valid list"),
        ({"labels": [{**LABEL, "aspect": "服务"}]}, "'服务' is not an aspect.*general, service"),
        ({"labels": [{**LABEL, "polarity": "bad"}]}, "labels.0.polarity"),
        ({"labels": [{"aspect": "service"}]}, "needs a polarity or stars"),
        ({"labels": [{**LABEL, "stars": 5}]}, "contradict"),
        ({"labels": [LABEL, {**LABEL, "polarity": "neutral"}]}, "two different labels"),
        ({"spans": [{**SPAN, "end": 0}]}, "greater than start"),
        ({"spans": [SPAN, {**SPAN, "polarity": "neutral"}]}, "two polarities"),
    ],
)
def test_invalid_row_is_named(tmp_path, fields, message):
    path = write_rows(tmp_path / "a.csv", [ROWS[1], {**ROWS[0], **fields}])
    with pytest.raises(UserError, match=f"row 3: .*{message}"):
        read_predictions(path, ASPECTS)


@pytest.mark.parametrize("content", ["", "id,text\n1,好吃\n", "review_id,labels\n"])
def test_file_without_predictions_is_refused(tmp_path, content):
    (tmp_path / "a.csv").write_text(content, "utf-8")
    with pytest.raises(UserError, match="review_id and labels"):
        read_predictions(tmp_path / "a.csv", ASPECTS)
