"""`evaluate`: score a run, or a file of predictions, on a split of a dataset."""

import logging
from dataclasses import dataclass
from pathlib import Path

from models.config.schema import Target
from models.evaluation.answers import MatchedAnswers
from models.evaluation.baselines import find_majority_classes
from models.evaluation.candidates import (
    FileCandidate,
    InferenceOptions,
    build_empty_error,
    collect_training_keys,
    find_run_candidate,
)
from models.evaluation.reference import (
    ReferenceKind,
    get_reference_kind,
    read_reference,
    validate_options,
)
from models.runtime.devices import choose_device
from models.runtime.distributed import join_process_group
from models.scoring.metrics import Scores
from mtcom.dataset import open_dataset
from mtcom.records import Split
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Evaluation(Scores):
    """`accuracy` and the fields after it are copied from `labels`, or else from `terms`."""

    run: Path  # or the file of predictions, for which `model` is "file"
    model: str
    data: Path
    split: Split
    target: Target
    reference_labels: ReferenceKind  # of the first subject that is scored
    reviews: int
    training_reviews_left_out: int
    labels_left_out: int  # because the target is stars, and they have none
    labels_unanswered: int  # scored as `not_mentioned`
    missing_ids: int  # scored reviews that have no row in the file
    unknown_ids: int  # the file's ids that are not in the split
    accuracy: float | None
    macro_f1: float | None
    weighted_f1: float | None
    majority_accuracy: float | None


def evaluate(
    run: StrPath,
    *,
    data: StrPath | None = None,
    split: Split = "test",
    source: str | None = None,
    device: str = "auto",
    workspace: StrPath | None = None,
) -> Evaluation:
    """Score `run`, which may also be a file of predictions, without its training reviews.

    `data` defaults to the run's training dataset, or else the workspace's. `source` is "gold",
    "all" or a label source; it defaults to "gold" if the split has gold labels.
    """
    validate_options(split, source)
    resolved_workspace = Workspace.from_path(workspace)
    with join_process_group() as distributed:
        options = InferenceOptions(choose_device(device), resolved_workspace, distributed)
        run_candidate = find_run_candidate(run, resolved_workspace)
        dataset = open_dataset(
            data or (run_candidate and run_candidate.find_dataset()) or resolved_workspace.dataset
        )
        candidate = run_candidate or FileCandidate(Path(run).expanduser(), dataset, split, source)
        distributed.check_consistency(
            dataset=dataset.fingerprint, split=split, source=source, device=options.device.type
        )
        keys = distributed.run_on_main(lambda: collect_training_keys([candidate], dataset, split))
        reference = read_reference(dataset, split, candidate.target, source, keys)
        answers = candidate.answer_reviews(reference, options)
    matches = MatchedAnswers(reference, answers, find_majority_classes(reference))
    scores = matches.compute_scores()
    headline = scores.labels or scores.terms
    if (first_scores := headline or scores.boundaries) is None:
        raise build_empty_error(candidate, reference)
    if headline and sum(any(column) for column in zip(*headline.confusion, strict=True)) == 1:
        fix = " Train it longer." if run_candidate else ""
        logger.warning("The model gave every %s label the same class.%s", split, fix)
    file = candidate if isinstance(candidate, FileCandidate) else None
    return Evaluation(
        **vars(scores),
        run=candidate.path,
        model=candidate.model,
        data=dataset.folder,
        split=split,
        target=candidate.target,
        reference_labels=get_reference_kind(first_scores.sources),
        reviews=len(matches.review_ids),
        training_reviews_left_out=reference.training_reviews_left_out,
        labels_left_out=reference.labels_left_out,
        labels_unanswered=matches.unanswered_count,
        missing_ids=file.count_missing_ids(matches.review_ids) if file else 0,
        unknown_ids=file.count_unknown_ids(reference) if file else 0,
        accuracy=headline.accuracy if headline else None,
        macro_f1=headline.macro_f1 if headline else None,
        weighted_f1=headline.weighted_f1 if headline else None,
        majority_accuracy=headline.majority_accuracy if headline else None,
    )
