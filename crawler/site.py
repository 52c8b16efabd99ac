"""Build the URLs that a crawl requests."""

import re
from dataclasses import dataclass
from urllib.parse import urlencode, urlsplit

from crawler.profile import ListingSchema, Profile
from mtcom.errors import UserError


@dataclass(frozen=True)
class Site:
    """A profile's URLs for one city, rebased onto `base_url` if it is set."""

    profile: Profile
    city: str | None
    base_url: str | None

    def __post_init__(self) -> None:
        if not self.profile.request.crawl or not self.profile.review.id:
            raise UserError(
                "This site profile is for saved responses only: a crawl needs request.crawl and "
                "review.id. Save the pages as a HAR file in your browser, and `mtcom import` it."
            )
        if self.city is not None and not re.fullmatch(r"[a-z0-9-]+", self.city):
            raise UserError(
                f"--city takes the code in the site's URL, such as wh for wh.meituan.com; "
                f"found {self.city!r}."
            )
        if self.base_url is not None and not _is_http_url(self.base_url):
            raise UserError(
                "--base-url takes a URL such as http://127.0.0.1:8000, with no user name or query."
            )

    @property
    def listing(self) -> ListingSchema:
        if self.profile.listing is None:
            raise UserError("This site profile has no [listing]. Name the shops with --shop.")
        return self.profile.listing

    @property
    def origins(self) -> set[str]:
        urls = [self.build_reviews_url("", "", 0)] + (
            [self.build_listing_url("", 1)] if self.city else []
        )
        return set(map(get_origin, urls))

    def build_reviews_url(self, shop_id: str, tag: str, offset: int) -> str:
        schema = self.profile.request
        query = {schema.shop: shop_id, schema.offset: offset, schema.size: schema.rows}
        if tag:
            query[schema.tag] = tag
        return f"{self._rebase_url(schema.url)}?{urlencode(query)}&{schema.fixed}".removesuffix("&")

    def build_listing_url(self, filters: str, page: int) -> str:
        url = self.listing.url.replace("{city}", self.city or "").replace("{page}", str(page))
        return self._rebase_url(url.replace("{filter}", filters and filters + "/"))

    def parse_shop_id(self, id_or_url: str) -> str:
        """Return the shop id in `id_or_url`."""
        if re.fullmatch(r"\d+", id_or_url := id_or_url.strip(), re.ASCII):
            return id_or_url
        if match := self.profile.request.shop_in_url.search(re.sub(r"^\w+://[^/]*", "", id_or_url)):
            return match[match.lastindex or 0]
        raise UserError(
            "--shop takes a shop id or URL, such as "
            f"https://www.meituan.com/meishi/4454197/; found {id_or_url.partition('?')[0]!r}."
        )

    def _rebase_url(self, url: str) -> str:
        return self.base_url.rstrip("/") + urlsplit(url).path if self.base_url else url


def get_origin(url: str) -> str:
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc}".lower()


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return bool(parts.hostname and parts.port != 0 and re.fullmatch(r"https?://[^@?#\s]+", url))
    except ValueError:
        return False
