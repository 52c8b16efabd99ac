"""The baseline for `benchmarks.crawl`: a Scrapy spider that parses each page and stores nothing.

Arguments: the site's URL, the shop count, and `twisted` or `asyncio`.
"""

import sys

from scrapy import Request, Spider
from scrapy.crawler import AsyncCrawlerProcess


class BareSpider(Spider):
    name = "bare"

    async def start(self):
        for shop_id in range(1, self.shop_count + 1):
            yield self.build_request(shop_id, 0)

    def build_request(self, shop_id, offset):
        query = f"id={shop_id}&offset={offset}&pageSize=100"
        url = f"{self.url}/meishi/api/poi/getMerchantComment?{query}"
        return Request(url, cb_kwargs={"shop_id": shop_id, "offset": offset})

    def parse(self, response, shop_id, offset):
        data = response.json()["data"]
        offset += len(data["comments"])
        if offset < data["total"]:
            yield self.build_request(shop_id, offset)


if __name__ == "__main__":
    url, shop_count, loop = sys.argv[1:]
    process = AsyncCrawlerProcess(
        {
            "LOG_LEVEL": "ERROR",
            "TWISTED_REACTOR_ENABLED": loop == "twisted",
            "TELNETCONSOLE_ENABLED": False,
            "REMOTE_CONTROL_ENABLED": False,
            "COOKIES_ENABLED": False,
        }
    )
    process.crawl(BareSpider, url=url, shop_count=int(shop_count))
    process.start()
