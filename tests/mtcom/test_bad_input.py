"""Truncated, mistyped and oversized input raises a specific error and has no side effects."""

import io
import json
import os
import sqlite3
import zipfile
from contextlib import closing, suppress

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import mtcom
from mtcom import UserError
from mtcom.records import Review
from mtcom.spreadsheet import write_csv
from mtcom.store.reviews import add_reviews
from testkit.files import import_file, read_rows, read_stored_reviews, write_file
from testkit.mutations import generate_corruptions, generate_mutations

XML_ENTITY_DECLARATIONS = b'<!DOCTYPE a [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;&a;">]>'
VALID_ROW = {
    "id": 1,
    "text": "好",
    "rating": 5,
    "tags": ["a"],
    "time": 1630763461,
    "评分详情": {"口味": 5},
}
requires_posix = pytest.mark.skipif(os.name != "posix", reason="requires symlinks and sparse files")


def make_workbook(stray_cell=None):
    workbook, buffer = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["评论", "星级"])
    workbook.active.append(["好吃", 5])
    if stray_cell:
        workbook.active[stray_cell] = "x"
    workbook.save(buffer)
    return buffer.getvalue()


def make_zip_archive(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return buffer.getvalue()


def make_parquet(table, **options):
    buffer = io.BytesIO()
    pq.write_table(table, buffer, **options)
    return buffer.getvalue()


def make_shared_string_bomb():
    strings = f"<sst><si><t>{'a' * 30_000}</t></si></sst>"
    return make_zip_archive(
        {"xl/sharedStrings.xml": strings, "xl/a.xml": '<c t="s"><v>0</v></c>' * 5000}
    )


def make_dictionary_bomb(first_row=0, is_nested=False):
    texts = pa.DictionaryArray.from_arrays([0] * first_row + [1] * 300, ["a", "a" * 900_000])
    column = pa.ListArray.from_arrays([0, len(texts)], texts) if is_nested else texts
    return make_parquet(pa.table({"text": column}), store_schema=False)


@pytest.mark.parametrize(
    ("make_content", "message"),
    [
        (bytes, "is empty"),
        (lambda: make_workbook()[:900], "does not open as an Excel workbook"),
        (lambda: make_workbook("XFD1048576"), "stray cell"),
        (lambda: make_zip_archive({"xl/a.xml": bytes(101_000_000)}), "would unpack to 101 MB"),
        (make_shared_string_bomb, "would unpack to 150 MB"),
        (make_dictionary_bomb, r"would unpack to 27\d MB"),
        (lambda: make_dictionary_bomb(first_row=50_000), r"would unpack to 27\d MB"),
        (lambda: make_dictionary_bomb(is_nested=True), r"would unpack to 27\d MB"),
        (lambda: b"text\n" + bytes(17_000_000), "a line of over 8 MB"),
        (lambda: b"text\n" + b"a" * 1_000_001, "over 1,000,000 characters"),
        (lambda: json.dumps([{"text": "a" * 1_000_001}]).encode(), "at most 1,000,000 characters"),
        (lambda: b"text" + b",a" * 2000, "2,001 columns"),
        (
            lambda: b"".join(b'{"text":"","%d":0}\n' % index for index in range(2000)),
            "2,001 columns",
        ),
        (lambda: b"[" * 100_000, "nests too deeply"),
        (
            lambda: XML_ENTITY_DECLARATIONS + b"<sentence ><text>&b;</text></sentence>",
            "forbidden entities",
        ),
        (lambda: b"a####[]\na####" + b"-" * 100_000, "line 2"),
        (lambda: b"1\t1\ta.jpg\t$T$\t \tb", "line 1"),
    ],
)
def test_rejected_file_leaves_store_unchanged(store, tmp_path, make_content, message):
    add_reviews(store, [Review(text="好吃")])
    (path := tmp_path / "file").write_bytes(make_content())
    with pytest.raises(UserError, match=message):
        import_file(store.workspace, path)
    assert [review.text for review in read_stored_reviews(store.workspace)] == ["好吃"]


def test_far_stray_cell_is_rejected_before_the_workbook_is_loaded(tmp_path, monkeypatch):
    monkeypatch.setattr("mtcom.readers.workbook.CalamineWorkbook", None)  # it would allocate 2.6 GB
    (tmp_path / "a.xlsx").write_bytes(make_workbook("XFD5000"))
    with pytest.raises(UserError, match="row 5,000 and column 16,384"):
        read_rows(tmp_path / "a.xlsx")


@requires_posix
@pytest.mark.parametrize("prefix", [b"text\n", b'[{"text":"', b"PK\3\4", b"PAR1"])
def test_oversized_file_is_rejected_without_reading(workspace, tmp_path, prefix, monkeypatch):
    monkeypatch.setattr("hashlib.file_digest", lambda *_: pytest.fail("the file was hashed"))
    (path := tmp_path / "file").write_bytes(prefix)
    os.truncate(path, 10**11)
    with pytest.raises(UserError, match=r"MB|cut-off"):
        import_file(workspace, path)
    path.unlink()


def test_corrupted_table_parses_or_raises_user_error(tmp_path):
    contents = [json.dumps(document).encode() for document in generate_mutations([VALID_ROW])]
    contents += [
        *generate_corruptions(make_workbook()),
        *generate_corruptions(make_parquet(pa.Table.from_pylist([VALID_ROW] * 3))),
    ]
    for content in contents:
        (tmp_path / "file").write_bytes(content)
        with suppress(UserError):
            assert all(isinstance(row["text"], str) for row in read_rows(tmp_path / "file"))


def test_long_runs_and_repeated_samples_take_linear_time(workspace, tmp_path):
    rows = [["评论", "图片", "评分详情"], ["好", f"a.jpg{',' * 200_000}b.jpg", "好" * 100_000]]
    assert len(read_rows(write_file(tmp_path / "long.csv", rows))[0]["photos"]) == 2
    repeated_path = write_file(tmp_path / "repeated.raw", "good $T$\nfood\n1\n" * 5000)
    assert import_file(workspace, repeated_path).spans == 5000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a." * 100_000 + "a = 1", "over 100 dots"),
        ("a = " + "[" * 100_000, "nested too deeply"),
        ("#" * 10_100_000, "the limit is 10 MB"),
        (f'words.positive = "{"好" * 201}"', "200 characters"),
    ],
    ids=range(4),
)
def test_taxonomy_exceeding_limits_is_rejected(workspace, content, message):
    write_file(workspace.taxonomy, content)
    with pytest.raises(UserError, match=message):
        mtcom.map_tags(["好吃"], workspace=workspace.root)


@pytest.fixture
def built_workspace(store):
    add_reviews(store, [Review(text="好吃", rating=5, photos=("a",), split="train")])
    mtcom.build_dataset(workspace=store.workspace.root)
    return store.workspace


@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("DROP TABLE photos", "not an mtcom store"),
        ("UPDATE reviews SET tags = '['", "review number 1"),
        ("UPDATE reviews SET text = CAST(x'ff' AS TEXT)", "review number 1"),
        ("UPDATE reviews SET rating = 50", "outside 0.5 to 5"),
        ("INSERT INTO verdicts VALUES (9, '[]', '[]', '[]', 0)", "a review that was deleted"),
        ("INSERT INTO photos VALUES ('a', 'stored', '../../b', 1, NULL)", "hash of a photo"),
    ],
)
def test_modified_store_is_rejected_and_dataset_is_preserved(built_workspace, sql, message):
    original_dataset = mtcom.open_dataset(built_workspace.dataset)
    with closing(sqlite3.connect(built_workspace.store)) as connection:
        connection.executescript(sql)
    with pytest.raises(UserError, match=message):
        mtcom.build_dataset(workspace=built_workspace.root)
    assert mtcom.open_dataset(built_workspace.dataset) == original_dataset


@pytest.mark.parametrize(
    ("column", "cells", "message"),
    [
        ("text", None, "no column text"),
        ("text", [1], "incompatible types"),
        ("text", pa.nulls(1, pa.string()), "text has nulls"),
        ("photos", [[{"bytes": b"\xff\xd8", "path": "a.jpg"}]], "not a JPEG"),
    ],
)
def test_modified_dataset_is_rejected(built_workspace, column, cells, message):
    (path,) = built_workspace.dataset.glob("data/*")
    table = pq.read_table(path).drop_columns(column)
    pq.write_table(table if cells is None else table.append_column(column, [cells]), path)
    with pytest.raises(UserError, match=message):
        mtcom.write_report(workspace=built_workspace.root)


def test_manifest_path_outside_dataset_directory_is_rejected(built_workspace):
    path = built_workspace.dataset / "manifest.json"
    path.write_bytes(path.read_bytes().replace(b"data/", b"../"))
    with pytest.raises(UserError, match="is damaged"):
        mtcom.open_dataset(built_workspace.dataset)
    path.write_bytes(b"[" * 100_000)
    assert mtcom.workspace_status(workspace=built_workspace.root).next_step.endswith(
        ("build", "photos")
    )


@requires_posix
@pytest.mark.parametrize("link", ["away", ".mtcom-committed/new"])
def test_forged_directory_swap_does_not_follow_symlinks(built_workspace, tmp_path, link):
    external_file = write_file(tmp_path / "documents/thesis.txt", "mine")
    write_file(built_workspace.dataset / ".mtcom-committed/stale.json", '["away/thesis.txt"]')
    (built_workspace.dataset / link).symlink_to(external_file.parent)
    with pytest.raises(UserError, match="leads out of"):
        mtcom.open_dataset(built_workspace.dataset)
    assert external_file.read_bytes() == b"mine"


def test_excel_sensitive_cells_survive_csv_round_trip(tmp_path):
    write_csv(tmp_path / "a.csv", [["id", "text"], ["1" * 19, "😋" * 20_000], ["007", "好"]])
    assert b'"007\t"' in (tmp_path / "a.csv").read_bytes()
    first, second = read_rows(tmp_path / "a.csv")
    assert (first["review_id"], second["review_id"]) == ("1" * 19, "007")
    assert first["text"] == "😋" * 16_383 + "…"
