"""`write_shop_page`: select the statistics that fit in a page, and render the template."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

from mtcom.privacy import mask_contacts
from mtcom.progress import show_status
from mtcom.records import Polarity
from mtcom.report.language import Translator
from mtcom.report.rendering import write_page
from mtcom.report.shops.changes import MAX_LOW_RATING, MIN_REVIEW_COUNT
from mtcom.report.shops.collector import ReviewCollector
from mtcom.report.shops.periods import get_month_index, get_month_start
from mtcom.report.shops.statistics import Example, Group, Opinions, Review, Statistics

MAX_SHOPS = 5000
MAX_VIEW_ITEMS = 12_000  # months, aspects and reviews in the shops' views, at about 1 kB each
MAX_ENTRY_BYTES = 40_000_000  # of the reviews that counts open
_MAX_URGENT_OVERALL, _MAX_URGENT_PER_SHOP = 1000, 5  # the script opens the rest
_CHART_MONTHS = 24
_EXCERPT_BEFORE, _EXCERPT_AFTER = 20, 50  # Chinese characters around an example's term
_CLAUSE_END = re.compile(r"[，。！？；,.!?;\s]+")


class RunSummary(NamedTuple):
    """The run that answered. `corpus` names the gold labels; None is its validation split."""

    name: str
    gold_macro_f1: float | None = None
    corpus: str | None = None


class View(NamedTuple):
    """One shop, or all shops."""

    total: Group
    urgent: list[Review]
    months: list[Group]  # latest first, and undated last
    chart_months: list[tuple[str, Group | None]]  # consecutive, and earliest first
    aspects: list[str]  # by decreasing complaints
    opinions: dict[tuple[str, Polarity], Opinions]

    @property
    def item_count(self) -> int:
        return 1 + len(self.urgent) + len(self.months) + 6 * len(self.aspects)


@show_status("Writing the page")
def write_shop_page(
    path: Path,
    collector: ReviewCollector,
    file_names: Sequence[str],
    run: RunSummary,
    translate: Translator,
) -> None:
    statistics = Statistics(collector.database)
    overall = _build_view(statistics, collector.total, _MAX_URGENT_OVERALL)
    shops = collector.shop_groups
    views: dict[int, View] = {}
    item_count = 0
    for shop in shops[:MAX_SHOPS] if len(shops) > 1 else ():
        view = _build_view(Statistics(collector.database, shop.key), shop, _MAX_URGENT_PER_SHOP)
        views[shop.key] = view
        if (item_count := item_count + view.item_count) >= MAX_VIEW_ITEMS:
            break
    aspect_names = collector.get_aspect_names(translate)
    context = {
        "file_names": file_names,
        "run": run,
        "collector": collector,
        "overall": overall,
        "shops": shops[:MAX_SHOPS],
        "shop_count": len(shops),
        "shop_names": _get_shop_names(collector, translate),
        "views": views,
        "aspect_names": aspect_names,
        "aspects": [aspect for aspect in aspect_names if aspect in overall.total.counts],
        "min_review_count": MIN_REVIEW_COUNT,
        "max_low_rating": MAX_LOW_RATING,
        "split_excerpt": _split_excerpt,
        "is_truncated": collector.entry_bytes > MAX_ENTRY_BYTES,
        "entry_chunks": _iter_entry_chunks(collector),
    }
    styles = ["page.css", "shops/page.css"]
    write_page(path, "shops/page.html.jinja", styles, "shops/page.js", translate, context)


def _build_view(statistics: Statistics, total: Group, max_urgent_count: int) -> View:
    months, opinions = statistics.compute_groups("month"), statistics.compute_opinions()
    aspects = sorted(
        dict.fromkeys(aspect for aspect, _ in opinions),
        key=lambda aspect: -total.counts.get(aspect, Counter())["negative"],
    )
    urgent = list(islice(statistics.iter_urgent_reviews(), max_urgent_count))
    return View(total, urgent, months, _list_chart_months(months), aspects, opinions)


def _list_chart_months(months: Sequence[Group]) -> list[tuple[str, Group | None]]:
    groups = {group.key: group for group in months if group.key}
    if not groups:
        return []
    first, last = (
        get_month_index(date.fromisoformat(f"{month}-01")) for month in (min(groups), max(groups))
    )
    starts = map(get_month_start, range(first, last + 1)[-_CHART_MONTHS:])
    return [(month, groups.get(month)) for month in (day.isoformat()[:7] for day in starts)]


def _get_shop_names(collector: ReviewCollector, translate: Translator) -> list[str]:
    """Return each shop's displayed name, by index. Shops with equal names also show their ids."""
    name_counts = Counter(shop.name for shop in collector.shops)
    return [
        f"{shop.name} ({shop.key})"
        if shop.name and name_counts[shop.name] > 1 and mask_contacts(shop.key) != shop.name
        else shop.name or shop.key or translate("No shop given")
        for shop in collector.shops
    ]


def _split_excerpt(example: Example) -> tuple[str, str, str]:
    """Return the text before the example's term, the term, and the text after it."""
    text, start, end = example.review.text, example.start, example.end
    scale = 3 if len(text.encode()) < 2 * len(text) else 1  # Latin script needs more characters
    first = max(start - _EXCERPT_BEFORE * scale, 0)
    if first and (clause_end := _CLAUSE_END.search(text, first, start)):
        first = clause_end.end()
    last = end + (_EXCERPT_AFTER if end else _EXCERPT_BEFORE + _EXCERPT_AFTER) * scale
    return (
        "…" * (first > 0) + text[first:start],
        text[start:end],
        text[end:last] + "…" * (last < len(text)),
    )


def _iter_entry_chunks(collector: ReviewCollector) -> Iterator[str]:
    """Yield JSON Lines of the newest reviews and all urgent ones, safe in a script element."""
    byte_count = 0
    cursor = collector.database.execute(
        "SELECT is_urgent, entry FROM entries ORDER BY time DESC, review"
    )
    for batch in batched(cursor, 1000):
        lines = []
        for is_urgent, entry in batch:
            byte_count += len(entry)
            if is_urgent or byte_count <= MAX_ENTRY_BYTES:
                lines.append(entry + b"\n")
        yield b"".join(lines).replace(b"<", rb"\u003c").decode()
