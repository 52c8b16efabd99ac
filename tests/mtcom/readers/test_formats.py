import json
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.errors import UserError
from mtcom.readers import delimited
from testkit.files import format_csv, read_rows, write_file

ROWS = [
    ["评论ID", "评分", "评论内容", "评论时间"],
    ["9007199254740993", "4.5", '好吃, "真的"\n😀', "2021-09-04 21:51:01"],
    ["2", "1", "", "2021-09-05 08:00:00"],
]
RECORDS = [dict(zip(ROWS[0], row, strict=True)) for row in ROWS[1:]]
EXPECTED = [
    ("9007199254740993", 4.5, '好吃, "真的"\n😀', datetime(2021, 9, 4, 13, 51, 1, tzinfo=UTC)),
    ("2", 1.0, "", datetime(2021, 9, 5, tzinfo=UTC)),
]


def read_core_fields(path):
    return [
        (row["review_id"], row["rating"], row["text"], row["posted_at"]) for row in read_rows(path)
    ]


@pytest.fixture(params=["small", "large"])
def csv_size_threshold(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(delimited, "LARGE_FILE_BYTES", 0)


@pytest.mark.usefixtures("csv_size_threshold")
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("delimiter", ",\t;|")
def test_encodings_and_delimiters(tmp_path, encoding, delimiter):
    path = write_file(tmp_path / "saved.xls", format_csv(ROWS, delimiter=delimiter), encoding)
    assert read_core_fields(path) == EXPECTED


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("text", ["好", "好吃", "味道不错", "😀😀😀😀", "!!??@@##￥￥", "联通"])
def test_encoding_is_detected_in_very_short_files(tmp_path, encoding, text):
    assert read_rows(write_file(tmp_path / "a.csv", f"评论\n{text}\n", encoding))[0]["text"] == text


@pytest.mark.usefixtures("csv_size_threshold")
@pytest.mark.parametrize(
    "text",
    [
        format_csv([["评论", "", "", ""], [], ["两行\n的标题"], *ROWS]),
        format_csv([*ROWS[:2], [], ["", "", "", ""], ROWS[2], []]),
        format_csv([*ROWS[:2], ["\ufeff评论ID", *ROWS[0][1:]], ROWS[2]]),
        format_csv([ROWS[0], *([*row, ""] for row in ROWS[1:])]),
        format_csv([[*ROWS[0], "备注"], *ROWS[1:]]),
        format_csv(ROWS).replace("\n", "\r\n"),
        "sep=;\n" + format_csv(ROWS, delimiter=";"),
    ],
    ids=["title", "empty rows", "repeated header", "long rows", "short rows", "CRCRLF", "sep"],
)
def test_irregular_csv_files_are_normalized(tmp_path, text):
    assert read_core_fields(write_file(tmp_path / "a.csv", text)) == EXPECTED


def test_space_after_delimiter_is_stripped(tmp_path):
    rows = read_rows(write_file(tmp_path / "a.csv", 'star, text\n5, 好吃\n4, "一般, 吧"\n'))
    assert [row["text"] for row in rows] == ["好吃", "一般, 吧"]


def test_csv_fallback_neither_drops_nor_duplicates_rows(tmp_path):
    rows = [[index, "好吃\n" * 400, 5, ""] for index in range(4000)]
    rows[3900].pop()
    rows.insert(10, [])
    path = write_file(tmp_path / "a.csv", [["id", "text", "star", "note"], *rows])
    assert path.stat().st_size > delimited.LARGE_FILE_BYTES
    assert [row["review_id"] for row in read_rows(path)] == list(map(str, range(4000)))


@pytest.mark.usefixtures("csv_size_threshold")
@given(st.lists(st.text('好a ,;|\t"\n\\', max_size=8).map("文{}".format), min_size=1, max_size=6))
def test_text_round_trips_through_csv(texts):
    with tempfile.TemporaryDirectory() as directory:
        path = write_file(
            Path(directory, "a.csv"), [["text", "star"], *([text, 5] for text in texts)]
        )
        assert [row["text"] for row in read_rows(path)] == texts


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(RECORDS, indent=1),
        "\n".join(map(json.dumps, RECORDS)),
        json.dumps({"code": 0, "result": {"total": 2, "RECORDS": RECORDS}}),
        json.dumps({"first": RECORDS[:1], "second": RECORDS[1:]}),
        json.dumps([{**row, "评论ID": {"$numberLong": row["评论ID"]}} for row in RECORDS]),
        *(pd.DataFrame(RECORDS).to_json(orient=orient) for orient in ("columns", "split", "index")),
    ],
)
def test_json_shapes(tmp_path, text):
    assert read_core_fields(write_file(tmp_path / "a.json", text)) == EXPECTED


def test_nested_reviews_inherit_shop_name_but_not_score_or_reply(tmp_path):
    reviews = [{"content": "好吃\ud83d", "star": 4}, {"star": 2, "reply": {"content": "谢谢"}}]
    shops = [
        {"id": 7, "name": "老王", "score": 3, "reviews": reviews},
        {"id": 8, "name": "小李", "score": 3, "reviews": []},
    ]
    rows = read_rows(write_file(tmp_path / "a.json", json.dumps(shops)))
    assert [(row["shop_id"], row["shop_name"], row["text"], row["rating"]) for row in rows] == [
        ("7", "老王", "好吃\ufffd", 4),
        ("7", "老王", "", 2),
    ]


def test_typed_cells_in_excel_and_parquet(tmp_path):
    frame = pd.DataFrame(RECORDS).astype({"评分": float, "评论时间": "datetime64[ns]"})
    with pd.ExcelWriter(tmp_path / "a.xlsx") as writer:
        pd.DataFrame({"说明": ["无"]}).to_excel(writer, sheet_name="notes")
        frame[:1].to_excel(writer, sheet_name="one", startrow=2, startcol=1)
        frame[1:].to_excel(writer, sheet_name="two")
    assert read_core_fields(tmp_path / "a.xlsx") == EXPECTED
    frame = frame.astype({"评论ID": "int64"}).assign(tags=[["b", "a"], None])
    frame.to_parquet(tmp_path / "a.parquet")
    assert read_core_fields(tmp_path / "a.parquet") == EXPECTED
    assert [row["tags"] for row in read_rows(tmp_path / "a.parquet")] == [["a", "b"], []]


@pytest.mark.usefixtures("csv_size_threshold")
@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"[]", "is empty"),
        (b'text,star\n"a\nb",5\nc,d,5\n', "line 4: expected 2 fields, found 3"),
        (b"star,text,time\n5,a\nb,2021-09-04\n", "line 2: .* line break"),
        (b'star,text\n5,a\n5,"b\n4,c\n', "line 3: a quoted field does not end"),
        (b'star,text\n5,"a\n4,b"c\n', "line 2: a quoted field does not end"),
        (b'{"text": "a"}\n{"text": ', "line 2, column 9: not valid JSON"),
        (b'[{"text":' + b"[" * 100_000, "nests too deeply"),
        (b'["a", "b"]', "an object for each review"),
        (b'// saved\n[{\n"text": "a",\n"star": 5}]', "JSON preceded by other text"),
        (b"<html><table>", "web page"),
        (b"PK\3\4 cut off", "does not open as an Excel"),
        (b"PAR1 cut off", "Parquet"),
        (b"\xff\xd8\xff\xe0\x00\x10JFIF\xff", "Save it as UTF-8"),
        (b"text\n" + (b"a" * 999 + b"\n") * 2000 + b"\xff\n", "Save it as UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_error_names_the_cause(tmp_path, content, message):
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_rows(tmp_path / "a")
