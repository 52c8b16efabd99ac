"""The records that pass between packages, and their Arrow schemas."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import pyarrow as pa

Polarity = Literal["negative", "neutral", "positive", "not_mentioned"]
Source = Literal["human", "corpus", "score", "tag", "model", "heading", "lexicon", "star"]
Split = Literal["train", "validation", "test"]
LabelRule = Literal["evidence", "paper"]

POLARITIES: tuple[Polarity, ...] = get_args(Polarity)
SOURCES: tuple[Source, ...] = get_args(Source)  # strongest first
GOLD_SOURCES: tuple[Source, ...] = ("human", "corpus")  # all others are weak
SPLITS: tuple[Split, ...] = get_args(Split)
GENERAL = "general"  # the aspect that a review's overall rating refers to


def round_to_stars(rating: float) -> int:
    """Round a `rating` of 0.5 to 5 half up."""
    return int(rating + 0.5)


def get_star_polarity(stars: int) -> Polarity:
    return "negative" if stars < 3 else "neutral" if stars == 3 else "positive"


def aggregate_polarities(polarities: Iterable[Polarity]) -> Polarity:
    """Return the sign of the sum of the mentioned `polarities`, or `not_mentioned` if none."""
    signs = [
        POLARITIES.index(polarity) - 1 for polarity in polarities if polarity != "not_mentioned"
    ]
    if not signs:
        return "not_mentioned"
    return "negative" if sum(signs) < 0 else "positive" if sum(signs) > 0 else "neutral"


@dataclass(frozen=True, slots=True)
class Label:
    """One review's sentiment on one aspect."""

    aspect: str
    stars: int | None
    polarity: Polarity
    source: Source


@dataclass(frozen=True, slots=True)
class Span:
    """A term in a review's text, in code points with `end` exclusive."""

    start: int
    end: int
    aspect: str | None
    polarity: Polarity
    source: Source


@dataclass(frozen=True, slots=True)
class Score:
    """A reviewer's sub-score from 0.5 to 5, with the site's `name` for it."""

    name: str
    rating: float


@dataclass(frozen=True, slots=True, kw_only=True)
class Review:
    """A review as read from its source. Weak labels are derived at build time and never stored.

    `review_id` is None if the source has none; the store then derives one. `photos` contains keys
    of the store's photo table: URLs, or `file:<hash>` for photos imported from disk. `labels` and
    `spans` come from a corpus or from another dataset, so they may have any source. `split` is set
    for rows of a published benchmark.
    """

    review_id: str | None = None
    shop_id: str | None = None
    shop_name: str | None = None
    text: str = ""
    rating: float | None = None
    posted_at: datetime | None = None
    tags: tuple[str, ...] = ()
    photos: tuple[str, ...] = ()
    scores: tuple[Score, ...] = ()
    labels: tuple[Label, ...] = ()
    spans: tuple[Span, ...] = ()
    spans_complete: bool = False
    split: Split | None = None

    @property
    def stars(self) -> int | None:
        return None if self.rating is None else round_to_stars(self.rating)


@dataclass(frozen=True, slots=True)
class Answer:
    """One annotator's annotation of one review. `spans` is None if they did not annotate terms."""

    annotator: str
    seconds: float | None
    labels: tuple[Label, ...]
    spans: tuple[Span, ...] | None
    updated_at: str = ""  # ISO 8601 in UTC; empty if unknown
    ground_truth: bool = False  # marked so in Label Studio; it then outranks other answers


@dataclass(frozen=True, slots=True)
class Task:
    """A review's Label Studio task. `key` is unique across servers.

    `project` is None if the task is known only from an export file.
    """

    key: str
    review: int  # the review's row id in the store
    project: str | None
    id: int
    updated_at: str  # ISO 8601 in UTC, so that string order is chronological
    answers: tuple[Answer, ...]


@dataclass(frozen=True, slots=True)
class Consensus:
    """The annotators' consensus on one review.

    `disputed` lists the aspects with a tied vote, which stay unlabelled. `spans` are the terms with
    a majority. `spans_complete` is true if terms were annotated and none had a tied vote.
    """

    labels: tuple[Label, ...] = ()
    disputed: tuple[str, ...] = ()
    spans: tuple[Span, ...] = ()
    spans_complete: bool = False


@dataclass(frozen=True, slots=True)
class Photo:
    """A stored photo: a downscaled JPEG without metadata.

    `fingerprint` is a signed 64-bit perceptual hash, within Hamming distance
    `MAX_DUPLICATE_PHOTO_DISTANCE` of the hash of a re-encoded or resized copy. It is None for an
    image with too little detail.
    """

    jpeg: bytes
    sha256: str
    fingerprint: int | None


MAX_DUPLICATE_PHOTO_DISTANCE = 4

_TIMESTAMP = pa.timestamp("ms", tz="UTC")
_STRINGS = pa.list_(pa.string())
LABEL_TYPE = pa.struct(
    {"aspect": pa.string(), "stars": pa.int8(), "polarity": pa.string(), "source": pa.string()}
)
SPAN_TYPE = pa.struct(
    {
        "start": pa.int32(),
        "end": pa.int32(),
        "aspect": pa.string(),
        "polarity": pa.string(),
        "source": pa.string(),
    }
)

REVIEW_SCHEMA = pa.schema(
    {
        "review_id": pa.string(),
        "shop_id": pa.string(),
        "shop_name": pa.string(),
        "text": pa.string(),
        "rating": pa.float64(),
        "posted_at": _TIMESTAMP,
        "tags": _STRINGS,
        "photos": _STRINGS,
        "scores": pa.list_(pa.struct({"name": pa.string(), "rating": pa.float64()})),
        "labels": pa.list_(LABEL_TYPE),
        "spans": pa.list_(SPAN_TYPE),
        "spans_complete": pa.bool_(),
        "split": pa.string(),
    }
)
"""The Arrow schema of `Review`."""

DATASET_SCHEMA = pa.schema(
    {
        "review_id": pa.string(),
        "group_id": pa.string(),
        "shop_id": pa.string(),
        "shop_name": pa.string(),
        "text": pa.string(),
        "rating": pa.float64(),
        "stars": pa.int8(),
        "posted_at": _TIMESTAMP,
        "tags": _STRINGS,
        "photos": pa.list_(pa.struct({"bytes": pa.binary(), "path": pa.string()})),
        "labels": pa.list_(LABEL_TYPE),
        "spans": pa.list_(SPAN_TYPE),
        "spans_complete": pa.bool_(),
    }
)
"""A row of the dataset's Parquet files."""

_ANSWER_TYPE = pa.struct(
    {
        "annotator": pa.string(),
        "seconds": pa.float64(),
        "labels": pa.list_(LABEL_TYPE),
        "spans": pa.list_(SPAN_TYPE),
    }
)
HUMAN_SCHEMA = pa.schema(
    {
        "review_id": pa.string(),
        "text": pa.string(),
        "labels": pa.list_(LABEL_TYPE),
        "disputed": _STRINGS,
        "spans": pa.list_(SPAN_TYPE),
        "spans_complete": pa.bool_(),
        "answers": pa.list_(_ANSWER_TYPE),
    }
)
"""A review's consensus, with the answers that it was computed from."""
