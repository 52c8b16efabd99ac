"""Collect reviews and their findings in a temporary database, so that memory use is constant."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import batched, count

import orjson

from mtcom.privacy import mask_contacts
from mtcom.report.language import Translator
from mtcom.report.shops.changes import Change, ChangeDetector, select_significant
from mtcom.report.shops.findings import Findings, analyze_review
from mtcom.report.shops.periods import Comparison, Period
from mtcom.report.shops.statistics import Group, Statistics
from mtcom.report.shops.terms import OTHER_ASPECT, Row
from mtcom.report.shops.urgent import UrgentMatcher
from mtcom.taxonomy import Taxonomy

_FULL_EXAMPLE_LENGTH = 60  # characters; shorter examples get a lower score
_BATCH_ROWS = 256

# `entries` has each review as the page's script reads it, and includes the previous period. The
# other tables have only the selected period. An unknown month is "", and `score` ranks examples.
_SCHEMA = """
CREATE TABLE entries (review INTEGER PRIMARY KEY, time, is_urgent, entry);
CREATE TABLE reviews (review INTEGER PRIMARY KEY, shop, month, rating, has_text, is_urgent);
CREATE TABLE opinions (review, shop, month, aspect, polarity, score);
CREATE TABLE terms (review, shop, month, aspect, polarity, phrase, has_opinion, score, start, end);
"""


@dataclass
class Shop:
    """`key` is the shop's id, or else its name, and is "" if the input has neither."""

    index: int
    key: str
    name: str = ""


class ReviewCollector:
    """`urgent_phrases` is a taxonomy's `urgent` table. `period` is None if all days count."""

    def __init__(
        self,
        taxonomy: Taxonomy,
        urgent_phrases: Mapping[str, Sequence[str]],
        period: Period | None,
        comparison: Comparison | None,
    ) -> None:
        self.taxonomy, self.period, self.comparison = taxonomy, period, comparison
        self._matcher = UrgentMatcher(urgent_phrases)
        self._detector = comparison and ChangeDetector(comparison)
        self.shops: list[Shop] = []
        self._shops_by_key: dict[str, Shop] = {}
        self.repeat_count = self.urgent_count = self.entry_bytes = self.test_count = 0
        self.changes: list[Change] = []
        self._review_indices = count()
        self.term_sources: Counter[str | None] = Counter()
        self._pending: dict[str, list[tuple[object, ...]]] = defaultdict(list)  # by table
        self.database = sqlite3.connect("")  # a temporary file that has no name
        self.database.executescript(_SCHEMA)

    @cached_property
    def shop_groups(self) -> list[Group]:
        """Each shop's statistics. Like `total`, it is valid once all rows are recorded."""
        return Statistics(self.database).compute_groups("shop")

    @cached_property
    def total(self) -> Group:
        return next(iter(Statistics(self.database).compute_groups("''")), Group(""))

    @property
    def required_period(self) -> Period | None:
        """The days that `record_rows` needs: the period, and the one that it is compared to."""
        if not (self.period and self.comparison):
            return self.period
        return Period(min(self.period.first, self.comparison.previous.first), self.period.last)

    def close(self) -> None:
        self.database.close()

    def record_rows(self, rows: Iterable[Row]) -> Iterator[Row]:
        """Record `rows`, and yield those in the period, adding their `shop` key and `findings`.

        A row is as `predict` writes it, with its `day` and whether it `is_repeat`.
        """
        for batch in batched(rows, _BATCH_ROWS):
            for row in batch:
                row["shop"] = row["shop_id"] or row["shop_name"] or ""
                row["findings"] = findings = analyze_review(row, self.taxonomy, self._matcher)
                is_selected = not self.period or self.period.includes(row["day"])
                if row["is_repeat"]:
                    self.repeat_count += is_selected
                else:
                    self._add_review(row, findings, is_selected)
                if is_selected:
                    yield row
            for table, values in self._pending.items():
                placeholders = ",".join("?" * len(values[0]))
                self.database.executemany(f"INSERT INTO {table} VALUES ({placeholders})", values)
            self._pending.clear()
        for table in ("reviews", "opinions", "terms"):  # faster after the inserts than before
            self.database.execute(f"CREATE INDEX {table}_by_shop ON {table} (shop)")
        candidates = self._detector.list_candidates() if self._detector else []
        self.test_count, self.changes = len(candidates), select_significant(candidates)

    def get_aspect_names(self, translate: Translator) -> dict[str, str]:
        """Map each aspect id, and the pseudo-aspect of other terms, to its displayed name."""
        names = {aspect.id: translate.get_aspect_name(aspect) for aspect in self.taxonomy.aspects}
        return names | {OTHER_ASPECT: translate(OTHER_ASPECT)}

    def _add_review(self, row: Row, findings: Findings, is_selected: bool) -> None:
        shop, day, rating = self._register_shop(row), row["day"], row["rating"]
        if self._detector and day:
            self._detector.add_review(shop, day, rating, findings.opinions)
        review, is_urgent = next(self._review_indices), bool(findings.urgent)
        entry = orjson.dumps(
            [
                shop,
                day or "",
                rating,
                findings.text,
                findings.opinions,
                [(*term[:4], term.phrase) for term in findings.terms],
                list(map(tuple, findings.urgent)),
            ]
        )
        self.entry_bytes += len(entry)
        time = row["posted_at"] and row["posted_at"].timestamp()
        self._pending["entries"].append((review, time, is_urgent, entry))
        if not is_selected:
            return
        key = (review, shop, day.isoformat()[:7] if day else "")
        self._pending["reviews"].append((*key, rating, bool(findings.text.strip()), is_urgent))
        self.urgent_count += is_urgent
        self.term_sources[findings.term_source] += 1
        length_bonus = min(len(findings.text) / _FULL_EXAMPLE_LENGTH, 1) / 4
        confidences = {label["aspect"]: label["confidence"] for label in row["labels"]}
        for aspect, polarity in findings.opinions.items():
            score = confidences.get(aspect, 0) + length_bonus
            self._pending["opinions"].append((*key, aspect, polarity, score))
        for start, end, aspect, polarity, confidence, phrase, has_opinion in findings.terms:
            self._pending["terms"].append(
                (*key, aspect, polarity, phrase, has_opinion, confidence + length_bonus, start, end)
            )

    def _register_shop(self, row: Row) -> int:
        if not (shop := self._shops_by_key.get(row["shop"])):
            shop = self._shops_by_key[row["shop"]] = Shop(len(self.shops), row["shop"])
            self.shops.append(shop)
        if row["shop_name"] and not shop.name:
            shop.name = mask_contacts(row["shop_name"])
        return shop.index
