"""Run the spider without a Twisted reactor, so that one process can crawl repeatedly."""

import asyncio
import logging
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

from scrapy.crawler import Crawler

from crawler.fetch import Fetcher
from crawler.pipeline import StorePipeline
from crawler.spider import ReviewSpider
from crawler.state import CrawlState

logging.getLogger("scrapy").addHandler(logging.NullHandler())

_MAX_PAGE_BYTES = 32_000_000
_TICK_SECONDS = 0.1
_MIDDLEWARES = "scrapy.downloadermiddlewares"


def run_spider(
    state: CrawlState,
    fetcher: Fetcher,
    *,
    concurrency: int,
    timeout: float,
    on_tick: Callable[[], None],
) -> None:
    """Run the event loop in a dedicated thread, since a notebook's thread already runs one."""
    interrupted = threading.Event()

    async def run_crawler() -> None:
        crawler = Crawler(ReviewSpider, _build_settings(state, timeout))
        crawl_task = asyncio.create_task(crawler.crawl_async(state, fetcher, concurrency))
        while not (await asyncio.wait([crawl_task], timeout=_TICK_SECONDS))[0]:
            if interrupted.is_set():
                await crawler.stop_async(mode="fast")
        crawl_task.result()

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(asyncio.run, run_crawler())
        try:
            while not wait([future], _TICK_SECONDS).done:
                on_tick()
        finally:
            interrupted.set()
        future.result()


def _build_settings(state: CrawlState, timeout: float) -> dict[str, object]:
    return {
        "TWISTED_REACTOR_ENABLED": False,
        "EXTENSIONS_BASE": {},  # one default extension listens on a port
        "SPIDER_MIDDLEWARES_BASE": {},
        "DOWNLOADER_MIDDLEWARES_BASE": {
            f"{_MIDDLEWARES}.downloadtimeout.DownloadTimeoutMiddleware": 350,
            f"{_MIDDLEWARES}.httpcompression.HttpCompressionMiddleware": 590,
            f"{_MIDDLEWARES}.httpproxy.HttpProxyMiddleware": 750,
        },
        "HTTPPROXY_ENABLED": state.site.base_url is None,
        "ITEM_PIPELINES": {StorePipeline: 0},
        "DOWNLOAD_TIMEOUT": timeout,
        "DOWNLOAD_MAXSIZE": _MAX_PAGE_BYTES,
        "DOWNLOAD_VERIFY_CERTIFICATES": True,
        "RESPONSE_MAX_ACTIVE_SIZE": 0,  # only a few requests are in flight at a time
        "LOG_VERSIONS": [],
    }
