"""`build_dataset`: the pipeline from the store to the dataset directory."""

import hashlib
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mtcom.build.card import back_up_edited_card, render_card
from mtcom.build.hashing import IntArray, Keys
from mtcom.build.provenance import list_labelers, list_source_files, summarize_annotation
from mtcom.build.publication import Publication, load_publication
from mtcom.build.review_index import build_review_index
from mtcom.build.rows import Row, RowBuilder
from mtcom.build.selection import Selection, select_reviews
from mtcom.build.shards import write_shards
from mtcom.build.splits import assign_splits
from mtcom.dataset import (
    CARD,
    EXCLUSION_REASONS,
    MANIFEST,
    TAXONOMY,
    Counts,
    ExclusionReason,
    Manifest,
    Recipe,
    Shard,
    SplitBy,
    read_manifest,
)
from mtcom.errors import UserError
from mtcom.labels.audit import compute_source_agreement
from mtcom.labels.state import compute_label_state
from mtcom.progress import show_progress, show_status
from mtcom.records import SOURCES, SPLITS, LabelRule, Split
from mtcom.store.connection import Store
from mtcom.store.consensus import read_consensus
from mtcom.store.database import open_store
from mtcom.store.imports import compute_import_state
from mtcom.swap import atomic_swap
from mtcom.taxonomy import Taxonomy, load_workspace_taxonomy
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)

_BATCH_SIZE = 2048
_FIX_HINTS: dict[ExclusionReason, str] = {
    "no_text": "Import the file again with --column text=NAME if its text was not recognised.",
    "too_few_photos": "Download them with `mtcom photos`, or build with --min-photos 0.",
    "no_mapped_tag": "Build with --labels evidence, which needs no tags, or see `mtcom tags`.",
    "no_rating": "Build with --labels evidence, which needs no rating.",
    "duplicate_in_other_split": "Build with --split-by review.",
}


@dataclass(frozen=True)
class BuildSummary:
    folder: Path
    reviews: int
    manifest: Manifest


@dataclass(frozen=True)
class _BuildPlan:
    """The selected reviews in output order, with the counts that are known before writing."""

    row_ids: IntArray
    group_keys: Keys
    splits: IntArray
    counts: Counts
    excluded_counts: dict[ExclusionReason, int]
    overlap: dict[str, int]


def build_dataset(
    *,
    balance: int | None = None,
    min_photos: int | None = None,
    labels: LabelRule = "evidence",
    seed: int = 0,
    split_by: SplitBy = "review",
    out: StrPath | None = None,
    workspace: StrPath | None = None,
) -> BuildSummary:
    """Write the dataset to `out` (default `<workspace>/dataset`), replacing any previous one.

    By default `min_photos` is 3, and does not apply to reviews with human labels.
    """
    recipe = Recipe.from_options(
        balance=balance, min_photos=min_photos, labels=labels, seed=seed, split_by=split_by
    )
    workspace_paths = Workspace.from_path(workspace)
    output_directory = workspace_paths.dataset if out is None else Path(out).expanduser()
    if output_directory.resolve() == workspace_paths.root.resolve():
        raise UserError(
            f"--out {output_directory} is the workspace root. Use a separate directory."
        )
    taxonomy = load_workspace_taxonomy(workspace_paths)
    publication = load_publication(workspace_paths)
    with open_store(workspace_paths) as store, store.snapshot():
        plan = _plan_build(store, taxonomy, recipe)
        with atomic_swap(
            output_directory, lambda: _list_dataset_files(output_directory)
        ) as staging_directory:
            manifest = _write_data(staging_directory, store, taxonomy, recipe, publication, plan)
            card = render_card(manifest, publication, taxonomy)
            card_sha256 = hashlib.sha256(card.encode()).hexdigest()
            manifest = manifest.model_copy(update={"card_sha256": card_sha256})
            for name, text in (
                (TAXONOMY, taxonomy.to_toml()),
                (CARD, card),
                (MANIFEST, manifest.model_dump_json(indent=2) + "\n"),
            ):
                (staging_directory / name).write_bytes(text.encode())
            back_up_edited_card(output_directory, workspace_paths)
    _warn_about_unbalanced_splits(plan)
    return BuildSummary(output_directory, manifest.counts.reviews, manifest)


def _plan_build(store: Store, taxonomy: Taxonomy, recipe: Recipe) -> _BuildPlan:
    review_index = build_review_index(store, taxonomy, recipe)
    if not len(review_index):
        raise UserError("The store has no reviews. Add some with `mtcom import` or `mtcom crawl`.")
    with show_status("Finding duplicates"):
        assignment = assign_splits(review_index, recipe)
        selection = select_reviews(review_index, recipe, assignment.split_conflicts)
    _check_not_empty(selection)
    if 2 * selection.excluded_counts["too_few_photos"] > len(review_index):
        logger.warning("Most reviews have too few photos. %s", _FIX_HINTS["too_few_photos"])
    if excluded_human_count := int(
        (review_index.reviews["has_consensus"] & ~selection.selected).sum()
    ):
        logger.warning(
            "These options leave out %d reviews that have human labels.", excluded_human_count
        )
    rows = np.flatnonzero(selection.selected)
    rows = rows[np.argsort(review_index.reviews["id"][rows])]
    stars, splits, groups = (
        review_index.reviews["stars"],
        assignment.splits[rows],
        assignment.groups[rows],
    )
    counts = Counts(
        store=len(review_index),
        reviews=len(rows),
        groups=len(np.unique(groups)),
        photos=int(selection.selected[review_index.photo_review_indices].sum()),
        splits={split: int((splits == index).sum()) for index, split in enumerate(SPLITS)},
        stars_before_balance=_count_by_stars(stars[selection.before_balance]),
        stars=_count_by_stars(stars[rows]),
        labels={},
        spans={},
    )
    row_ids = review_index.reviews["row_id"][rows]
    return _BuildPlan(
        row_ids, groups, splits, counts, selection.excluded_counts, assignment.overlap
    )


def _write_data(
    staging_directory: Path,
    store: Store,
    taxonomy: Taxonomy,
    recipe: Recipe,
    publication: Publication,
    plan: _BuildPlan,
) -> Manifest:
    consensus_by_row_id = read_consensus(store)
    withheld = tuple(dict.fromkeys(publication.withhold))
    builder = RowBuilder(store, taxonomy, recipe.labels, consensus_by_row_id, withheld)
    with show_progress() as bars:
        task_id = bars.add_task("Writing the dataset", total=len(plan.row_ids))

        def iter_split_rows(split: Split) -> Iterator[Row]:
            rows = np.flatnonzero(plan.splits == SPLITS.index(split))
            for start in range(0, len(rows), _BATCH_SIZE):
                batch = rows[start : start + _BATCH_SIZE]
                row_ids, groups = plan.row_ids[batch].tolist(), plan.group_keys[batch].tolist()
                yield from builder.iter_rows(row_ids, groups)
                bars.advance(task_id, len(batch))

        files: list[Shard] = []
        for split in SPLITS:
            files += write_shards(staging_directory, split, iter_split_rows(split))
    count_updates: dict[str, object] = {
        column: {source: counter[source] for source in SOURCES if counter[source]}
        for column, counter in (("labels", builder.label_counts), ("spans", builder.span_counts))
    }
    if "photos" in withheld:
        count_updates["photos"] = 0
    default_name = f"{taxonomy.domain or ''} reviews with aspect sentiment".lstrip()
    return Manifest(
        name=publication.name or default_name[0].upper() + default_name[1:],
        version=publication.version or None,
        license=publication.license or None,
        withheld=withheld,
        aspects=taxonomy.aspect_ids,
        recipe=recipe,
        counts=plan.counts.model_copy(update=count_updates),
        left_out=plan.excluded_counts,
        overlap=plan.overlap,
        source_agreement=compute_source_agreement(store, taxonomy, consensus_by_row_id),
        sources=list_source_files(store, withheld),
        labelers=list_labelers(store, builder.labeler_counts),
        annotation=summarize_annotation(store),
        files=tuple(files),
        import_state=compute_import_state(store),
        label_state=compute_label_state(store),
    )


def _count_by_stars(stars: IntArray) -> dict[str, int]:
    unrated, *rated = np.bincount(stars, minlength=6).tolist()
    counts = {str(value): count for value, count in enumerate(rated, 1)}
    return counts | ({"none": unrated} if unrated else {})


def _list_dataset_files(output_directory: Path) -> list[str]:
    if not (output_directory / MANIFEST).exists():
        return []
    return [
        MANIFEST,
        CARD,
        TAXONOMY,
        *(file.path for file in read_manifest(output_directory).files),
    ]


def _check_not_empty(selection: Selection) -> None:
    if selection.selected.any():
        return
    counts = {reason: count for reason, count in selection.excluded_counts.items() if count}
    causes = "; ".join(
        f"{EXCLUSION_REASONS[reason]}: {count:,}" for reason, count in counts.items()
    )
    raise UserError(f"Every review was left out ({causes}). {_FIX_HINTS[list(counts)[-1]]}")


def _warn_about_unbalanced_splits(plan: _BuildPlan) -> None:
    max_group_size = int(np.unique(plan.group_keys, return_counts=True)[1].max())
    if max_group_size > max(20, len(plan.group_keys) / 10):
        logger.warning(
            "Common photos or texts link %d reviews into one group, so all are in the same split.",
            max_group_size,
        )
    if empty_splits := [split for split, row_count in plan.counts.splits.items() if not row_count]:
        logger.warning("No review was assigned to %s.", " or ".join(empty_splits))
