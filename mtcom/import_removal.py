"""Undo imports."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mtcom.errors import UserError
from mtcom.progress import show_status
from mtcom.store.connection import Store
from mtcom.store.database import open_store
from mtcom.store.imports import SHORT_HASH_LENGTH, compute_file_hash, format_import_path
from mtcom.store.loading import is_empty
from mtcom.store.photos import delete_unreferenced_photos
from mtcom.store.removal import remove_import
from mtcom.workspace import StrPath, Workspace, to_paths


@dataclass(frozen=True)
class RemovedImport:
    """A file's reviews: `removed`, kept because another source has them, and kept as annotated."""

    path: Path
    sha256: str
    removed: int
    kept_shared: int
    kept_annotated: int


@dataclass(frozen=True)
class RemovalSummary:
    files: tuple[RemovedImport, ...]
    removed: int
    dry_run: bool


@dataclass(frozen=True)
class _StoredImport:
    id: int
    path: str
    sha256: str
    taxonomy_sha256: str | None


def remove_imports(
    paths: StrPath | Iterable[StrPath], *, dry_run: bool = False, workspace: StrPath | None = None
) -> RemovalSummary:
    """Undo the imports of `paths` in one transaction.

    Each is a file, the name or path of a file that no longer exists, or the start of a hash that
    `workspace_status` lists. Reviews that another source has, or that were sent to annotators,
    remain. With `dry_run`, nothing is changed.
    """
    with open_store(Workspace.from_path(workspace)) as store, show_status("Removing"):
        with store.transaction(dry_run=dry_run):
            rows = store.connection.execute("SELECT id, path, sha256, taxonomy_sha256 FROM imports")
            stored_imports = [_StoredImport(*row) for row in rows]
            targets = dict.fromkeys(_find_import(path, stored_imports) for path in to_paths(paths))
            files = tuple(_remove_import(store, target) for target in targets)
        if not dry_run:
            delete_unreferenced_photos(store)
            _delete_adopted_taxonomy(store, {target.taxonomy_sha256 for target in targets})
    return RemovalSummary(files, sum(file.removed for file in files), dry_run)


def _find_import(path: Path, stored_imports: list[_StoredImport]) -> _StoredImport:
    """Match `path` by content, else by its path, else by file name or hash prefix."""
    sha256 = compute_file_hash(path) if path.is_file() else None
    name, absolute_path = str(path), format_import_path(path)
    matches = (
        [stored for stored in stored_imports if stored.sha256 == sha256]
        or [stored for stored in stored_imports if stored.path == absolute_path]
        or [
            stored
            for stored in stored_imports
            if (sha256 is None and Path(stored.path).name == name)
            or (len(name) >= SHORT_HASH_LENGTH and stored.sha256.startswith(name.lower()))
        ]
    )
    if not matches:
        raise UserError(
            f"{path} is not a recorded import of this workspace. `mtcom status` lists them; "
            "imports made with mtcom 0.1.0 are not recorded. Nothing was removed."
        )
    if len(matches) > 1:
        choices = ", ".join(
            f"{match.sha256[:SHORT_HASH_LENGTH]} ({match.path})" for match in matches
        )
        raise UserError(f"{path} matches {len(matches)} imports. Pass one's hash: {choices}.")
    return matches[0]


def _remove_import(store: Store, target: _StoredImport) -> RemovedImport:
    counts = remove_import(store, target.id)
    return RemovedImport(
        Path(target.path), target.sha256, counts.deleted, counts.shared, counts.pinned
    )


def _delete_adopted_taxonomy(store: Store, adopted_hashes: set[str | None]) -> None:
    """Delete the taxonomy if a removed import wrote it, it is unedited, and no review remains."""
    path = store.workspace.taxonomy
    if is_empty(store) and path.exists() and compute_file_hash(path) in adopted_hashes:
        path.unlink()
