"""Convert stored reviews to dataset rows with labels and photos."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import orjson

from mtcom.dataset import WithheldColumn
from mtcom.errors import UserError
from mtcom.labels.rules import ReviewLabels, label_review
from mtcom.privacy import mask_contacts
from mtcom.records import Consensus, LabelRule, Review
from mtcom.store.connection import Store
from mtcom.store.model_labels import read_model_labels
from mtcom.store.rows import read_reviews
from mtcom.taxonomy import Taxonomy

Row = dict[str, Any]  # the fields of DATASET_SCHEMA

_EMPTY_VALUES = {"text": "", "tags": (), "photos": ()}  # other withheld columns are null
_mask_repeated = lru_cache(1 << 14)(mask_contacts)


@dataclass(frozen=True)
class RowBuilder:
    """Builds rows, and counts their labels and spans by source and their reviews by labeler."""

    store: Store
    taxonomy: Taxonomy
    rule: LabelRule
    consensus_by_row_id: Mapping[int, Consensus]
    withheld: Collection[WithheldColumn]
    label_counts: Counter[str] = field(default_factory=Counter)
    span_counts: Counter[str] = field(default_factory=Counter)
    labeler_counts: Counter[str] = field(default_factory=Counter)

    def iter_rows(self, row_ids: Sequence[int], group_keys: Sequence[int]) -> Iterator[Row]:
        """Yield a dataset row for each of `row_ids`. Photos are read lazily, row by row."""
        reviews = list(read_reviews(self.store, row_ids))
        hashes = {} if "photos" in self.withheld else self._read_photo_hashes(reviews)
        outputs = {} if self.rule == "paper" else read_model_labels(self.store, row_ids)
        withheld_values: Row = {column: _EMPTY_VALUES.get(column) for column in self.withheld}
        for row_id, group_key, review in zip(row_ids, group_keys, reviews, strict=True):
            output = outputs.get(row_id) if review.split is None else None
            labelled = label_review(
                self.taxonomy, review, self.rule, self.consensus_by_row_id.get(row_id), output
            )
            self._count_labels(review, labelled, output.labeler if output else None)
            yield {
                "review_id": review.review_id,
                "group_id": f"{group_key:016x}",
                "shop_id": review.shop_id,
                # A store may hold values that were imported before the masking rules grew.
                "shop_name": review.shop_name and _mask_repeated(review.shop_name),
                "text": mask_contacts(review.text),
                "rating": review.rating,
                "stars": review.stars,
                "posted_at": review.posted_at,
                "tags": list(dict.fromkeys(map(_mask_repeated, review.tags))),
                "photos": [self._read_photo(hashes[key]) for key in review.photos if key in hashes],
                "labels": [
                    (label.aspect, label.stars, label.polarity, label.source)
                    for label in labelled.labels
                ],
                "spans": [
                    (span.start, span.end, span.aspect, span.polarity, span.source)
                    for span in labelled.spans
                ],
                "spans_complete": labelled.spans_complete,
                **withheld_values,
            }

    def _count_labels(self, review: Review, labelled: ReviewLabels, labeler: str | None) -> None:
        previous_count = self.label_counts["model"] + self.span_counts["model"]
        for label in labelled.labels:
            if label.aspect not in self.taxonomy.aspect_ids:
                raise UserError(
                    f"Review {review.review_id} has a {label.source} label on {label.aspect!r}, "
                    f"which is not an aspect. Add it to {self.store.workspace.taxonomy}, or use "
                    "that taxonomy in a new workspace and import the files there."
                )
            self.label_counts[label.source] += 1
        for span in labelled.spans:
            self.span_counts[span.source] += 1
        if labeler and self.label_counts["model"] + self.span_counts["model"] > previous_count:
            self.labeler_counts[labeler] += 1

    def _read_photo_hashes(self, reviews: Sequence[Review]) -> dict[str, str]:
        rows = self.store.connection.execute(
            """SELECT photos.key, sha256 FROM json_each(?) CROSS JOIN photos ON photos.key = value
            WHERE status = 'stored'""",
            (orjson.dumps([key for review in reviews for key in review.photos]).decode(),),
        )
        return dict(rows)

    def _read_photo(self, sha256: str) -> tuple[bytes, str]:
        path = self.store.workspace.get_photo_path(sha256)
        try:
            jpeg = path.read_bytes()
        except FileNotFoundError:
            problem = "is missing"
        else:
            if hashlib.sha256(jpeg).hexdigest() == sha256:
                return jpeg, path.name
            problem = "is damaged: its SHA-256 differs from its name"
        raise UserError(
            f"The stored photo {path} {problem}. Run `mtcom photos` to download it again, or "
            "import its source file again."
        )
