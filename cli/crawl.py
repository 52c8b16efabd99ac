"""`mtcom crawl`."""

import gc
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.shared import JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from crawler.state import Shortfall
    from crawler.summary import CrawlSummary


def crawl_site(
    extra_shops: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="ID")] = None,
    city: Annotated[
        str | None, typer.Option(metavar="CODE", help="A city, such as wh for wh.meituan.com.")
    ] = None,
    shop: Annotated[
        list[str] | None, typer.Option(metavar="ID...", help="Shop IDs or URLs.")
    ] = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Send every page request here instead.")
    ] = None,
    delay: Annotated[
        float, typer.Option(metavar="SECONDS", help="Delay between page requests.")
    ] = 1.0,
    cookies: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A browser's cookies.txt.")
    ] = None,
    site: Annotated[
        str, typer.Option(metavar="PROFILE", help="meishi, ptapi, or a custom TOML file.")
    ] = "meishi",
    photos: Annotated[bool, typer.Option(help="Download the photos after the pages.")] = True,
    refresh: Annotated[
        bool, typer.Option("--refresh", help="Also check for new shops and reviews.")
    ] = False,
    max_shops: Annotated[
        int | None, typer.Option(metavar="N", help="Crawl only the first N shops.")
    ] = None,
    max_reviews: Annotated[
        int | None, typer.Option(metavar="N", help="Crawl only each shop's newest N reviews.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="Timeout per request.")] = 20.0,
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Collect reviews, tags and photos into the store. Rerun to resume."""
    # Scrapy's modules are never freed; scanning them in GC would take 25% of a fast crawl's time.
    gc.disable()
    from crawler import run

    gc.freeze()
    gc.enable()
    shops = [
        shop_id
        for argument in (shop or []) + (extra_shops or [])
        for shop_id in _split_shop_ids(argument)
    ]
    run_and_print(
        lambda: run.crawl(
            city=city,
            shops=shops,
            base_url=base_url,
            delay=delay,
            cookies=cookies,
            site=site,
            photos=photos,
            refresh=refresh,
            max_shops=max_shops,
            max_reviews=max_reviews,
            timeout=timeout,
            workspace=workspace,
        ),
        _render_summary,
        as_json,
    )


def _split_shop_ids(shops: str) -> list[str]:
    return [shops] if "/" in shops else shops.replace("，", " ").replace(",", " ").split()


def _render_summary(summary: "CrawlSummary") -> str:
    lines = [
        f"Shops: {summary.shops - summary.shops_unreached:,} of {summary.shops:,} reached. "
        f"Their reviews: {summary.reviews:,} of {summary.site_total:,}.",
        f"This run: {summary.pages:,} pages, {summary.new_reviews:,} new reviews.",
    ]
    lines += map(_render_shortfall, summary.shortfalls)
    if photos := summary.photos:
        lines.append(
            f"Photos: {photos.downloaded:,} downloaded, {photos.failed:,} failed, "
            f"{photos.missing:,} missing, {photos.stored:,} in the store."
        )
    if not summary.pages and not summary.shortfalls and not summary.shops_unreached:
        lines.append("Add --refresh to look for new reviews.")
    return "\n".join(lines)


def _render_shortfall(shortfall: "Shortfall") -> str:
    location = (
        f"Shop {shortfall.shop_id} {shortfall.shop_name or ''}".strip()
        if shortfall.shop_id
        else "Listing"
    )
    total = "?" if shortfall.total is None else f"{shortfall.total:,}"
    tag = f", tag {shortfall.tag}" if shortfall.tag else ""
    return (
        f"  {location}{tag}: {shortfall.got:,} of {total} "
        f"{'reviews' if shortfall.shop_id else 'shops'} ({shortfall.cause})"
    )
