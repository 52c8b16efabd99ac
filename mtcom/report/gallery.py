"""Select the gallery's reviews, and read only the row groups that contain them."""

import base64
import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

from PIL import ImageOps

from mtcom.dataset import Dataset, open_shard, read_row_group
from mtcom.photos import open_photo
from mtcom.records import SPLITS, Label, Span, Split
from mtcom.report.statistics import MAX_GALLERY_REVIEWS, DatasetStatistics

_MAX_THUMBNAILS = 3
_THUMBNAIL_SIZE = 160
_MAX_CHARACTERS = 1000


@dataclass(frozen=True)
class Card:
    review_id: str
    split: Split
    shop: str | None
    stars: int | None
    segments: list[tuple[str, Span | None]]  # the text, split at term boundaries
    tags: list[str]
    labels: list[Label]  # mentioned aspects only
    thumbnails: list[str]  # base64-encoded JPEGs
    photo_count: int


def build_gallery_cards(dataset: Dataset, statistics: DatasetStatistics) -> list[Card]:
    """Sample the strata round-robin, so that rare ones appear; reviews with photos come first."""
    queues = [rows[True] + rows[False] for rows in statistics.examples.values()]
    interleaved = (row for row in chain.from_iterable(zip_longest(*queues)) if row is not None)
    selected_rows = sorted(list(dict.fromkeys(interleaved))[:MAX_GALLERY_REVIEWS])
    cards = list(_read_cards(dataset, selected_rows))
    return sorted(cards, key=lambda card: not card.photo_count)


def _read_cards(dataset: Dataset, rows: Sequence[int]) -> Iterator[Card]:
    end = 0
    shards = [(split, path) for split in SPLITS for path in dataset.files(split)]
    for split, path in shards:
        with open_shard(path) as file:
            for group_index in range(file.num_row_groups):
                start, end = end, end + file.metadata.row_group(group_index).num_rows
                if local_indices := [row - start for row in rows if start <= row < end]:
                    for row in read_row_group(file, group_index).take(local_indices).to_pylist():
                        yield _make_card(split, row)


def _make_card(split: Split, row: dict[str, Any]) -> Card:
    return Card(
        review_id=row["review_id"],
        split=split,
        shop=row["shop_name"] or row["shop_id"],
        stars=row["stars"],
        segments=_split_text(row["text"], [Span(**span) for span in row["spans"]]),
        tags=row["tags"],
        labels=[Label(**label) for label in row["labels"] if label["polarity"] != "not_mentioned"],
        thumbnails=[_encode_thumbnail(photo["bytes"]) for photo in row["photos"][:_MAX_THUMBNAILS]],
        photo_count=len(row["photos"]),
    )


def _split_text(text: str, spans: list[Span]) -> list[tuple[str, Span | None]]:
    segments: list[tuple[str, Span | None]] = []
    position = 0
    for span in sorted(spans, key=lambda span: span.start):
        if position <= span.start and span.end <= _MAX_CHARACTERS:
            segments += [(text[position : span.start], None), (text[span.start : span.end], span)]
            position = span.end
    return [
        *segments,
        (text[position:_MAX_CHARACTERS] + ("…" if len(text) > _MAX_CHARACTERS else ""), None),
    ]


def _encode_thumbnail(jpeg: bytes) -> str:
    size = (_THUMBNAIL_SIZE, _THUMBNAIL_SIZE)
    buffer = io.BytesIO()
    with open_photo(jpeg) as image:
        image.draft(None, size)
        ImageOps.fit(image, size).convert("RGB").save(buffer, "JPEG", quality=70, optimize=True)
    return base64.b64encode(buffer.getvalue()).decode()
