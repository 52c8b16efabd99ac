"""A content-addressed cache, in which an entry is keyed by the hash of one text or one photo.

Entries are stored in packs: immutable Arrow files with one record batch per entry, and the keys in
the schema's metadata. The missing entries of each dataset shard become one new pack.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_hexdigest

from models.data.cache import fill_cache, validate_cache_file
from mtcom.progress import show_progress

# Bounds the open files. The entries of further, smaller packs are recomputed into one.
MAX_EXTRA_PACKS = 16

Keys = NDArray[np.uint64]
EntryProducer = Callable[[int, NDArray[np.int64]], Iterator[pa.Table]]
"""Takes a shard's index and ascending positions in its keys, and yields one row per position."""


def compute_keys(contents: Iterable[bytes]) -> Keys:
    return np.fromiter(map(xxh3_64_intdigest, contents), np.uint64)


class PackReader:
    """Reads the entries of `keys` by position. `stack` closes the files."""

    def __init__(self, packs: dict[Path, Keys], keys: Keys, stack: ExitStack):
        self._files = [open_arrow_file(path, stack) for path in packs]
        stored_keys = concatenate_keys(packs.values())
        order = np.argsort(stored_keys)
        positions = order[np.searchsorted(stored_keys, keys, sorter=order)]
        offsets = np.cumsum([0, *map(len, packs.values())])
        self._file_indices = np.searchsorted(offsets, positions, "right") - 1
        self._rows = positions - offsets[self._file_indices]

    def read_entry(self, position: int) -> pa.RecordBatch:
        return self._files[self._file_indices[position]].get_batch(self._rows[position])


def open_arrow_file(path: Path, stack: ExitStack) -> pa.RecordBatchFileReader:
    return pa.ipc.open_file(stack.enter_context(pa.OSFile(str(path))))


def concatenate_keys(arrays: Iterable[Keys]) -> Keys:
    return np.concatenate([np.empty(0, np.uint64), *arrays])


def open_packs(
    prefix: Path,
    shard_keys: Sequence[Keys],
    produce_entries: EntryProducer,
    description: str,
    stack: ExitStack,
) -> PackReader:
    """Open the entries of `shard_keys`, first computing those in no pack named `<prefix>-*`."""
    keys = concatenate_keys(shard_keys)
    packs = _find_packs(prefix, keys, len(shard_keys) + MAX_EXTRA_PACKS)
    is_missing = np.zeros(len(keys), bool)
    is_missing[np.unique(keys, return_index=True)[1]] = True
    is_missing &= ~np.isin(keys, concatenate_keys(packs.values()))

    def produce_pack(shard_index: int, positions: NDArray[np.int64]) -> Iterator[pa.Table]:
        metadata = {"keys": shard_keys[shard_index][positions].tobytes().hex()}
        for index, table in enumerate(produce_entries(shard_index, positions)):
            yield table if index else table.replace_schema_metadata(metadata)

    producers, start = {}, 0
    for shard_index, keys_of_shard in enumerate(shard_keys):
        positions = np.flatnonzero(is_missing[start : start + len(keys_of_shard)])
        start += len(keys_of_shard)
        if len(pack_keys := keys_of_shard[positions]):
            path = Path(f"{prefix}-{xxh3_128_hexdigest(pack_keys.tobytes())}.arrow")
            packs[path], producers[path] = pack_keys, partial(produce_pack, shard_index, positions)
    if producers:
        with show_progress() as progress:
            task_id = progress.add_task(description, total=int(is_missing.sum()))
            fill_cache(producers, partial(progress.advance, task_id))
    return PackReader(packs, keys, stack)


def _find_packs(prefix: Path, keys: Keys, max_count: int) -> dict[Path, Keys]:
    """Return up to `max_count` valid packs that contain `keys`, the most useful first."""
    candidates = {}
    for path in sorted(prefix.parent.glob(f"{prefix.name}-*.arrow")):
        with suppress(OSError, ValueError, KeyError, TypeError, pa.ArrowException):  # corrupt
            with pa.OSFile(str(path)) as file:
                metadata = pa.ipc.open_file(file).schema.metadata
            candidates[path] = np.frombuffer(bytes.fromhex(metadata[b"keys"].decode()), np.uint64)
    unique_keys = np.unique(keys)
    if not len(unique_keys):
        return {}
    matches = {}  # the positions in `unique_keys` that each pack contains
    for path, pack_keys in candidates.items():
        positions = np.searchsorted(unique_keys, pack_keys) % len(unique_keys)
        matches[path] = positions[unique_keys[positions] == pack_keys]
    packs: dict[Path, Keys] = {}
    is_found = np.zeros(len(unique_keys), bool)
    for path in sorted(matches, key=lambda path: -len(matches[path])):
        is_useful = len(packs) < max_count and not is_found[matches[path]].all()
        if is_useful and validate_cache_file(path):
            packs[path], is_found[matches[path]] = candidates[path], True
    return packs
