import asyncio
import time
from dataclasses import replace

import pytest

import crawler
from crawler.profile import PROFILE_DIRECTORY
from crawler.sample.protocol import REVIEWS_PATH, SiteShop
from crawler.sample.server import SiteResponse, serve_http
from mtcom.errors import IncompleteError, UserError
from testkit.sites import (
    is_page_request,
    make_review,
    make_shop,
    make_site,
    override_data,
    read_stored_reviews,
    serve_site,
)


def test_city_crawl_is_complete_and_second_run_sends_no_requests(workspace):
    with serve_site(
        make_site(make_shop(1), SiteShop(2, "空店"), make_shop(3, 10)), workspace
    ) as site:
        summary = site.crawl(city="wh")
        assert site.get_stored_reviews() == site.get_expected_reviews()
        assert (summary.shops, summary.reviews, summary.site_total) == (3, 35, 35)
        assert {review.shop_name for review in read_stored_reviews(workspace)} == {"店1", "店3"}
        site.requests.clear()
        second_summary = site.crawl(city="wh")
    assert site.requests == []
    assert second_summary == replace(summary, new_reviews=0, pages=0)


def test_crawl_runs_inside_running_event_loop(workspace):
    async def run_cell():
        return site.crawl()

    with serve_site(make_site(make_shop(1)), workspace) as site:
        assert asyncio.run(run_cell()).new_reviews == 25


def test_requests_identify_mtcom_and_forge_no_headers(workspace):
    with serve_site(make_site(make_shop(1, 3)), workspace) as site:
        site.crawl()
    assert site.requests[0].path == "/robots.txt"
    for request in site.requests:
        assert request.headers["User-Agent"].startswith("mtcom/")
        assert set(request.headers) <= {
            "Host",
            "User-Agent",
            "Accept",
            "Accept-Encoding",
            "Content-Length",
        }
        assert set(request.query) <= {"id", "offset", "pageSize", "sortType", "tag"}


@pytest.mark.parametrize(("delay", "robots"), [(0.1, ""), (0, "User-agent: *\nCrawl-delay: 0.1")])
def test_delay_between_requests_is_enforced(workspace, delay, robots):
    def intercept(request):
        return SiteResponse(robots.encode()) if request.path == "/robots.txt" else None

    with serve_site(
        make_site(make_shop(1, 1, False), make_shop(2, 1, False), make_shop(3, 1, False)), workspace
    ) as site:
        site.interceptor, start_time = intercept, time.monotonic()
        site.crawl(delay=delay)
    assert time.monotonic() - start_time >= 0.3


def test_robots_txt_is_obeyed(workspace):
    def intercept(request):
        return (
            SiteResponse(b"User-agent: mtcom\nDisallow: /meishi/api")
            if "robots" in request.path
            else None
        )

    with serve_site(make_site(make_shop(1)), workspace, intercept) as site:
        with pytest.raises(IncompleteError, match=r"robots\.txt forbids"):
            site.crawl()
        assert site.review_requests == []


@pytest.mark.parametrize(
    "reply",
    [
        SiteResponse(b"<html>\xe9\xaa\x8c</html>"),
        SiteResponse(b"Disallow: /", 403),
        SiteResponse(b"", 302, {"Location": "/error/403"}),
    ],
)
def test_invalid_robots_txt_allows_everything(workspace, reply):
    with serve_site(
        make_site(make_shop(1)), workspace, lambda request: "robots" in request.path and reply
    ) as site:
        assert site.crawl().reviews == 25


@pytest.mark.parametrize("tagged_count", [3, 23, 24])
def test_ignored_tag_filter_assigns_no_tags(workspace, tagged_count, caplog):
    reviews = [
        make_review(review_id, ("味道赞",) * (review_id <= tagged_count))
        for review_id in range(1, 26)
    ]
    with serve_site(make_site(SiteShop(1, "店", reviews)), workspace) as site:
        site.interceptor = lambda request: site.site(
            replace(request, query={**request.query, "tag": ""})
        )
        summary = site.crawl()
    assert [review.tags for review in read_stored_reviews(workspace)] == [()] * 25
    assert summary.untrusted_tags == 1
    assert "ignore the tag filter" in caplog.text


@pytest.mark.parametrize("tagged_count", [24, 25])
def test_applied_tag_filter_is_trusted_near_shop_total(workspace, tagged_count):
    reviews = [
        make_review(review_id, ("味道赞",) * (review_id <= tagged_count))
        for review_id in range(1, 26)
    ]
    with serve_site(make_site(SiteShop(1, "店", reviews)), workspace) as site:
        site.crawl()
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_refresh_fetches_only_new_pages(workspace):
    with serve_site(make_site(make_shop(1, 60), make_shop(2, 60)), workspace) as site:
        site.crawl(city="wh")
        site.site.shops[0].reviews[:0] = [
            make_review(review_id, ("上菜慢",)) for review_id in range(1, 13)
        ]
        site.site.shops.append(make_shop(3, 1, tagged=False))
        assert site.crawl(city="wh").pages == 0
        site.requests.clear()
        assert site.crawl(city="wh", refresh=True).new_reviews == 13
    assert site.get_stored_reviews() == site.get_expected_reviews()
    assert sorted(
        (request.query["id"], request.query.get("tag", ""), request.query["offset"])
        for request in site.review_requests
    ) == [
        ("1", "", "0"),
        ("1", "", "10"),
        ("1", "上菜慢", "0"),
        ("1", "上菜慢", "10"),
        ("2", "", "0"),
        ("3", "", "0"),
    ]


def test_interrupted_refresh_resumes(workspace):
    with serve_site(make_site(make_shop(1), make_shop(2)), workspace) as site:
        site.crawl()
        site.interceptor = lambda request: (
            request.query.get("id") == "2" and SiteResponse(status=403)
        )
        with pytest.raises(IncompleteError):
            site.crawl(refresh=True, delay=0.001)
        site.interceptor, site.requests = None, []
        site.crawl(refresh=True)
    assert [request.query["id"] for request in site.review_requests] == ["2"]


def test_trial_is_tagged_and_full_crawl_completes_it(workspace):
    with serve_site(make_site(make_shop(1), make_shop(2), make_shop(3)), workspace) as site:
        summary = site.crawl(city="wh", max_shops=2, max_reviews=12)
        assert (summary.shops, summary.reviews, summary.shortfalls) == (2, 24, ())
        newest_ids = {
            str(review.id) for shop in site.site.shops[:2] for review in shop.reviews[:12]
        }
        assert site.get_stored_reviews() == {
            key: site.get_expected_reviews()[key] for key in newest_ids
        }
        site.crawl(city="wh")
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_custom_profile_configures_crawl(workspace, tmp_path):
    def serve_changed_api(request):
        if request.path != "/v2/reviews":
            return SiteResponse(status=404)
        reply = site.site(replace(request, path=REVIEWS_PATH))
        return SiteResponse(reply.body.replace(b'"comment"', b'"body"'))

    profile = tmp_path / "site.toml"
    text = (PROFILE_DIRECTORY / "meishi.toml").read_text(encoding="utf-8")
    text = text.replace(REVIEWS_PATH, "/v2/reviews")
    with serve_site(make_site(make_shop(1)), workspace, serve_changed_api) as site:
        profile.write_text(text, encoding="utf-8")
        with pytest.raises(IncompleteError, match=r"`comment` was not found.*review\.text"):
            site.crawl(site=profile)
        profile.write_text(text.replace('"comment"', '"body"'), encoding="utf-8")
        site.crawl(site=profile)
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_only_photos_of_crawled_shops_are_fetched(workspace):
    shops = [
        SiteShop(shop_id, "店", [make_review(shop_id, photos=(f"{shop_id}.jpg",))])
        for shop_id in (1, 2)
    ]
    with serve_site(make_site(*shops), workspace) as site:
        site.crawl(shops=[1])
        site.crawl(shops=[2], photos=True)
    assert [request.path for request in site.requests if "jpg" in request.path] == ["/shaitu/2.jpg"]


def test_cookies_are_sent_only_with_page_requests(workspace, tmp_path, mtcom):
    cookie_path = tmp_path / "cookies.txt"
    cookie_path.write_text(
        "#HttpOnly_127.0.0.1\tFALSE\t/\tFALSE\t0\ttoken\tsecret-one\n"
        ".example.com\tTRUE\t/\tFALSE\t0\tother\tsecret-two\n",
        encoding="utf-8",
    )
    offsite_requests = []
    shop_with_photo = SiteShop(1, "店", [make_review(1, photos=("a.jpg",))])
    with (
        serve_http(offsite_requests.append) as offsite_url,
        serve_site(make_site(shop_with_photo, make_shop(2)), workspace) as site,
    ):
        options = ("--base-url", site.url, "--delay", 0, "--cookies", cookie_path)
        first = mtcom("crawl", "--shop", 1, *options)
        site.interceptor = lambda request: (
            is_page_request(request, 10) and SiteResponse(b"", 302, {"Location": offsite_url})
        )
        second = mtcom("crawl", "--shop", 2, *options, status=1)
    assert {request.headers["Cookie"] for request in site.review_requests} == {"token=secret-one"}
    (photo,) = [request for request in site.requests if request.path.endswith(".jpg")]
    assert "Cookie" not in photo.headers
    assert offsite_requests == []
    assert "secret" not in first.stdout + first.stderr + second.stdout + second.stderr
    assert not any(b"secret" in path.read_bytes() for path in workspace.root.glob("store*"))


def test_command_lists_shortfalls_by_shop(workspace, mtcom):
    def intercept(request):
        reply = site.site(request)
        if is_page_request(request, 20) and request.query["id"] != "2":
            return override_data(reply, comments=[])
        return reply

    with serve_site(
        make_site(make_shop(1), make_shop(2), make_shop(3, 21)), workspace, intercept
    ) as site:
        shops = ("--shop", "1,2", "https://wh.meituan.com/meishi/3/?from=home")
        result = mtcom("crawl", *shops, "--base-url", site.url, "--delay", 0, status=1)
    assert "Shop 1: 20 of 25 reviews" in result.stdout
    assert "Shop 3: 20 of 21 reviews" in result.stdout
    assert "Shop 2" not in result.stdout
    assert "Run the same `mtcom crawl` command again" in result.stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either --city"),
        ({"city": "wh", "shops": [1]}, "either --city"),
        ({"city": "武汉"}, "such as wh"),
        ({"shops": ["https://www.meituan.com/"]}, "shop id or URL"),
        ({"shops": [1], "delay": -1}, "--delay"),
        ({"shops": [1], "max_reviews": 0}, "--max-reviews"),
        ({"shops": [1], "site": "waimai"}, "saved responses only"),
        ({"shops": [1], "site": "missing.toml"}, "No site profile"),
        ({"shops": [1], "base_url": "127.0.0.1:8000"}, "--base-url"),
    ],
)
def test_invalid_options_are_rejected_before_workspace_creation(workspace, options, message):
    with serve_site(make_site(), workspace) as site, pytest.raises(UserError, match=message):
        crawler.crawl(**{"base_url": site.url, **options}, workspace=workspace.root)
    assert not workspace.root.exists()
