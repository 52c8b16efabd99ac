"""Random access to a split's reviews, with their cached tokens and photo features.

Each review is read from disk on demand, so memory does not grow with the texts or the photos.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import batched, chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_hexdigest

from models.data.cache import delete_cache_file, fill_cache, prune_cache
from models.data.packs import (
    Keys,
    PackReader,
    compute_keys,
    concatenate_keys,
    open_arrow_file,
    open_packs,
)
from models.encoders.photos import PhotoEncoder
from models.examples import TextTokenizer, Tokens
from mtcom.dataset import Dataset, Shard, open_shard, read_row_group
from mtcom.progress import show_progress
from mtcom.records import Split

CACHE_VERSION = 3
REVIEW_COLUMNS = ["review_id", "text", "labels", "spans", "spans_complete"]
TEXT_CHUNK_SIZE, PHOTO_CHUNK_SIZE = 256, 64


@dataclass(frozen=True)
class _PhotoFeatures:
    entries: PackReader
    offsets: NDArray[np.int64]  # (reviews + 1,): each review's first position in `entries`
    shape: tuple[int, ...]


class SplitFeatures:
    """All reviews of a split, indexed in the order of `Dataset.batches`."""

    def __init__(
        self,
        review_files: Sequence[pa.RecordBatchFileReader],
        tokens: PackReader,
        photos: _PhotoFeatures | None,
    ):
        self._review_files, self._tokens, self._photos = review_files, tokens, photos
        self._offsets = np.cumsum([0, *(file.num_record_batches for file in review_files)])

    def __len__(self) -> int:
        return int(self._offsets[-1])

    def read_review(self, index: int) -> dict[str, Any]:
        """Return the `REVIEW_COLUMNS` of a review."""
        file_index = int(self._offsets.searchsorted(index, "right")) - 1
        record = self._review_files[file_index].get_batch(index - self._offsets[file_index])
        review: dict[str, Any] = record.to_pylist()[0]
        return review

    def read_tokens(self, index: int) -> Tokens:
        entry = self._tokens.read_entry(index)
        return {name: entry[name].values.to_numpy() for name in entry.schema.names}

    def read_photos(self, index: int) -> list[NDArray[np.float16]]:
        """Return one (side, side, channels) array per photo, or none if there is no encoder."""
        if (photos := self._photos) is None:
            return []
        entries = map(photos.entries.read_entry, range(*photos.offsets[index : index + 2]))
        return [entry.column(0).values.to_numpy().reshape(photos.shape) for entry in entries]


@contextmanager
def open_features(
    dataset: Dataset,
    split: Split,
    tokenizer: TextTokenizer,
    photo_encoder: PhotoEncoder | None,
    cache_directory: Path,
) -> Iterator[SplitFeatures]:
    """Open `split`, first tokenizing the texts and encoding the photos that are not cached."""
    with ExitStack() as stack:
        cache = _SplitCache(dataset, split, cache_directory, stack)
        features = SplitFeatures(
            cache.open_shard_files("rows", REVIEW_COLUMNS, lambda table: table),
            cache.open_tokens(tokenizer),
            cache.open_photos(photo_encoder) if photo_encoder else None,
        )
        prune_cache(cache_directory)
        yield features


class _SplitCache:
    """Opens the cache files of one split. `stack` closes them."""

    def __init__(self, dataset: Dataset, split: Split, directory: Path, stack: ExitStack):
        self._dataset, self._split, self._directory, self._stack = dataset, split, directory, stack
        self._shards = [
            shard
            for shard in dataset.manifest.files
            if shard.split == split and self._count_rows(shard)
        ]

    def open_shard_files(
        self, name: str, columns: list[str], convert: Callable[[pa.Table], pa.Table]
    ) -> list[pa.RecordBatchFileReader]:
        """Open `convert` of each shard's `columns`, and delete its files for earlier contents."""
        producers = {}
        for shard in self._shards:
            location = f"{CACHE_VERSION} {name} {(self._dataset.folder / shard.path).resolve()!a}"
            prefix = f"reviews-{xxh3_64_hexdigest(location.encode())}"
            path = self._directory / f"{prefix}-{self._dataset.shard_hashes[shard.path][:32]}.arrow"
            for superseded_path in set(self._directory.glob(f"{prefix}-*.arrow")) - {path}:
                delete_cache_file(superseded_path)
            producers[path] = partial(map, convert, self._read_tables(shard, columns))
        with show_progress() as progress:
            row_count = sum(shard.rows for shard in self._shards)
            task_id = progress.add_task(f"Reading the {self._split} split", total=row_count)
            fill_cache(producers, partial(progress.advance, task_id))
        return [open_arrow_file(path, self._stack) for path in producers]

    def open_tokens(self, tokenizer: TextTokenizer) -> PackReader:
        def read_texts(shard: Shard) -> Iterator[str]:
            for table in self._read_tables(shard, ["text"]):
                yield from table["text"].to_pylist()

        def tokenize_texts(shard_index: int, positions: NDArray[np.int64]) -> Iterator[pa.Table]:
            texts = _select_positions(read_texts(self._shards[shard_index]), positions)
            for chunk in batched(texts, TEXT_CHUNK_SIZE):
                tokens = tokenizer.tokenize(list(chunk))
                yield pa.table(
                    {
                        name: pa.array(
                            [np.ascontiguousarray(arrays[name]) for arrays in tokens],
                            pa.list_(pa.int32()),
                        )
                        for name in tokens[0]
                    }
                )

        keys = [compute_keys(map(str.encode, read_texts(shard))) for shard in self._shards]
        prefix, description = self._get_prefix("texts", tokenizer.key), "Tokenizing texts"
        return open_packs(prefix, keys, tokenize_texts, description, self._stack)

    def open_photos(self, encoder: PhotoEncoder) -> _PhotoFeatures:
        def hash_photos(table: pa.Table) -> pa.Table:
            keys = list(map(compute_keys, _list_jpegs(table)))
            return pa.table({"keys": pa.array(keys, pa.list_(pa.uint64()))})

        def encode_photos(shard_index: int, positions: NDArray[np.int64]) -> Iterator[pa.Table]:
            tables = self._read_tables(self._shards[shard_index], ["photos"])
            jpegs = chain.from_iterable(chain.from_iterable(map(_list_jpegs, tables)))
            for chunk in batched(_select_positions(jpegs, positions), PHOTO_CHUNK_SIZE):
                features = encoder.encode(chunk)
                entries = pa.FixedSizeListArray.from_arrays(features.ravel(), features[0].size)
                yield pa.table({"features": entries})

        keys: list[Keys] = []
        photo_counts = [0]
        for file in self.open_shard_files("photo keys", ["photos"], hash_photos):
            review_keys = [
                file.get_batch(row)["keys"].values.to_numpy().copy()
                for row in range(file.num_record_batches)
            ]
            keys.append(concatenate_keys(review_keys))
            photo_counts += map(len, review_keys)
        prefix = self._get_prefix("photos", encoder.key)
        entries = open_packs(prefix, keys, encode_photos, "Encoding photos", self._stack)
        return _PhotoFeatures(entries, np.cumsum(photo_counts), encoder.shape)

    def _get_prefix(self, name: str, encoder_key: str) -> Path:
        digest = xxh3_64_hexdigest(f"{CACHE_VERSION} {encoder_key}".encode())
        return self._directory / f"{name}-{digest}"

    def _count_rows(self, shard: Shard) -> int:
        """Read the file's row count, since an edited file no longer matches the manifest."""
        with open_shard(self._dataset.folder / shard.path) as file:
            return int(file.metadata.num_rows)

    def _read_tables(self, shard: Shard, columns: list[str]) -> Iterator[pa.Table]:
        with open_shard(self._dataset.folder / shard.path) as file:
            for group_index in range(file.num_row_groups):
                yield read_row_group(file, group_index, columns)


def _list_jpegs(table: pa.Table) -> list[list[bytes]]:
    return [[photo["bytes"] for photo in photos] for photos in table["photos"].to_pylist()]


def _select_positions[Item](items: Iterable[Item], positions: NDArray[np.int64]) -> Iterator[Item]:
    selected_positions = set(positions.tolist())
    return (item for position, item in enumerate(items) if position in selected_positions)
