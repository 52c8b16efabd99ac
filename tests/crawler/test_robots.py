import gzip
import time

import pytest

from crawler.errors import PageError
from crawler.fetch import _check_redirect_host
from crawler.headers import parse_retry_after
from crawler.photos.download import download_photos
from crawler.robots import RobotsTxt, RobotsUnreachableError
from crawler.sample.server import SiteResponse, serve_http
from mtcom.errors import IncompleteError
from mtcom.records import Review
from mtcom.store.reviews import add_reviews
from testkit.sites import make_shop, make_site, serve_site

RULES = b"User-agent: *\nDisallow: /"


@pytest.mark.parametrize("case", ["other origin", "five redirects", "gzip", "encoding", "203"])
def test_pages_and_photos_obey_the_same_rules(store, case):
    def intercept(request):
        if not request.path.startswith("/robots.txt"):
            return None
        redirect = SiteResponse(status=301, headers={"Location": f"{request.path}x"})
        return {
            "other origin": SiteResponse(status=302, headers={"Location": f"{other_url}/rules"}),
            "five redirects": SiteResponse(RULES)
            if request.path.endswith("txtxxxxx")
            else redirect,
            "gzip": SiteResponse(gzip.compress(RULES)),
            "encoding": SiteResponse(gzip.compress(RULES), headers={"Content-Encoding": "gzip"}),
            "203": SiteResponse(RULES, 203),
        }[case]

    with (
        serve_http(lambda request: SiteResponse(RULES)) as other_url,
        serve_site(make_site(make_shop(1)), store.workspace, intercept) as site,
    ):
        with pytest.raises(IncompleteError, match=r"robots\.txt forbids"):
            site.crawl()
        add_reviews(store, [Review(text="好", photos=(f"{site.requests[0].origin}/a.jpg",))])
        summary = download_photos(delay=0, allow_hosts="127.0.0.1", workspace=store.workspace.root)
    assert summary.reasons == {"disallowed by robots.txt": 1}
    assert all(request.path.startswith("/robots.txt") for request in site.requests)


@pytest.mark.parametrize("location", ["/robots.txt", "file:///rules", "http://["])
def test_redirect_loop_or_invalid_target_allows_nothing(location):
    robots = RobotsTxt("http://127.0.0.1")
    with pytest.raises(RobotsUnreachableError, match="redirect"):
        for _ in range(11):
            robots.add_response(302, location)
    assert not robots.allows_url("http://127.0.0.1/a")


def test_public_site_cannot_redirect_to_a_private_host(monkeypatch):
    monkeypatch.setattr("crawler.fetch._is_private_host", lambda host: host == "127.0.0.1")
    with pytest.raises(PageError, match="private host"):
        _check_redirect_host("http://site.invalid", "http://127.0.0.1/robots.txt")


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="Windows cannot change the zone")
def test_asctime_retry_after_is_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CST-8")
        time.tzset()
        delay = parse_retry_after(time.asctime(time.gmtime(time.time() + 100)))
    time.tzset()
    assert delay == pytest.approx(100, abs=10)
