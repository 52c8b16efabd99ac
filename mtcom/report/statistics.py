"""Compute the statistics that the manifest lacks, in one pass that reads no photo bytes."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.dataset import Dataset
from mtcom.records import SPLITS, Polarity, Source

MAX_GALLERY_REVIEWS = 240

_COLUMNS = ("text", "stars", "tags", "labels", "photos.list.element.path")


class Stratum(NamedTuple):
    """A combination of gallery filter values. Without `aspect` and `source`, any review matches."""

    stars: int | None
    aspect: str | None = None
    source: Source | None = None


@dataclass
class DatasetStatistics:
    """Counters accumulated over the dataset's batches.

    `examples[stratum][has_photos]` lists the first matching row indices, counted across all splits.
    """

    review_count: int = 0
    aspect_stars: Counter[tuple[str, int | None]] = field(default_factory=Counter)
    aspect_polarities: Counter[tuple[str, Polarity]] = field(default_factory=Counter)
    tags: Counter[str] = field(default_factory=Counter)
    text_lengths: Counter[int] = field(default_factory=Counter)
    photo_counts: Counter[int] = field(default_factory=Counter)
    examples: dict[Stratum, dict[bool, list[int]]] = field(
        default_factory=lambda: defaultdict(lambda: {True: [], False: []})
    )

    def add_batch(self, table: pa.Table) -> None:
        photo_counts = pc.list_value_length(table["photos"])
        self.tags.update(_count_values(pc.list_flatten(table["tags"])))
        self.text_lengths.update(_count_values(pc.utf8_length(table["text"])))
        self.photo_counts.update(_count_values(photo_counts))

        reviews = pa.table(
            {
                "row": pa.arange(self.review_count, self.review_count + len(table)),
                "stars": table["stars"],
                "has_photos": pc.greater(photo_counts, 0),
            }
        )
        self.review_count += len(table)
        for group in _group_rows(reviews):
            self._add_examples(Stratum(group["stars"]), group)

        labels = reviews.take(pc.list_parent_indices(table["labels"]))
        for name in ("aspect", "source", "polarity"):
            values = pc.struct_field(pc.list_flatten(table["labels"]), name)
            labels = labels.append_column(name, values)
        for group in _group_rows(labels):
            count = len(group["row_list"])
            self.aspect_polarities[group["aspect"], group["polarity"]] += count
            if group["polarity"] != "not_mentioned":
                self.aspect_stars[group["aspect"], group["stars"]] += count
                self._add_examples(Stratum(group["stars"], group["aspect"], group["source"]), group)

    def _add_examples(self, stratum: Stratum, group: dict[str, Any]) -> None:
        rows = self.examples[stratum][group["has_photos"]]
        rows[:] = sorted(rows + group["row_list"])[:MAX_GALLERY_REVIEWS]


def compute_statistics(dataset: Dataset) -> DatasetStatistics:
    statistics = DatasetStatistics()
    for split in SPLITS:
        for table in dataset.batches(split, _COLUMNS, require_text=False):
            statistics.add_batch(table)
    return statistics


def compute_quantile(counts: Counter[int], percent: int) -> int:
    """Return the smallest value that `percent`% of the values in `counts` do not exceed."""
    threshold, cumulative = counts.total() * percent, 0
    for value in sorted(counts):
        cumulative += counts[value] * 100
        if cumulative >= threshold:
            return value
    return 0


def _count_values(values: pa.ChunkedArray) -> dict[Any, int]:
    return {entry["values"]: entry["counts"] for entry in values.value_counts().to_pylist()}


def _group_rows(table: pa.Table) -> list[dict[str, Any]]:
    """Group `table` by all columns except "row"; each group lists its rows in "row_list"."""
    keys = [name for name in table.column_names if name != "row"]
    groups = table.group_by(keys, use_threads=False).aggregate([("row", "list")])
    return list(groups.to_pylist())
