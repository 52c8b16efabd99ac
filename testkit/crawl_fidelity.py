"""Crawl a dump of real reviews served on loopback, and compare the store with the dump."""

import random
import subprocess
import sysconfig
import tempfile
from collections import Counter
from datetime import timedelta
from pathlib import Path

from python_calamine import CalamineWorkbook

from crawler.sample.protocol import MeituanSite, SiteReview, SiteShop
from crawler.sample.server import serve_http
from mtcom.photos import prepare_photo
from mtcom.privacy import mask_contacts
from mtcom.store.database import open_store
from mtcom.store.rows import EPOCH, read_reviews
from mtcom.workspace import Workspace

SHOP_COLUMN, STAR_COLUMN, TEXT_COLUMN, TIME_COLUMN = (
    "评论店铺",
    "评论用户星级",
    "评论用户内容",
    "评论时间",
)
TAGS = ["味道赞", "服务热情", "上菜快", "回头客", "分量少", "价格实惠", "环境优雅", "朋友聚餐"]


def read_shops(dump_path, photo_names, limit):
    header, *rows = (
        CalamineWorkbook.from_path(dump_path)
        .get_sheet_by_index(0, load_merged_cells=False)
        .to_python()
    )
    rng, shops = random.Random(0), {}
    for row_index, cells in enumerate(rows[:: -(-len(rows) // limit) if limit else 1]):
        row = dict(zip(header, cells, strict=True))
        shop = shops.setdefault(
            row[SHOP_COLUMN], SiteShop(int(row[SHOP_COLUMN]), f"店{len(shops)}")
        )
        tags = tuple(sorted(rng.sample(TAGS, rng.randrange(3))))
        photos = tuple(rng.sample(photo_names, rng.randrange(4)))
        star, timestamp = int(row[STAR_COLUMN]), int(row[TIME_COLUMN])
        shop.reviews.append(
            SiteReview(2**31 + row_index, row[TEXT_COLUMN], star, timestamp, tags, photos)
        )
    return list(shops.values())


def measure_crawl_fidelity(dump_path, photo_directory, limit=None):
    """Return counts by name: served, stored, lost, repeated, changed, masked and photos."""
    files = {path.name: path.read_bytes() for path in sorted(photo_directory.glob("*.jpg"))}
    shops = read_shops(dump_path, list(files), limit)
    with (
        tempfile.TemporaryDirectory() as directory,
        serve_http(MeituanSite(shops, files.get)) as url,
    ):
        options = ["--base-url", url, "--delay", "0", "--workspace", directory]
        command = [Path(sysconfig.get_path("scripts"), "mtcom"), "crawl", "--city", "wh", *options]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == 0, result.stderr
        workspace = Workspace.from_path(directory)
        with open_store(workspace) as store:
            stored = list(read_reviews(store))
            rows = store.connection.execute("SELECT key, sha256 FROM photos WHERE sha256 NOT NULL")
            photos = {key: workspace.get_photo_path(sha256).read_bytes() for key, sha256 in rows}
    actual = {
        review.review_id: (
            *(
                review.shop_id,
                review.shop_name,
                review.text,
                review.rating,
                review.posted_at,
                review.tags,
            ),
            [photos.get(key) for key in review.photos],
        )
        for review in stored
    }
    prepared = {name: prepare_photo(data).jpeg for name, data in files.items()}
    counts = Counter(served=0, stored=len(stored), lost=0, repeated=0, changed=0, masked=0)
    for shop in shops:
        for review in shop.reviews:
            text, timestamp = (
                mask_contacts(review.text),
                EPOCH + timedelta(milliseconds=review.time),
            )
            jpegs = [prepared[name] for name in review.photos]
            expected = (
                str(shop.id),
                shop.name,
                text,
                review.star / 10,
                timestamp,
                review.tags,
                jpegs,
            )
            counts["served"] += 1
            counts["lost"] += str(review.id) not in actual
            counts["changed"] += actual.get(str(review.id), expected) != expected
            counts["masked"] += text != review.text
    counts["repeated"] = len(stored) - (counts["served"] - counts["lost"])
    return {**counts, "photos": len(photos)}
