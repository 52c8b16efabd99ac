"""Crawl one shop: its unfiltered review list, then the list of each tag."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from urllib.parse import quote, unquote

from crawler.errors import BlockedError
from crawler.fetch import Fetcher
from crawler.pages import ReviewPage, Shop, decode_response, is_tag_filter_applied, read_review_page
from crawler.paging import Cursor
from crawler.pipeline import PageItem
from crawler.state import CrawlState
from mtcom.records import Review
from mtcom.store.checkpoints import read_checkpoints
from mtcom.store.connection import Store


def read_cursors(store: Store, shop: Shop) -> dict[str, Cursor]:
    """Return cursors by tag: "" for the unfiltered list, then the shop's current tags."""
    checkpoints = read_checkpoints(store, f"list/{shop.id}/")
    cursors = {unquote(tag): Cursor(**checkpoint) for tag, checkpoint in checkpoints.items()}
    return {tag: cursor for tag, cursor in cursors.items() if not tag or tag in cursors[""].tags}


@dataclass(frozen=True)
class ShopCrawler:
    state: CrawlState
    fetcher: Fetcher
    save_item: Callable[[PageItem], Awaitable[object]]
    shop: Shop

    async def crawl_reviews(self) -> None:
        cursors = read_cursors(self.state.store, self.shop)
        shop_cursor = cursors.get("", Cursor())
        if shop_cursor.done and (shop_cursor.is_incomplete or self._needs_refresh(shop_cursor)):
            shop_cursor = shop_cursor.reopen()
        shop_cursor = await self._crawl_list("", shop_cursor)
        if not self.state.site.profile.request.tag:
            return
        for tag, tag_count in shop_cursor.tags.items():
            cursor = cursors.get(tag, Cursor())
            is_stale = cursor.tags != {tag: tag_count} or (
                cursor.untrusted and self._needs_refresh(cursor)
            )
            if cursor.done and (cursor.is_incomplete or is_stale):
                cursor = cursor.reopen()
            if not shop_cursor.done and not shop_cursor.withheld:
                await self._tag_trial_reviews(tag, shop_cursor)
            elif tag_count:
                await self._crawl_list(tag, cursor, shop_cursor)

    async def _crawl_list(
        self, tag: str, cursor: Cursor, shop_cursor: Cursor | None = None
    ) -> Cursor:
        """Read a list to its end. `max_reviews` limits the unfiltered list's first pass."""
        list_key = f"{self.shop.id}/{quote(tag, safe='')}"
        limit = None if tag or cursor.passes else self.state.max_reviews
        seen = set() if cursor.done else self._read_seen_ids(list_key)
        while not cursor.done and (limit is None or cursor.got < limit):
            page = await self._fetch_page(tag, cursor.offset)
            if cursor.offset and not page.total:  # a throttled response may have no total
                page = replace(page, total=cursor.total)
            if page.reviews is None and cursor.offset < page.total:
                return await self._handle_null_page(list_key, replace(cursor, total=page.total))
            tags = {tag: shop_cursor.tags[tag]} if shop_cursor else page.tags or cursor.tags
            new_reviews: dict[str, Review] = {}
            if shop_cursor and not self._is_filtered(page, tag, shop_cursor):
                cursor = replace(cursor, done=True, untrusted=True)
            else:
                reviews = (page.reviews or [])[: limit and limit - cursor.got]
                ids = [str(review.review_id) for review in reviews]
                new_reviews = {
                    key: review for key, review in zip(ids, reviews, strict=True) if key not in seen
                }
                cursor = cursor.advance(ids, page.total, seen)
            cursor = replace(cursor, tags=tags, round=self.state.round.number)
            seen_checkpoint = (
                {f"seen/{list_key}/{cursor.got}": list(new_reviews)} if new_reviews else {}
            )
            await self.save_item(
                PageItem(
                    {f"list/{list_key}": cursor, **seen_checkpoint}, list(new_reviews.values())
                )
            )
            seen.update(new_reviews)
            if not tag:
                self.state.count_reviews(new_reviews.values())
        return cursor

    async def _handle_null_page(self, list_key: str, cursor: Cursor) -> Cursor:
        """Handle a null page, which is a block the first time.

        A second null at the same offset may mean that the total overstates the list. It is recorded
        as a shop error, so that later runs can reach the other shops.
        """
        if cursor.withheld:
            self.state.shop_errors[self.shop.id] = "the site withholds the rest"
            return cursor
        await self.save_item(PageItem({f"list/{list_key}": replace(cursor, withheld=True)}))
        raise _make_null_page_error(cursor.offset, cursor.total)

    async def _tag_trial_reviews(self, tag: str, shop_cursor: Cursor) -> None:
        """Tag the newest reviews, collected under `max_reviews`. A full crawl restarts the list."""
        collected_ids, offset = self._read_seen_ids(f"{self.shop.id}/"), 0
        while offset < min(len(collected_ids), shop_cursor.tags[tag]):
            page = await self._fetch_page(tag, offset)
            if page.reviews is None and offset < page.total:
                raise _make_null_page_error(offset, page.total)
            if not self._is_filtered(page, tag, shop_cursor):
                self.state.untrusted_trial_tag_count += 1
                return
            reviews = page.reviews or []
            await self.save_item(
                PageItem({}, [review for review in reviews if review.review_id in collected_ids])
            )
            offset += len(reviews) or len(collected_ids)

    async def _fetch_page(self, tag: str, offset: int) -> ReviewPage:
        site = self.state.site
        page = await self.fetcher.fetch_page(
            site.build_reviews_url(self.shop.id, tag, offset),
            lambda body: read_review_page(
                decode_response(body, site.profile), site.profile, self.shop, tag
            ),
        )
        self.state.pages += 1
        return page

    def _needs_refresh(self, cursor: Cursor) -> bool:
        """Whether this round is a refresh that has not yet read `cursor`'s list."""
        return self.state.round.refresh and cursor.round < self.state.round.number

    def _read_seen_ids(self, list_key: str) -> set[str]:
        return set().union(*read_checkpoints(self.state.store, f"seen/{list_key}/").values())

    @staticmethod
    def _is_filtered(page: ReviewPage, tag: str, shop_cursor: Cursor) -> bool:
        """Prefer the tag count in `page`: after a resume, `shop_cursor`'s may be days old."""
        return is_tag_filter_applied(
            page.total, page.tags.get(tag, shop_cursor.tags[tag]), shop_cursor.total
        )


def _make_null_page_error(offset: int, total: int) -> BlockedError:
    return BlockedError(f"no reviews (null) at row {offset} of {total}")
