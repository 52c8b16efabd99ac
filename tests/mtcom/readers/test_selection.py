"""Columns are chosen by their values as well as their headers."""

import pytest

from mtcom.errors import UserError
from testkit.files import write_file
from tests.mtcom.readers.reading import count_notes, read_field, read_reviews

URL = "https://example.invalid"
TEXTS = ["汤很鲜", "等了太久", "桌子很油", "分量足"]


def write_columns(tmp_path, **columns):
    texts = [f"{TEXTS[index % 4]}{index}" for index in range(len(next(iter(columns.values()))))]
    rows = zip(texts, *columns.values(), strict=True)
    return write_file(tmp_path / "a.csv", [["text", *columns], *rows])


def make_urls(*names):
    return [f"{URL}/{name}.jpg" if name else "" for name in names]


@pytest.mark.parametrize(
    ("name", "field", "expected"),
    [
        ("avatar_column.csv", "photos", [[f"{URL}/dish/1.jpg"], None]),
        ("joined_shop_photo.csv", "rating", [5, 1, 3]),
        ("joined_shop_photo.csv", "review_id", ["r0", "r1", "r2"]),
        ("joined_shop_photo.csv", "photos", [None] * 3),
        (
            "crawl_time_and_empty_photos.csv",
            "photos",
            [[f"{URL}/dish/1.jpg"], [f"{URL}/dish/2.jpg"]],
        ),
        ("css_class_rating.csv", "rating", [5, 1]),
        ("css_class_rating.csv", "scores", [None, None]),
        ("one_invalid_rating.csv", "rating", [5, None, 1]),
        ("unrecognized_headers.json", "rating", [5, 2]),
        ("caption_column.csv", "text", ["Crisp fries", "Cold chicken"]),
        ("caption_column.csv", "review_id", ["a1", "a2"]),
        ("platform_text.csv", "text", ["「#套餐：豪华版双人餐」还行", "", "价格真的不要太划算"]),
    ],
)
def test_fixture_fields(fixtures, name, field, expected):
    assert read_field(fixtures / name, field) == expected


@pytest.mark.parametrize(
    ("name", "years"),
    [
        ("crawl_time_and_empty_photos.csv", [2018, 2020]),
        ("joined_shop_photo.csv", [2019] * 3),
        ("unrecognized_headers.json", [2019, 2020]),
        ("same_day_customers.csv", [2021] * 3),
    ],
)
def test_fixture_times(fixtures, name, years):
    assert [time.year for time in read_field(fixtures / name, "posted_at")] == years


def test_crawl_time_is_left_out_unless_named(tmp_path):
    path = write_columns(
        tmp_path, created_at=[f"2024-08-01 09:00:0{second}" for second in range(4)]
    )
    rows, report = read_reviews(path)
    assert "posted_at" not in rows[0]
    assert count_notes(report, "--column time=created_at") == 1
    assert all(read_field(path, "posted_at", columns={"time": "created_at"}))


def test_crawl_time_loses_to_an_unqualified_time(tmp_path):
    path = write_columns(
        tmp_path, created_at=["2024-08-01 09:00:01"] * 2, date=["2018-03-14", "2020-11-22"]
    )
    assert [time.year for time in read_field(path, "posted_at")] == [2018, 2020]


def test_time_that_is_constant_only_in_the_sample_is_read(tmp_path):
    path = write_columns(tmp_path, date=["2021-08-01"] * 400 + ["2021-09-01"])
    assert all(read_field(path, "posted_at"))


@pytest.mark.parametrize(
    ("columns", "options"),
    [
        ({"stars": [5, 1, 3], "rating": [1, 4, 5]}, "rating=stars or --column rating=rating"),
        (
            {"created_at": ["2018-01-01", "2019-01-01"], "date": ["2020-05-01", "2021-05-01"]},
            "time=created_at or --column time=date",
        ),
    ],
)
def test_disagreeing_candidates_are_both_named(tmp_path, columns, options):
    with pytest.raises(UserError, match=options):
        read_reviews(write_columns(tmp_path, **columns))


@pytest.mark.parametrize(
    "columns",
    [
        {"placeId": "aabb", "totalScore": [4.5, 4.5, 3, 3], "rating": [5, 1, 3, 4]},
        {"stars": [4.3, 4.1, 3.9, 4.7], "score": [5, 1, 3, 4]},
        {"star": [""] * 4, "rating": [5, 1, 3, 4]},
        {"star": ["a", "b", "c", "d"], "rating": [5, 1, 3, 4]},
        {"stars": [50, 10, 30, 40], "rating": [5, 1, 3, 4]},
        {"rating": [2, 3, 1, 1], "review_rating": [5, 1, 3, 4]},
    ],
)
def test_review_rating_wins(tmp_path, columns):
    assert read_field(write_columns(tmp_path, **columns), "rating") == [5, 1, 3, 4]


def test_shop_average_is_no_rating(tmp_path):
    path = write_columns(tmp_path, 店名="甲甲乙乙", 评分=[4.7, 4.7, 3.9, 3.9])
    assert read_field(path, "rating") == [None] * 4


@pytest.mark.parametrize(
    "columns",
    [
        {"user_photo": make_urls(1, 2, 3, 4)},
        {"reviewerPhotoUrl": make_urls(1, 2, 3, 4)},
        {"face": make_urls(1, 2, 3, 4)},
        {"images": make_urls("avatar/1", "avatar/2", "avatar/3", "avatar/4")},
        {"user": "abcd", "pic": make_urls(1, 2, 3, 4)},
        {"用户名": "甲乙丙丁", "图片链接": make_urls(1, 2, 3, 4)},
        {"user": "aabc", "images": make_urls(1, 1, 2, 3)},
        {"shop": "甲甲乙丙", "photos": make_urls(1, 1, 2, 3)},
        {"image_url": make_urls(1, 1, 2, 2)},
    ],
)
def test_avatars_and_shop_photos_are_left_out(tmp_path, columns):
    assert read_field(write_columns(tmp_path, **columns), "photos") == [None] * 4


@pytest.mark.parametrize(
    "columns",
    [
        {"image_url": make_urls(1, 2, 3, 4)},
        {"user": "abcd", "picUrls": make_urls(1, 2, 3, 4)},
        {"user": "abcd", "评论图片": make_urls(1, 2, 3, 4)},
        {"user": "abcd", "图片": make_urls(1, "", "", 4)},
        {"user": "abcd", "图片": [*make_urls(1, 2, 3), "|".join(make_urls(4, 5))]},
        {"feedPicPathList": make_urls(1, 2, 3, 4)},
        {"review_img_url": make_urls(1, 2, 3, 4), "review_img_urls": make_urls(1, 2, 3, 4)},
    ],
)
def test_review_photos_are_read(tmp_path, columns):
    assert read_field(write_columns(tmp_path, **columns), "photos")[0] == make_urls(1)


@pytest.mark.parametrize(
    ("header", "valid_cell", "invalid_cell", "field"),
    [
        ("rating", "4", "Like", "rating"),
        ("rating", "4", "44", "rating"),
        ("评论时间", "2021-09-04", "2021-02-30", "posted_at"),
        ("label", "1", "?", "labels"),
    ],
)
def test_few_invalid_cells_are_counted_and_many_refused(
    tmp_path, header, valid_cell, invalid_cell, field
):
    rows, report = read_reviews(
        write_columns(tmp_path, **{header: [invalid_cell] + [valid_cell] * 200})
    )
    assert [bool(row[field]) for row in rows] == [False] + [True] * 200
    assert report.notes == {f"invalid cells left out of column {header}": 1}
    with pytest.raises(UserError, match=f"row 202, column {header}"):
        read_reviews(write_columns(tmp_path, **{header: [valid_cell] * 200 + [invalid_cell] * 30}))


def test_ten_point_scale_is_not_taken_for_invalid_cells(tmp_path):
    with pytest.raises(UserError, match="--rating-scale"):
        read_reviews(write_columns(tmp_path, rating=[4, 3, 2, 8]))


@pytest.mark.parametrize("cell", ["1.23457E+18", "1.2345678901234568e+18", "9007199254740994.0"])
def test_rounded_ids_are_left_out(tmp_path, cell):
    rows, report = read_reviews(
        write_columns(tmp_path, review_id=[cell, "9007199254740993", "12e45"])
    )
    assert [row["review_id"] for row in rows] == [None, "9007199254740993", "12e45"]
    assert count_notes(report, "rounded") == 1


def test_predicted_columns_are_never_read(tmp_path):
    columns = {"口味（预测）": [5, 1], "tastes (predicted)": ["positive", "negative"]}
    assert read_reviews(write_columns(tmp_path, **columns))[1].columns == {"text": ["text"]}
