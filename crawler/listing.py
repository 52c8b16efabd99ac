"""List a city's shops, filtering by area and category when one listing is truncated."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import count, product

from crawler.errors import NotFoundError, PageError
from crawler.fetch import Fetcher
from crawler.pages import ListingPage, Shop, read_listing_page
from crawler.pipeline import PageItem
from crawler.state import CrawlState, Shortfall
from mtcom.store.checkpoints import read_checkpoint

_MAX_STALE_PAGES = 3  # consecutive pages with no new shop: a listing may repeat past its end
_MAX_ERRORS = 5


@dataclass
class ListingCrawler:
    """Caches every listing page in the store, so a later run replays it without requests."""

    state: CrawlState
    fetcher: Fetcher
    save_item: Callable[[PageItem], Awaitable[object]]
    _known_ids: set[str] = field(default_factory=set)
    _errors: list[str] = field(default_factory=list)

    async def list_shops(self) -> None:
        """Append the shops to `state.shops`; set `state.listing_shortfall` if some are missing."""
        first_page, _ = await self._crawl_listing()
        if first_page and not self._is_complete(self._known_ids, first_page.total):
            await self._crawl_filters(first_page)
        total = first_page.total if first_page else None
        if not self._has_max_shops and (not total or self._is_missing_shops(total)):
            causes = [*self._errors, "its pages, areas and categories return no more shops"]
            shop_count = len(self._known_ids)
            self.state.listing_shortfall = Shortfall(None, None, None, shop_count, total, causes[0])

    async def _crawl_filters(self, city: ListingPage) -> None:
        """Apply filters from the widest to the narrowest, until `city.total` shops are found."""
        areas = [area for area in city.areas if await self._crawl_filter(city, area=area)]
        categories = [
            category for category in city.categories if await self._crawl_filter(city, category)
        ]
        if areas:
            areas += [area for area in city.subareas if await self._crawl_filter(city, area=area)]
        for area, category in product(areas, categories):
            await self._crawl_filter(city, category, area)

    async def _crawl_filter(self, city: ListingPage, category: str = "", area: str = "") -> bool:
        """Crawl one filtered listing if shops are still missing; return True if it is truncated."""
        if self._is_complete(self._known_ids, city.total) or len(self._errors) >= _MAX_ERRORS:
            return False
        schema = self.state.site.listing
        parts = ((schema.category, category), (schema.area, area))
        filters = "".join(template.replace("{id}", value) for template, value in parts if value)
        first_page, found_ids = await self._crawl_listing(filters)
        return first_page is None or not self._is_complete(found_ids, first_page.total)

    async def _crawl_listing(self, filters: str = "") -> tuple[ListingPage | None, set[str]]:
        """Return the listing's first page and the shop ids on all of its pages."""
        first_page, stale_count = None, 0
        found_ids: set[str] = set()
        for page_number in count(1):
            try:
                page = await self._load_page(filters, page_number)
            except PageError as error:
                self._errors.append(
                    f"{self.state.site.build_listing_url(filters, page_number)}: {error}"
                )
                break
            first_page = first_page or page
            stale_count = stale_count + 1 if page.shops.keys() <= found_ids else 0
            found_ids.update(page.shops)
            for shop_id, name in page.shops.items():
                if shop_id not in self._known_ids and not self._has_max_shops:
                    self._known_ids.add(shop_id)
                    self.state.shops.append(Shop(shop_id, name))
            if (
                not page.shops
                or stale_count == _MAX_STALE_PAGES
                or self._is_complete(found_ids, first_page.total)
            ):
                break
        return first_page, found_ids

    async def _load_page(self, filters: str, page_number: int) -> ListingPage:
        site, current_round = self.state.site, self.state.round
        key = f"listing/{site.city}/{filters}/{page_number}"
        checkpoint = read_checkpoint(self.state.store, key)
        if checkpoint and (checkpoint["round"] == current_round.number or not current_round.relist):
            return ListingPage(**checkpoint["page"])
        try:
            page = await self.fetcher.fetch_page(
                site.build_listing_url(filters, page_number),
                lambda body: read_listing_page(body, site.listing, site.profile),
            )
            self.state.pages += 1
        except NotFoundError:
            if page_number == 1 and not filters:
                raise
            page = ListingPage(0, {})
        if filters or page_number > 1:
            page = ListingPage(page.total, page.shops)  # drop the repeated city filters
        await self.save_item(PageItem({key: {"round": current_round.number, "page": page}}))
        return page

    @property
    def _has_max_shops(self) -> bool:
        return len(self._known_ids) == self.state.max_shops

    def _is_missing_shops(self, total: int) -> bool:
        is_uncertain = bool(self._errors) and not self._is_complete(self._known_ids, total)
        return is_uncertain or len(self._known_ids) < total

    def _is_complete(self, found_ids: set[str], total: int) -> bool:
        """Whether `found_ids` reaches `total`. A total at the ceiling may have been capped."""
        ceiling = self.state.site.listing.ceiling
        return self._has_max_shops or (
            len(found_ids) >= total and not ceiling <= total <= ceiling * 1.01
        )
