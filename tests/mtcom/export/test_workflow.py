import json
from dataclasses import replace
from xml.etree import ElementTree

import pandas
import pytest

from mtcom import UserError, build_dataset, export_dataset
from mtcom.records import Label, Review, Span
from testkit.stores import populate_store, read_files

REVIEW = Review(
    review_id="a",
    text="=牛肉很嫩\n服务 <差>",
    rating=4,
    photos=("photo",),
    split="test",
    labels=(
        Label("location", None, "not_mentioned", "human"),
        Label("tastes", 5, "positive", "human"),
        Label("service", None, "negative", "model"),
    ),
    spans=(Span(1, 3, "tastes", "positive", "human"), Span(6, 8, None, "negative", "model")),
)


@pytest.fixture
def export(workspace, tmp_path):
    populate_store(workspace.root, [REVIEW])
    build_dataset(workspace=workspace.root)

    def run_export(export_format, **options):
        options = {"out": tmp_path / "out", "workspace": workspace.root} | options
        return export_dataset(format=export_format, **options)

    return run_export


def read_lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def test_pandas_reads_the_pairs(export, tmp_path):
    table = pandas.read_csv(export("csv").files[0])
    lines = pandas.read_json(export("jsonl", out=tmp_path / "lines").files[0], lines=True)
    expected = [[label.aspect, label.polarity, label.source] for label in REVIEW.labels]
    for frame in (table, lines):
        assert frame[["aspect", "polarity", "source"]].to_numpy().tolist() == expected
    assert (lines.text[0], table.text[0]) == (REVIEW.text, f"'{REVIEW.text}")  # not a formula
    assert json.loads(table.photos[0]) == lines.photos[0]
    assert (tmp_path / "lines" / lines.photos[0][0]).read_bytes() == b"photo"


def test_xml_has_the_elements_of_semeval_2014(export):
    (sentence,) = ElementTree.parse(export("semeval").files[0]).getroot()
    assert sentence.findtext("text") == REVIEW.text
    assert [
        tuple(map(term.get, ("term", "polarity", "from", "to")))
        for term in sentence.find("aspectTerms")
    ] == [("牛肉", "positive", "1", "3"), ("服务", "negative", "6", "8")]
    assert {
        category.get("category"): category.get("polarity")
        for category in sentence.iter("aspectCategory")
    } == {"tastes": "positive", "service": "negative"}


def test_target_file_has_three_lines_per_span(export):
    summary = export("targets")
    assert read_lines(summary.directory / "test.txt") == [
        *("=$T$很嫩 服务 <差>", "牛肉", "1"),
        *("=牛肉很嫩 $T$ <差>", "服务", "-1"),
    ]
    assert read_lines(summary.directory / "test.txt.sources") == ["human", "model"]


def test_multizol_file_has_four_lines_per_label(export):
    summary = export("multizol")
    (photo,) = (summary.directory / "images").iterdir()
    prefix = ["= 牛肉 很嫩 服务 < 差 >", f"['{photo.name}']"]
    assert read_lines(summary.files[0]) == [*prefix, "口味", "10.0", *prefix, "服务", "4.0"]


@pytest.mark.parametrize("source", ["all", "gold", "model"])
@pytest.mark.parametrize("export_format", ["csv", "jsonl", "semeval", "targets", "multizol"])
def test_every_label_and_span_is_written_or_counted(export, export_format, source):
    summary = export(export_format, source=source)
    expected_sources = {"all": {"human", "model"}, "gold": {"human"}, "model": {"model"}}
    assert (summary.labels | summary.spans).keys() == expected_sources[source]
    counts = [*summary.labels.values(), *summary.spans.values(), *summary.skipped.values()]
    assert sum(counts) == len(REVIEW.labels + REVIEW.spans)


def test_export_replaces_only_an_export_of_the_same_format(export, workspace, tmp_path):
    directory = export("csv").directory
    (directory / "images/mine.jpg").write_text("mine")
    (workspace.root / "dataset.toml").write_text('withhold = ["photos"]')
    build_dataset(workspace=workspace.root)
    export("csv")
    assert [path.name for path in (directory / "images").iterdir()] == ["mine.jpg"]
    with pytest.raises(UserError, match="contains a csv export"):
        export("jsonl")
    (directory / "export.json").unlink()
    files = read_files(directory)
    with pytest.raises(UserError, match="not written by mtcom"):
        export("csv")
    assert read_files(directory) == files


def test_invalid_request_names_its_cause(export, workspace, tmp_path):
    for options, cause in [
        ({"export_format": "xls"}, "one of csv, jsonl"),
        ({"source": "people"}, "one of all, gold, human"),
        ({"source": "lexicon"}, "no label or span"),
        ({"out": workspace.dataset}, "workspace or the dataset"),
        ({"data": tmp_path / "absent"}, "contains no dataset"),
    ]:
        with pytest.raises(UserError, match=cause):
            export(**{"export_format": "csv"} | options)


def test_text_that_contains_the_placeholder_is_counted(export, workspace):
    populate_store(workspace.root, [replace(REVIEW, review_id="b", text=REVIEW.text + "$T$")])
    build_dataset(workspace=workspace.root)
    summary = export("targets")
    assert summary.skipped["spans that are blank, or whose text contains $T$"] == 2
    assert len(read_lines(summary.files[0])) == 6


def test_command_prints_the_summary(export, mtcom, tmp_path):
    summary = mtcom("export", "--format", "semeval", "--out", tmp_path / "xml", "--json").json
    assert summary["files"] == [str(tmp_path / "xml/test.xml")]
    assert summary["labels"] == {"human": 2, "model": 1}
