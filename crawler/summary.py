"""Compare the counts that a crawl collected with the site's totals."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from crawler.pages import Shop
from crawler.paging import Cursor
from crawler.shop import read_cursors
from crawler.state import CrawlState, Shortfall
from mtcom.progress import show_progress

if TYPE_CHECKING:
    from crawler.photos.download import PhotoSummary


@dataclass(frozen=True)
class CrawlSummary:
    """`reviews` and `site_total` cover the shops reached, in this run or an earlier one."""

    shops: int
    shops_unreached: int
    reviews: int
    site_total: int
    new_reviews: int
    pages: int
    untrusted_tags: int  # tag lists that the site did not filter; they tag no review
    shortfalls: tuple[Shortfall, ...]
    photos: "PhotoSummary | None" = None


def summarize_crawl(state: CrawlState) -> CrawlSummary:
    shortfalls = [state.listing_shortfall] if state.listing_shortfall else []
    reviews = site_total = untrusted_count = unreached_count = 0
    for shop in state.shops:
        cursors = read_cursors(state.store, shop)
        shop_cursor = cursors.get("")
        reviews += shop_cursor.got if shop_cursor else 0
        site_total += shop_cursor.total if shop_cursor else 0
        untrusted_count += sum(cursor.untrusted for cursor in cursors.values())
        unreached_count += not shop_cursor and shop.id not in state.shop_errors
        shortfalls += _find_shortfalls(state, shop, cursors)
    return CrawlSummary(
        shops=len(state.shops),
        shops_unreached=unreached_count,
        reviews=reviews,
        site_total=site_total,
        new_reviews=state.new_reviews,
        pages=state.pages,
        untrusted_tags=untrusted_count + state.untrusted_trial_tag_count,
        shortfalls=tuple(shortfalls),
    )


def _find_shortfalls(state: CrawlState, shop: Shop, cursors: dict[str, Cursor]) -> list[Shortfall]:
    """Return the shop's incomplete lists, or else the list that an error left unread."""
    error_message = state.shop_errors.get(shop.id)
    cause = error_message or (
        "the crawl stopped" if state.failure else "the site returned no more reviews"
    )
    is_trial = state.max_reviews is not None and not error_message and not state.failure
    lists: list[tuple[str, int, int | None]] = [
        (tag, cursor.got, cursor.total)
        for tag, cursor in cursors.items()
        if cursor.is_incomplete and (cursor.done or not is_trial)
    ]
    if error_message and not lists:
        shop_cursor = cursors.get("")
        unread_tags = [tag for tag in shop_cursor.tags if tag not in cursors] if shop_cursor else []
        if shop_cursor and shop_cursor.done and unread_tags:
            lists = [(unread_tags[0], 0, shop_cursor.tags[unread_tags[0]])]
        else:
            lists = [("", shop_cursor.got, shop_cursor.total) if shop_cursor else ("", 0, None)]
    return [
        Shortfall(shop.id, shop.name, tag or None, review_count, total, cause)
        for tag, review_count, total in lists
    ]


@contextmanager
def show_crawl_progress(state: CrawlState) -> Iterator[Callable[[], None]]:
    """Yield a function that updates the progress display."""
    start_time = time.monotonic()
    with show_progress() as bars:
        task = bars.add_task("Shops", total=None)

        def update_progress() -> None:
            stars = " ".join(
                f"{star_rating}★{state.stars[star_rating]:,}" for star_rating in range(1, 6)
            )
            rate = state.pages / (time.monotonic() - start_time)
            bars.update(
                task,
                description=f"{stars}\n{state.photo_url_count:,} photos, {rate:.1f} pages/s, shops",
                completed=state.finished_shop_count,
                total=len(state.shops) or None,
            )

        yield update_progress
