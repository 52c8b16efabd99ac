import re
from dataclasses import replace

import pytest

from crawler.sample import protocol
from crawler.sample.protocol import MeituanSite, SiteShop
from crawler.sample.server import SiteResponse
from mtcom.errors import IncompleteError
from testkit.sites import serve_site


def make_city(shop_count, areas=1, categories=1):
    return MeituanSite(
        [
            SiteShop(
                shop_id, f"店{shop_id}", [], 1 + shop_id % areas, 1 + shop_id // areas % categories
            )
            for shop_id in range(1, shop_count + 1)
        ]
    )


@pytest.fixture
def _low_ceiling(monkeypatch):
    monkeypatch.setattr(protocol, "_LAST_PAGE", 2)


def test_city_above_ceiling_is_complete_despite_capped_total(workspace):
    def cap_total(request):
        return SiteResponse(
            site.site(request).body.replace(b'"totalCounts":1100', b'"totalCounts":1000')
        )

    with serve_site(make_city(1100, areas=2), workspace, cap_total) as site:
        assert site.crawl(city="wh").shops == 1100


@pytest.mark.usefixtures("_low_ceiling")
@pytest.mark.parametrize(("areas", "categories"), [(4, 1), (1, 4), (2, 2)])
def test_area_and_category_filters_reach_every_shop(workspace, areas, categories):
    with serve_site(make_city(100, areas, categories), workspace) as site:
        assert site.crawl(city="wh").shops == 100
    assert (
        len({request.query["id"] for request in site.review_requests})
        == len(site.review_requests)
        == 100
    )


@pytest.mark.usefixtures("_low_ceiling")
def test_subareas_split_truncated_area(workspace):
    def add_subareas(request):
        request = replace(request, path=request.path.replace("b9/", ""))
        areas = b'"areas":[{"id":9,"subAreas":[{"id":1},{"id":2}]},{"id":8}]'
        return SiteResponse(re.sub(rb'"areas":\[.*?\]', areas, site.site(request).body))

    with serve_site(make_city(50, areas=2), workspace, add_subareas) as site:
        assert site.crawl(city="wh").shops == 50


@pytest.mark.usefixtures("_low_ceiling")
def test_unreachable_shops_are_reported_and_retried(workspace):
    def remove_filters(request):
        return SiteResponse(site.site(request).body.replace(b'"filters"', b'"other"'))

    with serve_site(make_city(40, areas=2), workspace, remove_filters) as site:
        with pytest.raises(IncompleteError, match="the listing of wh") as raised:
            site.crawl(city="wh")
        assert [
            (shortfall.got, shortfall.total) for shortfall in raised.value.summary.shortfalls
        ] == [(30, 40)]
        assert len(site.review_requests) == 30
        site.interceptor = None
        assert site.crawl(city="wh").shops == 40


def test_empty_city_is_incomplete(workspace):
    with (
        serve_site(make_city(0), workspace) as site,
        pytest.raises(IncompleteError, match="the listing"),
    ):
        site.crawl(city="wh")


def test_small_city_needs_no_filter(workspace):
    with serve_site(make_city(20, areas=3), workspace) as site:
        site.crawl(city="wh")
    assert [request.path for request in site.requests if "pn" in request.path] == [
        "/meishi/pn1/",
        "/meishi/pn2/",
    ]


def test_missing_listing_state_is_reported(workspace):
    with serve_site(
        make_city(1), workspace, lambda request: SiteResponse(b"<html>Get the app</html>")
    ) as site:
        with pytest.raises(IncompleteError, match=r"`window\._appState` was not found"):
            site.crawl(city="wh")
        assert site.review_requests == []
