"""Build HAR entries from the responses of an in-memory sample site."""

import base64
from urllib.parse import urlencode

from crawler.sample.protocol import REVIEWS_PATH, SiteShop
from crawler.sample.server import SiteRequest
from testkit.sites import make_review, make_shop, make_site

ORIGIN = "http://shop.test"
SITE = make_site(make_shop(1), SiteShop(2, "店2", [make_review(1, photos=("a.jpg", "b.jpg"))]))


def render_body(path=REVIEWS_PATH, **query):
    return SITE(
        SiteRequest(ORIGIN, path, {key: str(value) for key, value in query.items()}, {})
    ).body


def make_entry(url, content, *, status=200, encoded=False, **request):
    text = (base64.b64encode(content) if encoded else content).decode()
    return {
        "request": {"url": url, "headers": [{"name": "Cookie", "value": "secret"}], **request},
        "response": {"status": status, "content": {"text": text, "encoding": encoded and "base64"}},
    }


def make_page_entry(content=None, encoded=False, **query):
    url = f"{ORIGIN}{REVIEWS_PATH}?{urlencode(query)}"
    return make_entry(url, content or render_body(**query), encoded=encoded)
