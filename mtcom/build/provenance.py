"""Describe the files, labelers and annotators that a dataset came from, without local paths."""

from collections.abc import Collection, Mapping
from dataclasses import asdict

from mtcom.dataset import AnnotationSummary, LabelerSummary, SourceFile, WithheldColumn
from mtcom.labels.agreement import compute_annotator_agreement
from mtcom.privacy import mask_contacts
from mtcom.store.connection import Store
from mtcom.store.imports import read_imports
from mtcom.store.model_labels import read_labelers


def list_source_files(store: Store, withheld: Collection[WithheldColumn]) -> tuple[SourceFile, ...]:
    """Return the imported files in hash order. A file is often named after its shop."""
    withholds_shops = "shop_name" in withheld or "shop_id" in withheld
    return tuple(
        SourceFile(
            name=None if withholds_shops else mask_contacts(record.name),
            sha256=record.sha256,
            format=record.format,
            reviews=record.reviews,
        )
        for record in sorted(read_imports(store), key=lambda record: (record.sha256, record.name))
    )


def list_labelers(store: Store, review_counts: Mapping[str, int]) -> tuple[LabelerSummary, ...]:
    """Return the labelers in `review_counts`, which counts the dataset's reviews by labeler."""
    return tuple(
        LabelerSummary(**asdict(labeler), reviews=review_counts[labeler.name])
        for labeler in read_labelers(store)
        if review_counts.get(labeler.name)
    )


def summarize_annotation(store: Store) -> AnnotationSummary | None:
    agreement = compute_annotator_agreement(store)
    if not agreement.annotator_count:
        return None
    return AnnotationSummary(
        annotators=agreement.annotator_count,
        overlapping_reviews=agreement.review_count,
        alpha=agreement.alpha,
        span_f1=agreement.span_f1,
    )
