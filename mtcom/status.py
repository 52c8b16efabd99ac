"""Workspace statistics and the suggested next command. Avoids slow imports."""

import json
import logging
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mtcom.errors import UserError
from mtcom.labels.state import compute_label_state
from mtcom.limits import MAX_MANIFEST_MEGABYTES, check_file
from mtcom.store.connection import Store
from mtcom.store.database import open_store
from mtcom.store.imports import ImportRecord, compute_import_state, read_imports
from mtcom.store.model_labels import count_model_labelled
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)

_LARGE_STORE_BYTES = 500_000_000
_DEFAULT_RECIPE = {
    "balance": None,
    "min_photos": 3,
    "labels": "evidence",
    "seed": 0,
    "split_by": "review",
}


@dataclass(frozen=True)
class BuildInfo:
    """The command that built the workspace's dataset, and the store's state at that time.

    The two digests are None for a dataset of format version 1.
    """

    command: str
    reviews: int
    has_human_labels: bool
    import_state: str | None
    label_state: str | None


@dataclass(frozen=True)
class Status:
    """`photos` counts stored photos; `photos_missing` counts those `mtcom photos` would request.

    `model_labelled` counts reviews by labeler. `dataset_lacks` lists what has changed in the store
    since the dataset was built: `reviews`, `labels`, or both. `suggestion` is an optional command
    to run before `next_step`.
    """

    workspace: Path
    next_step: str
    reviews: int = 0
    shops: int = 0
    stars: dict[str, int] = field(default_factory=dict)
    human_labelled: int = 0
    photos: int = 0
    photos_missing: int = 0
    photos_failed: int = 0
    dataset: Path | None = None
    runs: tuple[Path, ...] = ()
    imports: tuple[ImportRecord, ...] = ()
    model_labelled: dict[str, int] = field(default_factory=dict)
    dataset_lacks: tuple[str, ...] = ()
    suggestion: str | None = None


def workspace_status(*, workspace: StrPath | None = None) -> Status:
    """Count the contents of `workspace` without creating it."""
    paths = Workspace.from_path(workspace)
    first_step = "mtcom import FILE, mtcom crawl, or mtcom demo"
    if not paths.store.exists():
        return Status(paths.root, first_step)
    if paths.store.stat().st_size > _LARGE_STORE_BYTES:
        logger.info("Counting a large store")  # a progress bar would load Rich
    previous_build = read_last_build(paths)
    with open_store(paths) as store, store.snapshot():
        review_count, shop_count, has_photos, split_count, *star_counts = _count_reviews(store)
        photo_counts = dict(
            store.connection.execute("SELECT status, count(*) FROM photos GROUP BY 1")
        )
        missing_count = _count_missing_photos(store) if has_photos else 0
        (human_labelled_count,) = store.connection.execute(
            "SELECT count(*) FROM verdicts"
        ).fetchone()
        imports, model_labelled = tuple(read_imports(store)), count_model_labelled(store)
        changes = (
            _find_changes(store, previous_build, review_count, human_labelled_count)
            if previous_build
            else ()
        )

    dataset = paths.dataset if (paths.dataset / "manifest.json").exists() else None
    metrics_paths = sorted(paths.runs.glob("*/metrics.json"), key=lambda path: path.stat().st_mtime)
    runs = tuple(path.parent for path in metrics_paths)
    if not review_count:
        next_step = first_step
    elif previous_build and not changes:
        next_step = f"mtcom evaluate {runs[-1]}" if runs else "mtcom train vecapsnet"
    elif missing_count:
        next_step = "mtcom photos"
    elif previous_build:
        next_step = previous_build.command
    else:
        next_step = (
            "mtcom build"
            if "stored" in photo_counts or split_count
            else "mtcom build --min-photos 0"
        )
    # Rows of a published benchmark take no model label.
    can_label = not model_labelled and split_count < review_count
    return Status(
        workspace=paths.root,
        next_step=next_step,
        reviews=review_count,
        shops=shop_count,
        stars={str(stars): count for stars, count in enumerate(star_counts, 1)},
        human_labelled=human_labelled_count,
        photos=photo_counts.get("stored", 0),
        photos_missing=missing_count,
        photos_failed=photo_counts.get("failed", 0),
        dataset=dataset,
        runs=runs,
        imports=imports,
        model_labelled=model_labelled,
        dataset_lacks=changes,
        suggestion="mtcom label" if can_label else None,
    )


def _find_changes(
    store: Store, build: BuildInfo, review_count: int, human_labelled_count: int
) -> tuple[str, ...]:
    """Return which of `reviews` and `labels` have changed in the store since `build`."""
    if build.label_state is None:  # format version 1
        has_new_imports = bool(read_imports(store))
        has_new_labels = bool(count_model_labelled(store)) or (
            build.has_human_labels != bool(human_labelled_count)
        )
    else:
        has_new_imports = build.import_state != compute_import_state(store)
        has_new_labels = build.label_state != compute_label_state(store)
    changes = {
        "reviews": has_new_imports or build.reviews != review_count,
        "labels": has_new_labels,
    }
    return tuple(name for name, has_changed in changes.items() if has_changed)


def read_last_build(workspace: Workspace) -> BuildInfo | None:
    """Parse the manifest as plain JSON, because `mtcom.dataset` imports Arrow."""
    path = workspace.dataset / "manifest.json"
    with suppress(UserError, ValueError, LookupError, TypeError, RecursionError):
        check_file(path, MAX_MANIFEST_MEGABYTES)
        manifest = json.loads(path.read_bytes())
        counts, recipe = manifest["counts"], manifest["recipe"]
        options = "".join(
            f" --{name.replace('_', '-')} {shlex.quote(str(recipe[name]))}"
            for name, default in _DEFAULT_RECIPE.items()
            if recipe[name] != default
            or (name == "min_photos" and recipe.get("keep_annotated") is False)
        )
        has_human = "human" in counts["labels"] | counts["spans"]
        return BuildInfo(
            f"mtcom build{options}",
            counts["store"],
            has_human,
            manifest.get("import_state"),
            manifest.get("label_state"),
        )
    return None  # `mtcom build` reports a corrupt manifest


def _count_reviews(store: Store) -> tuple[int, ...]:
    star_counts = (
        f"count(*) FILTER (WHERE CAST(rating + 0.5 AS INT) = {stars})" for stars in range(1, 6)
    )
    counts: tuple[int, ...] = store.connection.execute(
        f"""SELECT count(*), count(DISTINCT coalesce(shop_id, shop_name)), count(photos),
        count(split), {", ".join(star_counts)} FROM reviews"""
    ).fetchone()
    return counts


def _count_missing_photos(store: Store) -> int:
    """Count a photo once per referencing review; deduplicating would triple the query time."""
    (missing_count,) = store.connection.execute(
        """SELECT count(*) FROM reviews, json_each(reviews.photos) AS link
        WHERE NOT EXISTS (SELECT 1 FROM photos WHERE key = link.value AND status != 'retry')"""
    ).fetchone()
    return int(missing_count)
