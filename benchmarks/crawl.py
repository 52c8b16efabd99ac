"""Measure the crawl's page rate and memory against a bare Scrapy spider that stores nothing.

A loopback site serves pre-rendered pages of generated reviews: 500 per shop, each with three photo
URLs and no tags. Both crawlers read the same pages with no delay, and are timed as entire
processes, best of `--repeats`. The bare spider uses Scrapy's defaults without cookies and logging,
and runs on both of Scrapy's event loops. A run on 10% of the reviews shows whether memory is
constant.
"""

import argparse
import sys
import tempfile
from dataclasses import replace

from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table
from crawler.sample.protocol import REVIEWS_PATH, MeituanSite, SiteShop
from crawler.sample.reviews import generate_shops
from crawler.sample.server import SiteRequest, SiteResponse, serve_http

SHOP_SIZE = 500


def compare_crawlers(shops, rows, repeats):
    site, pages, request_log = MeituanSite(shops, max_page_size=rows), {}, []

    def handle_request(request):
        if request.path != REVIEWS_PATH:
            return SiteResponse(status=404)
        request_log.append(1)
        return pages[request.query["id"], request.query["offset"]]

    def measure_mtcom(url):
        with tempfile.TemporaryDirectory() as directory:
            options = ["--base-url", url, "--delay", 0, "--no-photos", "--workspace", directory]
            return measure_command(
                [MTCOM_EXECUTABLE, "crawl", "--shop", *(shop.id for shop in shops), *options]
            )

    def measure_bare(url, loop):
        return measure_command(
            [sys.executable, "-m", "benchmarks.crawl_bare", url, len(shops), loop]
        )

    with serve_http(handle_request) as url:
        for shop in shops:
            for offset in range(0, len(shop.reviews), rows):
                query = {"id": str(shop.id), "offset": str(offset), "pageSize": "100"}
                pages[query["id"], query["offset"]] = site(
                    SiteRequest(url, REVIEWS_PATH, query, {})
                )
        runs = [
            (measure_mtcom(url), measure_bare(url, "twisted"), measure_bare(url, "asyncio"))
            for _ in range(repeats)
        ]
    if len(request_log) != 3 * repeats * len(pages):
        raise SystemExit("The crawlers did not read the same pages.")
    best = [min(measurement) for measurement in zip(*runs, strict=True)]
    return [
        f"{sum(len(shop.reviews) for shop in shops):,}",
        rows,
        *(f"{len(pages) / measurement.seconds:.0f}" for measurement in best),
        *(f"{measurement.seconds / best[0].seconds:.0%}" for measurement in best[1:]),
        f"{best[0].megabytes:.0f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=100_000)
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 100], help="rows per page")
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    reviews = [
        replace(review, tags=(), photos=tuple(f"{review.id}-{index}.jpg" for index in range(3)))
        for shop in generate_shops(options.reviews)
        for review in shop.reviews
    ]
    shops = [
        SiteShop(shop_id, "", reviews[start : start + SHOP_SIZE])
        for shop_id, start in enumerate(range(0, len(reviews), SHOP_SIZE), 1)
    ]
    header = ["Reviews", "Rows a page", "mtcom pages/s", "Bare, Twisted", "Bare, asyncio"]
    header += ["Of Twisted", "Of asyncio", "mtcom MB"]
    sizes = (max(1, len(shops) // 10), len(shops))
    print_table(
        header,
        (
            compare_crawlers(shops[:size], rows, options.repeats)
            for rows in options.rows
            for size in sizes
        ),
    )


if __name__ == "__main__":
    main()
