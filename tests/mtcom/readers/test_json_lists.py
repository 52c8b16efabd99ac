import json

import pytest

from testkit.files import write_file
from tests.mtcom.readers.reading import count_notes, read_field, read_reviews

REVIEWS = [{"content": "好吃", "star": 5}, {"content": "太咸", "star": 2}]


def write_json(tmp_path, document):
    return write_file(tmp_path / "a.json", json.dumps(document))


def test_tag_summary_is_not_the_list_of_reviews(fixtures):
    rows, report = read_reviews(fixtures / "avatar_and_tag_summary.json")
    assert [row["photos"] for row in rows] == [["https://example.invalid/dish/1.jpg"], None, None]
    assert count_notes(report, "data.labels") == 1


def test_dishes_are_not_shops(fixtures):
    rows, _ = read_reviews(fixtures / "reviews_under_dishes.json")
    assert [(row["shop_name"], row.get("photos")) for row in rows] == [("青石面馆", None)] * 3


@pytest.mark.parametrize(
    "document",
    [
        {"tags": [{"content": "味道赞", "count": 9}] * 5, "list": REVIEWS},
        {"tags": [{"content": "味道赞"}] * 5, "list": REVIEWS},
        {"menu": [{"name": "面", "content": "大碗", "price": 9}] * 5, "data": {"rows": REVIEWS}},
        {"name": "老王", "content": "百年老店", "score": 4, "reviews": REVIEWS},
        {"老王": REVIEWS[:1], "小李": [REVIEWS[1] | {"tags": []}]},
        [{"snippet": "百年老店", "commentList": [{"text": "好吃"}, {"text": "太咸"}]}],
        {"r1": REVIEWS[0], "r2": REVIEWS[1]},
        [{"review": review, "owner_response": {"content": "谢谢"}} for review in REVIEWS],
        [review | {"comments": [{"content": "同意", "user": "a"}]} for review in REVIEWS],
        [{"text": {"text": review["content"], "languageCode": "zh"}} for review in REVIEWS],
    ],
)
def test_reviews_come_from_one_list(tmp_path, document):
    assert read_field(write_json(tmp_path, document), "text") == ["好吃", "太咸"]


@pytest.mark.parametrize(
    ("document", "shop_name"),
    [
        ({"restaurants": [{"name": "老王", "reviews": REVIEWS}]}, "老王"),
        ({"poi_info": {"name": "老王"}, "comments": REVIEWS}, "老王"),
        ([review | {"shop": {"id": 1, "name": "老王"}} for review in REVIEWS], "老王"),
        ([{"name": "小明", "user_id": 1, "reviews": REVIEWS}], None),
        ([{"name": "牛腩面", "price": 18, "reviews": REVIEWS}], None),
    ],
)
def test_only_a_shop_names_its_reviews(tmp_path, document, shop_name):
    assert read_field(write_json(tmp_path, document), "shop_name") == [shop_name] * 2
