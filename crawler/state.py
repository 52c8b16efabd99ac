"""The options and progress of a crawl.

Checkpoint keys in the store:

    round                    the `Round`
    listing/CITY/FILTER/N    a listing's page, and the round that fetched it
    list/SHOP/TAG            a list's `Cursor`; TAG is empty for the unfiltered list
    seen/SHOP/TAG/N          the ids that a page added to that list
    stalled/SHOP             the time of the shop's last failure
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from crawler.pages import Shop
from crawler.site import Site
from mtcom.records import Review
from mtcom.store.checkpoints import read_checkpoint
from mtcom.store.connection import Store


@dataclass(frozen=True)
class Round:
    """One pass over all shops. It can span several runs, so that a refresh is resumable."""

    number: int = 0
    refresh: bool = False
    relist: bool = False  # ignore listing pages cached by earlier rounds
    ended: bool = True

    @classmethod
    def resume_or_start(cls, store: Store, refresh: bool) -> "Round":
        previous = cls(**read_checkpoint(store, "round") or {})
        if not previous.ended and previous.refresh == refresh:
            return previous
        return cls(
            previous.number + 1,
            refresh,
            refresh or (previous.ended and previous.relist),
            ended=False,
        )


@dataclass(frozen=True)
class Shortfall:
    """A shop's review list, or a city's listing, with fewer items than the site's total."""

    shop_id: str | None  # None for the listing
    shop_name: str | None
    tag: str | None
    got: int
    total: int | None  # None if no page was received
    cause: str


@dataclass
class CrawlState:
    store: Store
    site: Site
    round: Round
    shops: list[Shop]
    max_shops: int | None
    max_reviews: int | None
    pages: int = 0
    finished_shop_count: int = 0
    new_reviews: int = 0
    stars: Counter[int | None] = field(default_factory=Counter)  # of this run's reviews
    photo_url_count: int = 0
    untrusted_trial_tag_count: int = 0  # a trial checkpoints no tag list
    shop_errors: dict[str, str] = field(default_factory=dict)  # message by shop id
    listing_shortfall: Shortfall | None = None
    failure: Exception | None = None

    def count_reviews(self, reviews: Collection[Review]) -> None:
        self.stars.update(review.stars for review in reviews)
        self.photo_url_count += sum(len(review.photos) for review in reviews)
