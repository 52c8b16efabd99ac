"""Start the sample site."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from crawler.sample.photos import draw_photo
from crawler.sample.protocol import MeituanSite
from crawler.sample.reviews import generate_shops
from crawler.sample.server import serve_http


@dataclass(frozen=True)
class SampleSite:
    url: str
    city: str = "sample"


@contextmanager
def sample_site(*, reviews: int = 600, seed: int = 0, port: int = 0) -> Iterator[SampleSite]:
    """Serve synthetic reviews on loopback, for `crawl(city=site.city, base_url=site.url)`."""
    with serve_http(MeituanSite(generate_shops(reviews, seed), draw_photo), port) as url:
        yield SampleSite(url)
