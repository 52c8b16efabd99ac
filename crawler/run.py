"""Crawl a city or some shops into the store."""

import logging
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, cast
from urllib.parse import urlsplit

from filelock import FileLock, Timeout

from crawler.cookies import Cookie, build_cookie_header, read_cookies
from crawler.engine import run_spider
from crawler.errors import BlockedError, StoppedError
from crawler.fetch import Fetcher
from crawler.pages import Shop
from crawler.profile import load_profile
from crawler.site import Site
from crawler.state import CrawlState, Round
from crawler.summary import CrawlSummary, show_crawl_progress, summarize_crawl
from mtcom.errors import IncompleteError, UserError
from mtcom.store.database import open_store
from mtcom.workspace import StrPath, Workspace

if TYPE_CHECKING:
    from crawler.photos.download import PhotoSummary

logger = logging.getLogger(__name__)

_CONCURRENCY = 4  # when `delay` is 0; otherwise one request is in flight
_PHOTO_DELAY = 0.1
_RESUME_HINT = "Collected data is saved. Run the same `mtcom crawl` command again to continue."


def crawl(
    *,
    city: str | None = None,
    shops: Iterable[str | int] | str | int = (),
    base_url: str | None = None,
    delay: float = 1.0,
    cookies: StrPath | None = None,
    site: StrPath | None = None,
    photos: bool = True,
    refresh: bool = False,
    max_shops: int | None = None,
    max_reviews: int | None = None,
    timeout: float = 20.0,
    workspace: StrPath | None = None,
) -> CrawlSummary:
    """Collect the reviews, tags and photos of `city` or of `shops`, given as ids or URLs.

    A repeated call resumes the crawl; with `refresh`, it also fetches new shops and reviews.
    `max_reviews` applies per shop. Raises `IncompleteError` after a block, or if fewer items than
    the site's totals were collected.
    """
    _validate_limits(delay, timeout, max_shops, max_reviews)
    target_site = Site(load_profile(site), city and city.strip().lower(), base_url)
    shop_references = [shops] if isinstance(shops, str | int) else shops
    shop_ids = list(
        dict.fromkeys(target_site.parse_shop_id(str(shop)) for shop in shop_references)
    )[:max_shops]
    if bool(city) == bool(shop_ids):
        raise UserError("Pass either --city CODE or --shop ID, such as `mtcom crawl --city wh`.")
    fetcher = Fetcher(target_site, delay, _load_cookies(target_site, cookies))
    resolved_workspace = Workspace.from_path(workspace)
    with (
        open_store(resolved_workspace, create=True) as store,
        _acquire_crawl_lock(resolved_workspace),
    ):
        current_round = Round.resume_or_start(store, refresh)
        state = CrawlState(
            store, target_site, current_round, [*map(Shop, shop_ids)], max_shops, max_reviews
        )
        with show_crawl_progress(state) as update_progress:
            concurrency = 1 if delay else _CONCURRENCY
            try:
                run_spider(
                    state,
                    fetcher,
                    concurrency=concurrency,
                    timeout=timeout,
                    on_tick=update_progress,
                )
            except KeyboardInterrupt:
                logger.warning("Interrupted. %s", _RESUME_HINT)
                raise
        if state.failure and not isinstance(state.failure, StoppedError):
            raise state.failure
        summary = summarize_crawl(state)
    if summary.untrusted_tags:
        logger.warning(
            "The site seems to ignore the tag filter: %d tag lists had a total far from the tag's "
            "count, and tagged no review.",
            summary.untrusted_tags,
        )
    if state.failure:
        raise IncompleteError(f"{_format_failure(state.failure)} {_RESUME_HINT}", summary)
    error_messages = [_format_shortfalls(summary, city)] if summary.shortfalls else []
    if photos:
        try:
            summary = replace(summary, photos=_download_photos(state, delay))
        except IncompleteError as error:
            summary = replace(summary, photos=cast("PhotoSummary | None", error.summary))
            error_messages.append(str(error))
    if error_messages:
        raise IncompleteError("\n".join(error_messages), summary)
    return summary


def _validate_limits(delay: float, timeout: float, *limits: int | None) -> None:
    if not (0 <= delay < math.inf and 0 < timeout < math.inf):
        raise UserError(
            f"--delay must be 0 or more, and --timeout above 0; found {delay} and {timeout}."
        )
    if any(limit is not None and limit < 1 for limit in limits):
        raise UserError("--max-shops and --max-reviews must be 1 or more.")


def _load_cookies(site: Site, path: StrPath | None) -> list[Cookie]:
    if path is None:
        return []
    cookies = read_cookies(Path(path).expanduser())
    url = site.build_reviews_url("", "", 0)
    if not build_cookie_header(cookies, url):
        logger.warning("%s contains no unexpired cookie for %s", path, urlsplit(url).hostname)
    return cookies


@contextmanager
def _acquire_crawl_lock(workspace: Workspace) -> Iterator[None]:
    """Serialise crawls: two would fetch the same pages, at twice the configured rate."""
    lock = FileLock(workspace.root / ".crawl.lock")
    try:
        acquired_lock = lock.acquire(timeout=0)
    except Timeout:
        logger.info("Waiting for another crawl in this workspace to finish")
        acquired_lock = lock.acquire()
    with acquired_lock:
        yield


def _download_photos(state: CrawlState, delay: float) -> "PhotoSummary":
    from crawler.photos.download import download_photos

    base_url = state.site.base_url
    return download_photos(
        shops=[shop.id for shop in state.shops],
        delay=min(delay, _PHOTO_DELAY),
        allow_hosts=[urlsplit(base_url).hostname or ""] if base_url else [],
        workspace=state.store.workspace.root,
    )


def _format_failure(failure: Exception) -> str:
    if not isinstance(failure, BlockedError):
        return str(failure)
    return (
        f"The site blocked the crawl with {failure}. mtcom does not bypass blocks: wait, raise "
        "--delay, or open the site in your browser and pass its cookies with --cookies; or save "
        "the pages there as a HAR file for `mtcom import`."
    )


def _format_shortfalls(summary: CrawlSummary, city: str | None) -> str:
    first = summary.shortfalls[0]
    source = f"shop {first.shop_id}" if first.shop_id else f"the listing of {city}"
    other_count = len(summary.shortfalls) - 1
    return (
        f"The crawl collected fewer items than the site's totals from {source} ({first.cause})"
        f"{f' and {other_count} more, as listed' if other_count else ''}. {_RESUME_HINT}"
    )
