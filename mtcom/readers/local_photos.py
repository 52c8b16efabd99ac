"""Import the photos that an input file references by path."""

import hashlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import pyarrow as pa
import pyarrow.compute as pc

from mtcom.photos import MAX_BYTES, BadPhotoError, prepare_photo
from mtcom.readers.photo_lists import is_url
from mtcom.records import Photo
from mtcom.store.batches import pack_list
from mtcom.store.connection import Store
from mtcom.store.photos import add_photo
from mtcom.store.rows import unpack_list

PhotoReferences = dict[str, bytes | None]
"""Maps a path to None, and an embedded photo's store key to its bytes."""

_BATCH_SIZE = 64


def _get_photo_paths(table: pa.Table) -> list[str]:
    """Return the distinct photo references in `table` that are not URLs."""
    if "photos" not in table.column_names:
        return []
    photos = table["photos"].combine_chunks().flatten()
    is_http = pc.or_(pc.starts_with(photos, "http://"), pc.starts_with(photos, "https://"))
    return [
        photo
        for photo in photos.filter(pc.invert(is_http)).unique().to_pylist()
        if not is_url(photo)
    ]


def extract_photo_references(table: pa.Table) -> tuple[pa.Table, PhotoReferences]:
    """Return `table` with its `photo_bytes` replaced by references, and the non-URL references."""
    references: PhotoReferences = dict.fromkeys(_get_photo_paths(table))
    if "photo_bytes" not in table.column_names:
        return table, references
    has_photos = "photos" in table.column_names
    rows = table["photos"].to_pylist() if has_photos else [None] * len(table)
    for index, embedded_photos in enumerate(table["photo_bytes"].to_pylist()):
        embedded = {_compute_key(data): data for data in embedded_photos or () if data}
        references |= embedded
        rows[index] = [*(rows[index] or ()), *embedded]
    table = table.drop_columns(["photo_bytes", "photos"] if has_photos else ["photo_bytes"])
    return table.append_column("photos", pa.array(rows, pa.list_(pa.string()))), references


def _compute_key(data: bytes) -> str:
    return f"file:{hashlib.sha256(data).hexdigest()}"


class LocalPhotoImporter:
    """Stores photos, but only from the input file's directory and from `photo_directory`."""

    def __init__(
        self, store: Store, file: Path, photo_directory: Path | None, notes: Counter[str]
    ) -> None:
        self._store, self._notes = store, notes
        self._input_directory = file.absolute().parent.resolve()
        self._explicit_directories = [photo_directory.resolve()] if photo_directory else []
        # Twitter-2015/2017 and Multi-ZOL reference photos by file name, without a directory.
        sibling = self._input_directory.parent / f"{self._input_directory.name}_images"
        defaults = (
            sibling,
            *(self._input_directory / name for name in (sibling.name, "images", "img", "photos")),
        )
        self._default_directories = list(filter(Path.is_dir, defaults))
        self._allowed_directories = [*self._explicit_directories, self._input_directory, sibling]
        self._keys: dict[str, str | None] = {}
        self.stored_count = 0

    def replace_references(
        self, cells: list[str | None], references: PhotoReferences
    ) -> list[str | None]:
        """Replace `references` in the packed `cells` with store keys, dropping unusable photos."""
        self._store_photos([item for item in references.items() if item[0] not in self._keys])
        keys = ((self._keys.get(photo, photo) for photo in unpack_list(cell)) for cell in cells)
        return [pack_list(list(dict.fromkeys(filter(None, row)))) for row in keys]

    def _store_photos(self, references: list[tuple[str, bytes | None]]) -> None:
        with ThreadPoolExecutor(4) as pool:
            for start in range(0, len(references), _BATCH_SIZE):
                names, contents = zip(*references[start : start + _BATCH_SIZE], strict=True)
                results = pool.map(self._load_photo, names, contents)
                for reference, result in zip(names, results, strict=True):
                    if isinstance(result, str):
                        self._notes[f"photos left out, {result}"] += 1
                        self._keys[reference] = None
                    else:
                        add_photo(self._store, *result)
                        self._keys[reference] = result[0]
                        self.stored_count += 1

    def _load_photo(self, reference: str, data: bytes | None) -> tuple[str, Photo] | str:
        """Return the store key and photo for `reference`, or the reason it is skipped."""
        try:
            if data is None:
                path = self._resolve_path(PureWindowsPath(reference))
                if path is None:
                    return "which are not in the file's directory (use --photo-folder)"
                with path.open("rb") as file:
                    data = file.read(min(path.stat().st_size, MAX_BYTES) + 1)
            return _compute_key(data), prepare_photo(data)
        except BadPhotoError as error:
            return f"which are unusable ({error})"
        except (OSError, ValueError):
            return "which cannot be opened"

    def _resolve_path(self, reference: PureWindowsPath) -> Path | None:
        relative = reference.as_posix()
        candidates = [
            directory / relative
            for directory in (*self._explicit_directories, self._input_directory)
        ]
        if len(reference.parts) == 1:
            candidates += [directory / relative for directory in self._default_directories]
        elif reference.anchor:  # an absolute path from another machine
            candidates += [directory / reference.name for directory in self._explicit_directories]
        # Never stat a disallowed path: on Windows, a UNC path would contact another host.
        existing = (
            candidate
            for candidate in candidates
            if self._is_allowed(candidate) and candidate.is_file()
        )
        return next(
            (candidate for candidate in existing if self._is_allowed(candidate.resolve())), None
        )

    def _is_allowed(self, path: Path) -> bool:
        return any(path.is_relative_to(directory) for directory in self._allowed_directories)
