"""Crawls of a site that fails, changes during the crawl, or blocks it."""

import time
from dataclasses import replace
from email.utils import formatdate

import pytest

from crawler import fetch
from crawler.sample.server import SiteResponse
from mtcom.errors import IncompleteError
from testkit.sites import (
    is_page_request,
    make_review,
    make_shop,
    make_site,
    override_data,
    serve_site,
)

CAPTCHA = b'{"code": 406, "msg": "try later", "customData": {}}'
BLOCKS = {
    "code 406": SiteResponse(CAPTCHA),
    "captcha challenge": SiteResponse(CAPTCHA, 500),
    "verify.meituan.com": SiteResponse(b"", 302, {"Location": "/verify.meituan.com/v2/captcha"}),
    "passport.meituan.com": SiteResponse(b"", 302, {"Location": "/passport.meituan.com/login"}),
    "/error/403": SiteResponse(b"", 302, {"Location": "/error/403"}),
    "HTTP 403": SiteResponse(b"no", 403),
    "empty response": SiteResponse(b""),
    "验证中心": SiteResponse("<html><title>验证中心</title></html>".encode()),
    "null": SiteResponse(b'{"status": 0, "data": {"tags": null, "comments": null, "total": 25}}'),
    "row 10 of 25": SiteResponse(
        b'{"status": 0, "data": {"tags": null, "comments": null, "total": 0}}'
    ),
}


@pytest.fixture(autouse=True)
def _short_backoff(monkeypatch):
    monkeypatch.setattr(fetch, "MIN_BACKOFF_SECONDS", 0.001)


def intercept_once(handler, offset=10):
    """Return an interceptor that calls `handler` for the first request at `offset` only."""
    pending_handlers = [handler]
    return lambda request: (
        pending_handlers and is_page_request(request, offset) and pending_handlers.pop()(request)
    )


TRANSIENT_ERRORS = {
    "timeout": lambda site, request: time.sleep(1.5),
    "500": lambda site, request: SiteResponse(b"<html>down</html>", 500),
    "429": lambda site, request: SiteResponse(b"", 429),
    "truncated JSON": lambda site, request: SiteResponse(site(request).body[:300]),
    "broken connection": lambda site, request: SiteResponse(
        b"{", headers={"Content-Length": "900", "Connection": "close"}
    ),
    "error status": lambda site, request: SiteResponse(b'{"status": 1, "data": null}'),
    "short page": lambda site, request: site(
        replace(request, query={**request.query, "pageSize": "3"})
    ),
    "empty page": lambda site, request: override_data(site(request), comments=[]),
    "previous page": lambda site, request: site(
        replace(request, query={**request.query, "offset": "0"})
    ),
    "next page": lambda site, request: site(
        replace(request, query={**request.query, "offset": "20"})
    ),
    "redirect": lambda site, request: SiteResponse(
        b"", 302, {"Location": "?id=1&offset=10&pageSize=10"}
    ),
    "3 insertions": lambda site, request: _insert_reviews(site, 3),
    "25 insertions": lambda site, request: _insert_reviews(site, 25),
}


def _insert_reviews(site, count):
    site.shops[0].reviews[:0] = [
        make_review(review_id, ("味道赞",)) for review_id in range(1, count + 1)
    ]


@pytest.mark.parametrize("name", TRANSIENT_ERRORS)
def test_transient_error_loses_no_reviews(workspace, name):
    with serve_site(make_site(make_shop(1, 35)), workspace) as site:
        site.interceptor = intercept_once(
            lambda request: TRANSIENT_ERRORS[name](site.site, request)
        )
        site.crawl(timeout=1)
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_rows_shifted_by_deletion_are_not_skipped(workspace):
    def delete_reviews(request):
        del site.site.shops[0].reviews[:3]

    with serve_site(
        make_site(make_shop(1, 35, tagged=False)), workspace, intercept_once(delete_reviews)
    ) as site:
        expected = site.get_expected_reviews()
        site.crawl()
    assert site.get_stored_reviews() == expected


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(workspace, as_date):
    def rate_limit(request):
        retry_times.append(int(time.time()) + 2 if as_date else time.time() + 1)
        return SiteResponse(
            b"", 429, {"Retry-After": formatdate(retry_times[0], usegmt=True) if as_date else "1"}
        )

    retry_times = []
    with serve_site(make_site(make_shop(1)), workspace, intercept_once(rate_limit)) as site:
        site.crawl()
    assert time.time() >= retry_times[0]
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_long_retry_after_stops_crawl(workspace):
    interceptor = intercept_once(lambda request: SiteResponse(b"", 429, {"Retry-After": "3600"}))
    with serve_site(make_site(make_shop(1)), workspace, interceptor) as site:
        with pytest.raises(IncompleteError, match="3600 seconds"):
            site.crawl()
        assert len(site.review_requests) == 2


@pytest.mark.parametrize("signal", BLOCKS)
def test_block_stops_crawl_immediately_and_next_run_completes_it(workspace, signal):
    with serve_site(
        make_site(make_shop(1), make_shop(2)),
        workspace,
        intercept_once(lambda request: BLOCKS[signal]),
    ) as site:
        with pytest.raises(
            IncompleteError, match=f"blocked.*{signal}.*again to continue"
        ) as raised:
            site.crawl(delay=0.001)
        assert is_page_request(site.requests[-1], 10)
        assert len(site.requests) == 3
        assert len(site.get_stored_reviews()) == raised.value.summary.reviews == 10
        assert raised.value.summary.shops_unreached == 1
        site.crawl()
    assert site.get_stored_reviews() == site.get_expected_reviews()


@pytest.mark.parametrize("signal", list(BLOCKS)[:-2])
def test_block_on_listing_is_detected(workspace, signal):
    with serve_site(
        make_site(make_shop(1)), workspace, lambda request: "pn1" in request.path and BLOCKS[signal]
    ) as site:
        with pytest.raises(IncompleteError, match=f"blocked.*{signal}"):
            site.crawl(city="wh")
        assert len(site.requests) == 2


def test_block_stops_concurrent_shops(workspace):
    def intercept(request):
        return len(site.review_requests) > 6 and BLOCKS["HTTP 403"]

    with serve_site(make_site(*map(make_shop, range(1, 13))), workspace, intercept) as site:
        with pytest.raises(IncompleteError, match="blocked"):
            site.crawl()
        assert len(site.review_requests) <= 6 + 4


def test_block_on_tag_list_reports_tag(workspace):
    def intercept(request):
        return is_page_request(request, 0, "上菜慢") and BLOCKS["null"]

    with serve_site(make_site(make_shop(1)), workspace, intercept) as site:
        with pytest.raises(IncompleteError, match="blocked") as raised:
            site.crawl()
        assert [
            (shortfall.tag, shortfall.got) for shortfall in raised.value.summary.shortfalls
        ] == [("上菜慢", 0)]
        site.interceptor = None
        site.crawl()
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_captcha_words_in_review_are_not_a_block(workspace):
    shop = make_shop(1, 1)
    shop.reviews[0] = replace(shop.reviews[0], text="验证中心旁边那家")
    shop.name = "验证中心食堂"
    with serve_site(make_site(shop), workspace) as site:
        assert site.crawl(city="wh").reviews == 1


def test_overstated_total_does_not_block_later_runs(workspace):
    def overstate_total(request):
        if request.query.get("id") == "1" and "tag" not in request.query:
            return override_data(site.site(request), total=30)

    with serve_site(make_site(make_shop(1), make_shop(2)), workspace, overstate_total) as site:
        with pytest.raises(IncompleteError, match="blocked"):
            site.crawl(delay=0.001)
        with pytest.raises(IncompleteError, match="withholds") as raised:
            site.crawl(delay=0.001)
    assert site.get_stored_reviews() == site.get_expected_reviews()
    assert [
        (shortfall.shop_id, shortfall.got, shortfall.total)
        for shortfall in raised.value.summary.shortfalls
    ] == [("1", 25, 30)]


def test_ignored_offset_is_detected(workspace):
    with serve_site(make_site(make_shop(1, 900, tagged=False)), workspace) as site:
        site.interceptor = lambda request: site.site(
            replace(request, query={**request.query, "offset": "0"})
        )
        with pytest.raises(IncompleteError) as raised:
            site.crawl()
        assert [
            (shortfall.got, shortfall.total) for shortfall in raised.value.summary.shortfalls
        ] == [(10, 900)]
        assert len(site.review_requests) <= 8
        site.interceptor = None
        assert site.crawl().reviews == 900


def test_failing_shop_does_not_stop_other_shops(workspace):
    def intercept(request):
        return request.query.get("id") == "1" and SiteResponse(status=503)

    with serve_site(make_site(make_shop(1), make_shop(2)), workspace, intercept) as site:
        with pytest.raises(IncompleteError, match=r"shop 1 \(HTTP 503, 5 times\)"):
            site.crawl(delay=0.001)
        assert len(site.get_stored_reviews()) == 25
        site.interceptor = None
        site.crawl()
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_schema_change_stops_crawl_and_names_field(workspace):
    with serve_site(make_site(*map(make_shop, range(1, 30))), workspace) as site:
        site.interceptor = lambda request: SiteResponse(
            site.site(request).body.replace(b'"comments"', b'"items"')
        )
        with pytest.raises(IncompleteError, match=r"`data\.comments` was not found"):
            site.crawl(delay=0.001)
    assert len(site.review_requests) == 5


def test_unavailable_site_is_reported(workspace):
    with serve_site(
        make_site(make_shop(1)), workspace, lambda request: SiteResponse(status=502)
    ) as site:
        with pytest.raises(IncompleteError, match=r"robots\.txt: HTTP 502"):
            site.crawl()
        assert site.review_requests == []


def test_lone_surrogate_does_not_discard_page(workspace):
    with serve_site(make_site(make_shop(1, 1)), workspace) as site:
        site.interceptor = lambda request: SiteResponse(
            site.site(request).body.replace("😋".encode(), rb"\ud83d")
        )
        site.crawl()
    assert site.get_stored_reviews()["1000"][1].endswith("好吃\ufffd")
