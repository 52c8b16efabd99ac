"""The spider: crawls the city's listing, then up to `concurrency` shops at a time."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from typing import Any

from scrapy import Spider

from crawler.errors import PageError, StoppedError
from crawler.fetch import Fetcher
from crawler.listing import ListingCrawler
from crawler.pages import Shop
from crawler.pipeline import PageItem
from crawler.shop import ShopCrawler
from crawler.state import CrawlState
from mtcom.store.checkpoints import read_checkpoints

logger = logging.getLogger(__name__)

_MAX_CONSECUTIVE_FAILURES = 5


class ReviewSpider(Spider):
    """Reads lists with inline requests, and commits each page before requesting the next.

    The store alone therefore determines where to resume; Scrapy's scheduler queue has no state.
    """

    name = "reviews"

    def __init__(self, state: CrawlState, fetcher: Fetcher, concurrency: int) -> None:
        super().__init__()
        self.crawl_state = state
        self._fetcher = fetcher
        self._concurrency = concurrency
        self._failure_count = 0

    async def start(self) -> AsyncIterator[Any]:
        try:
            await self._crawl_shops()
        except Exception as error:  # Scrapy would log it and report a finished crawl
            self.crawl_state.failure = (
                error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            )
            await self.crawler.stop_async(mode="fast")
        return
        yield

    async def _crawl_shops(self) -> None:
        state = self.crawl_state
        await self._save_item(PageItem({"round": state.round}))
        if state.site.city:
            await ListingCrawler(state, self._fetcher, self._save_item).list_shops()
        # Previously failed shops go last, so that they cannot stop every run at the same point.
        failure_times = read_checkpoints(state.store, "stalled/")
        queue = iter(sorted(state.shops, key=lambda shop: failure_times.get(shop.id, 0)))
        async with asyncio.TaskGroup() as workers:
            for _ in range(self._concurrency):
                workers.create_task(self._run_worker(queue))
        ended_round = replace(state.round, ended=True, relist=state.listing_shortfall is not None)
        await self._save_item(PageItem({"round": ended_round}))

    async def _run_worker(self, queue: Iterator[Shop]) -> None:
        for shop in queue:
            try:
                await ShopCrawler(
                    self.crawl_state, self._fetcher, self._save_item, shop
                ).crawl_reviews()
                self._failure_count = 0
            except (PageError, StoppedError) as error:
                self.crawl_state.shop_errors[shop.id] = str(error)
                await self._save_item(PageItem({f"stalled/{shop.id}": time.time()}))
                if isinstance(error, StoppedError):
                    raise
                self._failure_count += 1
                if self._failure_count == _MAX_CONSECUTIVE_FAILURES:
                    raise StoppedError(
                        f"{self._failure_count} consecutive shops failed, the last because {error}."
                    ) from error
            self.crawl_state.finished_shop_count += 1

    async def _save_item(self, item: PageItem) -> None:
        """Await the pipeline directly: errors from a yielded item never reach the spider."""
        await self.crawler.engine.scraper.itemproc.process_item_async(item)
