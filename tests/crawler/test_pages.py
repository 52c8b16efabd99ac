"""Profiles, paths, the parser, URLs and cookies."""

from datetime import UTC, datetime

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crawler.cookies import build_cookie_header, read_cookies
from crawler.errors import BlockedError, PageError, SchemaMismatchError
from crawler.json_paths import ABSENT, find_value
from crawler.pages import (
    Shop,
    decode_response,
    is_tag_filter_applied,
    read_listing_page,
    read_review_page,
)
from crawler.profile import load_profile
from crawler.site import Site
from mtcom.errors import UserError

MEISHI = load_profile()
ROW = {"reviewId": "7", "comment": "好", "star": 45, "commentTime": "1624858469611", "picUrls": []}
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**62), 2**62) | st.floats() | st.text(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.just("url"), inner),
    max_leaves=4,
)


def parse_rows(*rows):
    document = {"status": 0, "data": {"comments": list(rows), "total": 9, "tags": None}}
    return read_review_page(document, MEISHI).reviews


def read_capture(shared, name):
    return (shared / "meituan" / "captures" / f"{name}.json").read_bytes()


def test_captured_restaurant_page_is_parsed(shared):
    body = read_capture(shared, "getMerchantComment")
    page = read_review_page(decode_response(body, MEISHI), MEISHI, Shop("1"))
    assert (page.total, len(page.tags), page.tags["分量足"]) == (1957, 10, 329)
    assert page.reviews[0].posted_at == datetime(2021, 6, 28, 5, 34, 29, 611000, UTC)
    assert [
        (review.review_id, review.text, review.rating, review.photos) for review in page.reviews
    ] == [
        (
            row["reviewId"],
            row["comment"],
            row["star"] / 10,
            tuple(photo["url"] for photo in row["picUrls"]),
        )
        for row in orjson.loads(body)["data"]["comments"]
    ]


def test_captured_ptapi_and_waimai_pages_are_parsed(shared):
    ptapi, waimai = load_profile("ptapi"), load_profile("waimai")
    page = read_review_page(decode_response(read_capture(shared, "ptapi-getcomment"), ptapi), ptapi)
    assert (page.total, len(page.reviews), page.reviews[-1].rating) == (16721, 10, 1)
    unwrapped = decode_response(read_capture(shared, "waimai-h5-comments"), waimai)
    page = read_review_page(unwrapped, waimai)
    assert page == read_review_page({"code": 0, "data": unwrapped}, waimai)
    first = page.reviews[0]
    assert (page.total, len(page.reviews), first.rating) == (2069, 20, 5)
    assert (first.shop_id, first.posted_at) == (
        "1103605950311196",
        datetime(2020, 11, 12, 16, tzinfo=UTC),
    )
    assert not any(review.tags for review in page.reviews)  # `label` is about the courier


def test_captured_listing_and_block_are_parsed(shared):
    state = b'{"poiLists": {"totalCounts": 1000, "poiInfos": %b}}' % read_capture(
        shared, "poiInfos"
    )
    html = b"<script>window._appState = %b;</script><script>var a = {};</script>" % state
    page = read_listing_page(html, MEISHI.listing, MEISHI)
    assert (len(page.shops), page.shops["4454197"]) == (15, "momo时光欢乐餐厅")
    with pytest.raises(BlockedError, match="406"):
        decode_response(read_capture(shared, "block-code406"), MEISHI)


def test_null_fields_parse_as_empty():
    _, blank = parse_rows(ROW, {"reviewId": 2**40, "comment": None, "star": 0, "picUrls": None})
    assert (blank.review_id, blank.text, blank.rating, blank.posted_at, blank.photos) == (
        (str(2**40), "", None, None, ())
    )


@pytest.mark.parametrize("field", ROW)
def test_missing_field_is_named_in_error(field):
    with pytest.raises(SchemaMismatchError, match=f"`{field}.*` was not found"):
        parse_rows({key: value for key, value in ROW.items() if key != field})


@pytest.mark.parametrize("change", [{"star": 500}, {"commentTime": "soon"}, {"comment": {}}])
def test_invalid_value_is_named_in_error(change):
    with pytest.raises(SchemaMismatchError, match=f"`{next(iter(change))}` contains"):
        parse_rows(ROW | change)


@given(st.sampled_from(list(ROW)), JSON_VALUES)
def test_any_json_value_is_parsed_or_rejected(field, value):
    try:
        assert len(parse_rows(ROW | {field: value})) == 1
    except PageError as error:
        assert field in str(error)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b", 1),
        ("x|a.b", 1),
        ("c[].d", [1, 2]),
        ("c[].e[].f", [3]),
        ("n[].d", []),
        ("a.x", ABSENT),
    ],
)
def test_find_value_resolves_paths(path, expected):
    document = {"a": {"b": 1}, "c": [{"d": 1}, {"d": 2, "e": [{"f": 3}]}], "n": None}
    assert find_value(document, path) == expected


@given(st.integers(1, 5000), st.integers(1, 5000), st.integers(0, 3))
def test_unfiltered_total_is_never_accepted_for_smaller_tag(
    tag_count, untagged_count, inserted_count
):
    assert not is_tag_filter_applied(
        tag_count + untagged_count + inserted_count, tag_count, tag_count + untagged_count
    )
    assert is_tag_filter_applied(tag_count, tag_count, tag_count + untagged_count)


@pytest.mark.parametrize(
    "id_or_url",
    [
        " 4454197 ",
        "https://www.meituan.com/meishi/4454197/",
        "wh.meituan.com/meishi/4454197?id=5",
        "https://meishi.meituan.com/i/poi/4454197?ct_poi=123",
        "https://www.meituan.com/meishi/api/poi/getMerchantComment?userId=9&id=4454197",
    ],
)
def test_shop_id_is_parsed_from_id_or_url(id_or_url):
    assert Site(MEISHI, None, None).parse_shop_id(id_or_url) == "4454197"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('extends = "meishi"\n[review]\ntxet = "a"', r"review\.txet"),
        ('extends = "meishi"\n[request]\nshop_in_url = "("', r"request\.shop_in_url"),
        ('extends = "other"', "expected one of"),
        ("[review", "not valid TOML"),
    ],
)
def test_invalid_profile_is_rejected(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text, encoding="utf-8")
    with pytest.raises(UserError, match=message):
        load_profile(tmp_path / "site.toml")


def test_cookies_follow_browser_rules(tmp_path):
    lines = [
        "# Netscape HTTP Cookie File",
        "",
        ".shop.test TRUE / FALSE 0 session 1",
        "#HttpOnly_www.shop.test FALSE /meishi TRUE 99999999999.5 secure 2",
        ".shop.test TRUE / FALSE 5 expired 3",
        ".shop.test TRUE / FALSE 0 empty ",
    ]
    path = tmp_path / "cookies.txt"
    path.write_text("\r\n".join(lines).replace(" ", "\t"), encoding="utf-8-sig")
    cookies = read_cookies(path)
    assert (
        build_cookie_header(cookies, "https://www.shop.test/meishi/a")
        == "session=1; secure=2; empty="
    )
    for url in (
        "http://www.shop.test/meishi/",
        "https://www.shop.test/meishi2",
        "https://shop.test",
    ):
        assert build_cookie_header(cookies, url) == "session=1; empty="
    assert build_cookie_header(cookies, "https://myshop.test/") == ""


def test_invalid_cookie_line_is_not_quoted_in_error(tmp_path):
    (tmp_path / "cookies.txt").write_text("token=secret; uuid=1", encoding="utf-8")
    with pytest.raises(UserError, match="line 1") as raised:
        read_cookies(tmp_path / "cookies.txt")
    assert "secret" not in str(raised.value)
