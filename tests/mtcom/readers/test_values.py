import json
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.errors import UserError
from mtcom.readers.photo_lists import parse_photos
from mtcom.readers.tag_lists import parse_tags
from mtcom.readers.times import CHINA_TIMEZONE, parse_time, parse_times
from testkit.files import read_column, read_rows, write_file

URL_A, URL_B = "http://127.0.0.1/a.jpg", "https://127.0.0.1/b"


@pytest.mark.parametrize(
    ("cells", "ratings"),
    [
        (["5", "4.5", "4,5", "１", "4.0分", "0", "", "无"], [5, 4.5, 4.5, 1, 4, None, None, None]),
        (["5", "50", "10", "45.0", "5星"], [0.5, 5, 1, 4.5, 5]),
        (["5"] * 400 + ["40"], [0.5] * 400 + [4]),
        (["5", "5"], [5, 5]),
        (["5星", "5.0星", "四星半", "3 stars", "8/10"], [5, 5, 4.5, 3, 4]),
        (["★★★★", "★★☆☆☆", "⭐️⭐️⭐️"], [4, 2, 3]),
        (["sml-str50", "sml-str5", "sml-rank-stars sml-str45 star"], [5, 0.5, 4.5]),
    ],
)
def test_ratings(tmp_path, cells, ratings):
    assert read_column(tmp_path, "评分", cells, "rating") == ratings


@pytest.mark.parametrize("cells", [["4", "8"], ["5", "10"], ["50", "4.5"], ["20", "100"]])
def test_ambiguous_rating_scale_raises(tmp_path, cells):
    with pytest.raises(UserError, match=f"row 3, column 评分: found '{cells[1]}'.*--rating-scale"):
        read_column(tmp_path, "评分", cells, "rating")


@pytest.mark.parametrize(
    "cell",
    [
        "1630763460",
        "1630763460000",
        "1630763460000.0",
        "1.630763460000E+12",
        "2021-09-04 21:51",
        "2021/9/4 21:51:00",
        "2021年9月4日 21时51分",
        "2021年09月04日 下午9:51",
        "发表于 21-09-04 21:51",
        "2021-09-04 21:51 更新于2021-09-06 10:00",
        "2021-09-04T13:51:00.000Z",
        "2021-09-04 15:51:00+02:00",
        "20210904215100",
        "44443.9104167",
        "Sep 4, 2021 9:51 PM",
    ],
)
def test_times(tmp_path, cell):
    expected = datetime(2021, 9, 4, 13, 51, tzinfo=UTC)
    assert read_column(tmp_path, "time", [cell, ""], "posted_at") == [expected, None]


def test_incomplete_date_is_none(tmp_path):
    cells = ["昨天 12:30", "3天前", "09-21", "9月21日", "2021年9月"]
    assert read_column(tmp_path, "time", cells, "posted_at") == [None] * 5


def test_date_order_is_inferred_from_an_unambiguous_date(tmp_path):
    for unambiguous_date, month in (("25/12/2021", 9), ("12/25/2021", 4)):
        time, _ = read_column(tmp_path, "time", ["04/09/2021", unambiguous_date], "posted_at")
        assert time.astimezone(CHINA_TIMEZONE).month == month


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("04/09/2021", "day or the month"), ("1.63076E+12", "rounded"), ("2021-02-30", "a time such")],
)
def test_ambiguous_or_invalid_time_raises(tmp_path, cell, cause):
    with pytest.raises(UserError, match=f"row 2.*{cause}.*--column time="):
        read_column(tmp_path, "time", [cell], "posted_at")


@given(st.datetimes(datetime(2002, 1, 1), datetime(2030, 1, 1)))  # noqa: DTZ001
def test_vectorized_and_scalar_time_parsers_agree(time):
    for cell in (f"{time:%Y-%m-%d}", f"{time:%Y-%m-%d %H:%M:%S}", str(int(time.timestamp()))):
        assert parse_times(pa.array([cell]), None).to_pylist() == [parse_time(cell)]


@pytest.mark.parametrize("cell", ["158743609.0", " 158,743,609", "1.58743609E+08", '="158743609"'])
def test_spreadsheet_formatting_is_removed_from_ids(tmp_path, cell):
    assert read_column(tmp_path, "shop_id", [cell, "007", "k9x"], "shop_id") == [
        "158743609",
        "007",
        "k9x",
    ]


LIST_SERIALIZERS = [json.dumps, str, lambda items: str(items).replace(",", "")] + [
    separator.join for separator in ("|", ",", "，", "、", ";", "; ", " ", "\n")
]


@given(
    st.lists(
        st.lists(st.sampled_from(["味道赞", "回头客", "WiFi好", "服务差"]), max_size=3), min_size=1
    ),
    st.sampled_from(LIST_SERIALIZERS),
)
def test_tags_in_any_list_format(rows, serialize):
    assert parse_tags(pa.array(map(serialize, rows))).to_pylist() == [
        sorted(set(row)) for row in rows
    ]


@pytest.mark.parametrize(
    ("cell", "tags"),
    [
        ("味道赞(100)回头客(33)", []),
        ("味道赞（100）", []),
        ("味道赞:100,回头客:33", []),
        ('{"味道赞": 100}', []),
        ("[{'tag': '味道赞', 'count': 100}]", []),
        ('[{"id": 3, "name": "味道赞"}, {"id": 4, "name": "回头客"}]', ["味道赞", "回头客"]),
        ("good value, quiet", ["good value", "quiet"]),
    ],
)
def test_tag_clouds_are_dropped(tmp_path, cell, tags):
    assert read_column(tmp_path, "标签", [cell], "tags") == [tags]


@given(
    st.lists(st.lists(st.sampled_from([URL_A, URL_B]), unique=True), min_size=1),
    st.sampled_from(LIST_SERIALIZERS),
)
def test_urls_in_any_list_format(rows, serialize):
    assert [
        photos or [] for photos in parse_photos(pa.array(map(serialize, rows))).to_pylist()
    ] == rows


@pytest.mark.parametrize(
    ("cell", "photos"),
    [
        (f"{URL_A}@160w_160h_1e_1c|{URL_B}", [URL_A, URL_B]),
        (f"{URL_B}?resize,w_100,{URL_A}", [f"{URL_B}?resize,w_100", URL_A]),
        (str([{"id": -1, "thumbnail": URL_B, "url": URL_A}]), [URL_A]),
        ("//127.0.0.1/b", [URL_B]),
        ("my photos/a 1.jpg, b.PNG", ["my photos/a 1.jpg", "b.PNG"]),
        (r"['photos\1.jpg', 'photos\new.jpg']", [r"photos\1.jpg", r"photos\new.jpg"]),
    ],
)
def test_photos(cell, photos):
    assert parse_photos(pa.array([cell])).to_pylist() == [photos]


@pytest.mark.parametrize(
    "cells",
    [
        {"评分详情": '{"口味": "4.0", "环境": "3.0"}'},
        {"用户打分": "{'口味': 40, '环境': 30}"},
        {"scores": "口味：4.0 环境：3分 人均：88元"},
        {"scores": "['口味：很好', '环境：一般']"},
        {"scores": '[{"title": "口味", "score": 4}, {"title": "环境", "score": 3}]'},
        {"rating_flavor": "4", "rating_env": "3"},
        {"kouwei": "4", "环境评分": "3.0", "服务": ""},
    ],
)
def test_sub_scores(tmp_path, cells):
    (row,) = read_rows(
        write_file(tmp_path / "a.csv", [["评论", *cells], ["好吃", *cells.values()]])
    )
    assert row["scores"] == [{"name": "口味", "rating": 4}, {"name": "环境", "rating": 3}]


@pytest.mark.parametrize(
    ("cells", "polarities"),
    [
        (["Positive", "中评", "NEG"], ["positive", "neutral", "negative"]),
        (["1", "0"], ["positive", "negative"]),
        (["0"] * 400 + ["-1"], ["neutral"] * 400 + ["negative"]),
    ],
)
def test_polarity_becomes_corpus_label_on_general(tmp_path, cells, polarities):
    assert read_column(tmp_path, "label", cells, "labels") == [
        [{"aspect": "general", "stars": None, "polarity": polarity, "source": "corpus"}]
        for polarity in polarities
    ]


def test_three_numeric_classes_raise(tmp_path):
    with pytest.raises(UserError, match=r"row 4.*--column polarity="):
        read_column(tmp_path, "label", ["0", "1", "2"], "labels")
