"""What is scored: a run, or a file of anyone's predictions."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from models.builtin import is_builtin
from models.config.schema import Target
from models.data.features import open_features
from models.data.review_keys import REVIEW_KEYS, ReviewKeys, read_review_keys
from models.data.splits import get_cache_directory
from models.evaluation.answers import Answers, get_class_names, to_extracted_terms
from models.evaluation.reference import NOT_MENTIONED, Reference, read_reference
from models.examples import AspectTarget, Example, ExtractedTerm, ModelOutput, Term
from models.runs.storage import (
    METRICS,
    RECORD,
    VOCABULARY,
    WEIGHTS,
    Run,
    find_run,
    open_run,
    read_record,
    translate_read_errors,
)
from models.runs.validation import list_component_files
from models.runtime.distributed import SINGLE_PROCESS, DistributedContext
from models.runtime.tensors import limit_cpu_threads
from models.scoring.inference import gather_outputs
from mtcom.dataset import MANIFEST, TAXONOMY, Dataset
from mtcom.errors import UserError
from mtcom.file_hashes import hash_file
from mtcom.labels.aspects import find_mentioned_aspects
from mtcom.prediction_files import read_predictions
from mtcom.records import GENERAL, GOLD_SOURCES, Split
from mtcom.taxonomy import load_taxonomy
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)

_TABLE_SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")


@dataclass(frozen=True)
class InferenceOptions:
    device: torch.device
    workspace: Workspace
    distributed: DistributedContext = SINGLE_PROCESS


class RunCandidate:
    """The run in the directory `path`. Its model is loaded only to answer."""

    def __init__(self, path: Path):
        self.path, self.record = path, read_record(path)
        self.model: str = self.record.config.model
        self.target: Target = self.record.task.target

    @cached_property
    def training_keys(self) -> ReviewKeys | None:
        with translate_read_errors(self.path / REVIEW_KEYS):
            return read_review_keys(self.path)

    def find_dataset(self) -> Path | None:
        """Return the directory of the dataset that trained the run, if it still exists.

        In a copied or moved workspace, this is the copy's dataset.
        """
        if not self.record.dataset_folder:
            return None
        directory = self.path.resolve()
        recorded = (directory / self.record.dataset_folder).resolve()
        root = directory.parent.parent
        if directory.parent == Workspace(root).runs and not recorded.is_relative_to(root):
            # Format 1 has an absolute path. The original workspace holds the same run.
            for original_root in recorded.parents:
                original_record = Workspace(original_root).runs / directory.name / RECORD
                copy = root / recorded.relative_to(original_root)
                if (
                    original_record.is_file()
                    and hash_file(original_record) == hash_file(directory / RECORD)
                    and (copy / MANIFEST).is_file()
                ):
                    return copy
        return recorded if (recorded / MANIFEST).is_file() else None

    def hash_content(self) -> str | None:
        """Return a key for all that the answers depend on, or None while the run is unfinished."""
        if not ((self.path / METRICS).is_file() or is_builtin(self.path)):
            return None
        paths = [self.path / name for name in (RECORD, WEIGHTS, TAXONOMY, VOCABULARY)]
        paths += sorted(list_component_files(self.path))
        return " ".join(hash_file(path) for path in paths if path.is_file())

    def answer_reviews(self, reference: Reference, options: InferenceOptions) -> Answers:
        """Answer as `predict` does, except that the aspect is given if all are mentioned."""
        task, taxonomy = self.record.task, load_taxonomy(self.path / TAXONOMY)
        results = compute_outputs(open_run(self.path, options.device), reference, options)
        is_filtered = reference.has_not_mentioned and NOT_MENTIONED not in task.classes
        labels = []
        for review, (example, output) in zip(reference.reviews, results, strict=True):
            aspects = set(task.phrases)
            if is_filtered:
                aspects = {GENERAL, *find_mentioned_aspects(taxonomy, review.text, review.tags)}
            labels.append(
                {
                    target.aspect: task.classes[logits.argmax()]
                    for target, logits in zip(example.aspect_targets, output.labels, strict=True)
                    if target.aspect in aspects
                }
            )
        terms = [[int(logits.argmax()) for logits in output.terms] for _, output in results]
        spans = [output.extracted_terms for _, output in results]
        return Answers(
            labels=labels if task.phrases else None,
            terms=terms if task.judges_terms else None,
            spans=spans if task.finds_terms and task.judges_terms else None,
            boundaries=spans if task.finds_terms else None,
        )


class FileCandidate:
    """The predictions in the file `path`, for the reviews of `dataset`."""

    model = "file"

    def __init__(self, path: Path, dataset: Dataset, split: Split, source: str | None):
        self.path = path
        self.predictions = read_predictions(path, load_taxonomy(dataset.taxonomy).aspect_ids)
        stars = [label.stars for row in self.predictions.values() for label in row.labels]
        # Stars imply polarities, so they are not scored if that would leave out all gold labels.
        self.target: Target = "polarity"
        if stars and all(stars):
            reference = read_reference(dataset, split, "polarity", source)
            is_gold = reference.label_sources == GOLD_SOURCES
            reference = read_reference(
                dataset, split, "stars", source or ("gold" if is_gold else None)
            )
            if any(review.labels for review in reference.reviews):
                self.target = "stars"

    def count_unknown_ids(self, reference: Reference) -> int:
        return len(self.predictions.keys() - reference.split_ids)

    def count_missing_ids(self, review_ids: Iterable[str]) -> int:
        return sum(review_id not in self.predictions for review_id in review_ids)

    def answer_reviews(self, reference: Reference, options: InferenceOptions) -> Answers:
        """A review without a row has no answers."""
        rows = [self.predictions.get(review.review_id) for review in reference.reviews]
        if rows and not any(rows):
            raise UserError(
                f"{self.path} has none of the {len(rows):,} review ids that are scored in the "
                f"{reference.split} split of {reference.dataset.folder}. Expected ids such as "
                f"{reference.reviews[0].review_id!r:.80}, found "
                f"{next(iter(self.predictions))!r:.80}. Check --data and --split."
            )
        for review, row in zip(reference.reviews, rows, strict=True):
            if row:
                row.check_text(review.text)
        labels = [get_class_names(row.labels, self.target) if row else {} for row in rows]
        spans = [to_extracted_terms(row.spans or ()) if row else [] for row in rows]
        boundaries = [
            [ExtractedTerm(*offsets, -1, 0) for offsets in row.boundaries] if row else []
            for row in rows
        ]
        all_rows = self.predictions.values()
        return Answers(
            labels=labels if any(row.labels for row in all_rows) else None,
            spans=spans if any(row.spans for row in all_rows) else None,
            boundaries=boundaries if any(row.boundaries for row in all_rows) else None,
        )


Candidate = RunCandidate | FileCandidate


def find_run_candidate(
    name: StrPath, workspace: Workspace, *, warn_if_outdated: bool = True
) -> RunCandidate | None:
    """Return the run `name`, or None if `name` is the path of a file of predictions."""
    path = Path(name).expanduser()
    is_run = any((directory / RECORD).is_file() for directory in (path, workspace.runs / name))
    if not is_run and (path.is_file() or path.suffix.lower() in _TABLE_SUFFIXES):
        return None
    return RunCandidate(find_run(name, workspace, warn_if_outdated=warn_if_outdated))


def collect_training_keys(
    candidates: Iterable[Candidate], dataset: Dataset, split: Split
) -> ReviewKeys:
    """Return the sorted keys of the reviews that trained any of `candidates`.

    A run contributes none to the train split of its own dataset, whose score is a training score.
    """
    keys = [np.empty(0, np.int64)]
    for run in (candidate for candidate in candidates if isinstance(candidate, RunCandidate)):
        is_same_dataset = run.record.dataset_fingerprint == dataset.fingerprint
        if run.training_keys is None and not is_same_dataset:
            logger.warning(
                "%s differs from the dataset that trained %s, which has no record of its training "
                "reviews. Any of them in the %s split inflate the scores. Train the run again.",
                dataset.folder,
                run.path,
                split,
            )
        elif run.training_keys is not None and not (is_same_dataset and split == "train"):
            keys.append(run.training_keys)
    return np.unique(np.concatenate(keys))


def compute_outputs(
    run: Run, reference: Reference, options: InferenceOptions
) -> list[tuple[Example, ModelOutput]]:
    """Run the model on each review of `reference`, for the aspects and terms that it can answer."""
    task, reviews = run.record.task, reference.reviews
    if not reviews:
        return []
    options.distributed.check_consistency(run=(run.record.identity, run.calibration))
    cache_directory = get_cache_directory(options.workspace)
    with (
        limit_cpu_threads(run.record.config.training.threads),
        open_features(
            reference.dataset, reference.split, run.reader, run.photos, cache_directory
        ) as features,
    ):

        def load_examples(indices: list[int]) -> list[Example]:
            return [
                Example(
                    review.text,
                    features.read_tokens(review.index),
                    features.read_photos(review.index),
                    [
                        AspectTarget(label.aspect)
                        for label in review.labels
                        if label.aspect in task.phrases
                    ],
                    [Term(term.start, term.end) for term in review.terms if task.judges_terms],
                )
                for review in map(reviews.__getitem__, indices)
            ]

        lengths = [len(features.read_tokens(review.index)["starts"]) for review in reviews]
        return gather_outputs(run.model, np.array(lengths), load_examples, options.distributed)


def build_empty_error(candidate: Candidate, reference: Reference) -> UserError:
    """Explain why `reference` has nothing that `candidate` answers."""
    subject = f"The {reference.split} split of {reference.dataset.folder}"
    if reference.training_reviews_left_out and not reference.reviews:
        return UserError(
            f"{subject} has no label to score, after leaving out its "
            f"{reference.training_reviews_left_out:,} training reviews. "
            "Choose another --split, --source or --data."
        )
    return UserError(
        f"{subject} has no label of the chosen source that {candidate.path} answers. "
        "Choose another --split, --source or --data."
    )
