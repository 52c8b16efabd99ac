"""Loopback sites for crawler tests, and the expected store contents after a crawl."""

from contextlib import contextmanager
from dataclasses import dataclass, field

import orjson

import crawler
from crawler.sample.protocol import REVIEWS_PATH, MeituanSite, SiteReview, SiteShop
from crawler.sample.server import SiteResponse, serve_http
from mtcom.store.database import open_store
from mtcom.store.rows import read_reviews


def make_review(review_id, tags=(), photos=()):
    timestamp = 1_600_000_000_000 + review_id
    return SiteReview(
        review_id, f"第{review_id}条\n好吃😋", 10 + review_id % 5 * 10, timestamp, tags, photos
    )


def make_shop(shop_id, review_count=25, tagged=True):
    """Every second review is tagged 味道赞, and every fifth 上菜慢."""

    def get_tags(index):
        return tuple(tag for tag, step in (("味道赞", 2), ("上菜慢", 5)) if index % step == 0)

    reviews = [
        make_review(shop_id * 1000 + index, get_tags(index) if tagged else ())
        for index in range(review_count)
    ]
    return SiteShop(shop_id, f"店{shop_id}", reviews[::-1])


def make_site(*shops):
    return MeituanSite(list(shops), max_page_size=10)


def override_data(reply, **data):
    document = orjson.loads(reply.body)
    document["data"].update(data)
    return SiteResponse(orjson.dumps(document))


def is_page_request(request, offset, tag=None):
    return request.query.get("offset") == str(offset) and request.query.get("tag") == tag


@dataclass
class SiteServer:
    """Serves `site` and records requests. A reply from `interceptor` overrides the site's."""

    site: MeituanSite
    workspace: object
    interceptor: object = None
    url: str = ""
    requests: list = field(default_factory=list)

    def __call__(self, request):
        self.requests.append(request)
        return (self.interceptor and self.interceptor(request)) or self.site(request)

    def crawl(self, **options):
        """Crawl the site's shops by id, unless `options` has a city."""
        shops = () if "city" in options else [shop.id for shop in self.site.shops]
        options = {"shops": shops, "delay": 0, "photos": False, **options}
        return crawler.crawl(base_url=self.url, workspace=self.workspace.root, **options)

    @property
    def review_requests(self):
        return [request for request in self.requests if request.path == REVIEWS_PATH]

    def get_expected_reviews(self):
        return {
            str(review.id): (str(shop.id), review.text, review.star / 10, sorted(review.tags))
            for shop in self.site.shops
            for review in shop.reviews
        }

    def get_stored_reviews(self):
        return {
            review.review_id: (review.shop_id, review.text, review.rating, sorted(review.tags))
            for review in read_stored_reviews(self.workspace)
        }


@contextmanager
def serve_site(site, workspace, interceptor=None):
    server = SiteServer(site, workspace, interceptor)
    with serve_http(server) as server.url:
        yield server


def read_stored_reviews(workspace):
    with open_store(workspace) as store:
        return list(read_reviews(store))
