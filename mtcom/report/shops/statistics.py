"""Query the collected reviews of one shop, or of all: counts, top terms and examples."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import orjson

from mtcom.records import GENERAL, Polarity
from mtcom.report.shops.urgent import UrgentMatch

_TERMS_PER_GROUP, _TERMS_PER_ASPECT, _EXAMPLES_PER_ASPECT = 3, 10, 2


@dataclass
class Group:
    """The statistics of a shop, a month or all reviews. `key` is the shop's index, or the month."""

    key: Any
    review_count: int = 0
    text_count: int = 0
    rating: float | None = None
    urgent_count: int = 0
    counts: dict[str, Counter[Polarity]] = field(default_factory=lambda: defaultdict(Counter))
    terms: dict[Polarity, list[tuple[str, int]]] = field(default_factory=lambda: defaultdict(list))


class Review(NamedTuple):
    shop: int
    day: str
    rating: float | None
    text: str
    urgent: list[UrgentMatch]

    @property
    def kinds(self) -> list[str]:
        return list(dict.fromkeys(match.kind for match in self.urgent))


class Example(NamedTuple):
    """A review, and the offsets of its term. They are equal if it has none."""

    review: Review
    start: int
    end: int


@dataclass
class Opinions:
    """An aspect's complaints or its praise: phrases with their review counts, and examples."""

    terms: list[tuple[str, int]] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)


class Statistics:
    """Queries on a `ReviewCollector`'s database, for the shop at index `shop` or, if None, all."""

    def __init__(self, database: sqlite3.Connection, shop: int | None = None) -> None:
        self._database, self._shop = database, shop
        self._condition = "TRUE" if shop is None else "shop = :shop"

    def compute_groups(self, key: Literal["shop", "month", "''"]) -> list[Group]:
        """Group by `key`. Shops come largest first, and months latest first."""
        order = "2 DESC, 1" if key == "shop" else "1 DESC"
        sizes = self._execute(
            f"""SELECT {key}, count(*), sum(has_text), avg(rating), sum(is_urgent) FROM reviews
            WHERE {self._condition} GROUP BY 1 ORDER BY {order}"""
        )
        groups = {row[0]: Group(*row) for row in sizes}
        for value, aspect, polarity, count in self._execute(
            f"""SELECT {key}, aspect, polarity, count(*) FROM opinions WHERE {self._condition}
            GROUP BY 1, 2, 3"""
        ):
            groups[value].counts[aspect][polarity] = count
        # Bare terms, and general phrases such as 不会再来, name no cause, so they rank last.
        for value, polarity, phrase, count in self._execute(
            f"""SELECT {key}, polarity, phrase, count(*) FROM terms
            WHERE {self._condition} AND (polarity = 'negative' OR {key != "month"}) GROUP BY 1, 2, 3
            ORDER BY max(has_opinion AND aspect != :general) DESC, 4 DESC, max(score) DESC, 3"""
        ):
            if len(terms := groups[value].terms[polarity]) < _TERMS_PER_GROUP:
                terms.append((phrase, count))
        return list(groups.values())

    def compute_opinions(self) -> dict[tuple[str, Polarity], Opinions]:
        """Return the top phrases of each aspect and polarity, with their best examples."""
        result: dict[tuple[str, Polarity], Opinions] = defaultdict(Opinions)
        # SQLite takes the bare columns from the row that has the maximum score.
        for aspect, polarity, phrase, count, _, review, start, end in self._execute(
            f"""SELECT aspect, polarity, phrase, count(*), max(score), review, start, end FROM terms
            WHERE {self._condition} GROUP BY 1, 2, 3
            ORDER BY sum(has_opinion) > 0 DESC, 4 DESC, 5 DESC, 3"""
        ):
            opinions = result[aspect, polarity]
            if len(opinions.terms) < _TERMS_PER_ASPECT:
                opinions.terms.append((phrase, count))
                if len(opinions.examples) < _EXAMPLES_PER_ASPECT:
                    example = Example(self._read_review(review), start, end)
                    if all(other.review != example.review for other in opinions.examples):
                        opinions.examples.append(example)
        for aspect, polarity, _, review in self._execute(
            f"SELECT aspect, polarity, max(score), review FROM opinions WHERE {self._condition} "
            "GROUP BY 1, 2"
        ):
            if not (examples := result[aspect, polarity].examples):
                examples.append(Example(self._read_review(review), 0, 0))
        return result

    def iter_urgent_reviews(self) -> Iterator[Review]:
        """Yield the urgent reviews, newest first and undated last."""
        for (review,) in self._execute(
            f"""SELECT review FROM reviews JOIN entries USING (review)
            WHERE {self._condition} AND reviews.is_urgent ORDER BY time DESC, review"""
        ).fetchall():
            yield self._read_review(review)

    def _execute(self, query: str) -> sqlite3.Cursor:
        return self._database.execute(query, {"shop": self._shop, "general": GENERAL})

    def _read_review(self, review: int) -> Review:
        query = "SELECT entry FROM entries WHERE review = ?"
        shop, day, rating, text, *_, urgent = orjson.loads(
            self._database.execute(query, (review,)).fetchone()[0]
        )
        return Review(shop, day, rating, text, [UrgentMatch(*match) for match in urgent])
