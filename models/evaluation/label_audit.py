"""`audit`: list the dataset's labels that a run most confidently contradicts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from models.builtin import BUILTIN_NAME
from models.evaluation.candidates import InferenceOptions, RunCandidate, compute_outputs
from models.evaluation.reference import Reference, read_reference, validate_options
from models.runs.storage import Run, find_run, open_run
from models.runtime.devices import choose_device
from mtcom.atomic import atomic_write
from mtcom.dataset import open_dataset
from mtcom.errors import UserError
from mtcom.records import SPLITS, Split
from mtcom.spreadsheet import write_csv
from mtcom.workspace import StrPath, Workspace

_OUTPUT_SUFFIXES = (".csv", ".jsonl", ".parquet")


@dataclass(frozen=True)
class SuspectLabel:
    """`label` and `predicted` are polarities, or stars. The probabilities are calibrated."""

    review_id: str
    split: Split
    aspect: str
    source: str
    label: str
    label_probability: float
    predicted: str
    confidence: float  # the probability of `predicted`
    text: str


@dataclass(frozen=True)
class Audit:
    run: Path
    data: Path
    labels: int  # that the run checked
    labels_left_out: int  # of an aspect or a class that the run did not learn
    training_reviews_left_out: int
    out: Path | None
    suspects: tuple[SuspectLabel, ...]  # all that it contradicts, by increasing `label_probability`


def audit(
    run: StrPath = BUILTIN_NAME,
    *,
    data: StrPath | None = None,
    split: Split | None = None,
    source: str = "all",
    out: StrPath | None = None,
    device: str = "auto",
    workspace: StrPath | None = None,
) -> Audit:
    """Check the labels of `split`, or of all splits, except in the reviews that trained `run`.

    `data` defaults to the workspace's dataset. `out` is a .csv, .jsonl or .parquet file.
    """
    validate_options(split or "test", source)
    out_path = None if out is None else Path(out).expanduser()
    if out_path and (out_path.suffix.lower() not in _OUTPUT_SUFFIXES or out_path.is_dir()):
        raise UserError(f"--out must be a file ending in {', '.join(_OUTPUT_SUFFIXES)}, got {out}.")
    options = InferenceOptions(choose_device(device), Workspace.from_path(workspace))
    dataset = open_dataset(data or options.workspace.dataset)
    if out_path and out_path.resolve().is_relative_to((dataset.folder / "data").resolve()):
        raise UserError(f"--out {out} is among the dataset's own files. Choose another path.")
    candidate = RunCandidate(find_run(run, options.workspace))
    is_same_dataset = candidate.record.dataset_fingerprint == dataset.fingerprint
    if candidate.training_keys is None and not is_same_dataset:
        raise UserError(
            f"{candidate.path} has no record of its training reviews, and {dataset.folder} is not "
            "the dataset that trained it. Train the run again, or omit --run."
        )

    loaded_run = open_run(candidate.path, options.device)
    suspects: list[SuspectLabel] = []
    label_count = unchecked_count = training_count = 0
    for name in [split] if split else SPLITS:
        reference = read_reference(dataset, name, candidate.target, source, candidate.training_keys)
        if is_same_dataset and name == "train":
            training_count += len(reference.split_ids)
            continue
        checked = list(_check_labels(loaded_run, reference, options))
        suspects += (label for label in checked if label.predicted != label.label)
        label_count += len(checked)
        unchecked_count += sum(len(review.labels) for review in reference.reviews) - len(checked)
        unchecked_count += reference.labels_left_out
        training_count += reference.training_reviews_left_out
    if not label_count:
        raise UserError(
            f"{dataset.folder} has no label that {run} can check: it trained on "
            f"{training_count:,} of the reviews, and did not learn {unchecked_count:,} of the "
            "other labels. Choose another --run, --split or --source."
        )
    suspects.sort(key=lambda label: label.label_probability)
    if out_path:
        _write_suspects(out_path, suspects)
    return Audit(
        candidate.path,
        dataset.folder,
        label_count,
        unchecked_count,
        training_count,
        out_path,
        tuple(suspects),
    )


def _check_labels(
    run: Run, reference: Reference, options: InferenceOptions
) -> Iterator[SuspectLabel]:
    """Yield each label whose aspect and class the run learned, whether it agrees or not."""
    classes = run.record.task.classes
    results = compute_outputs(run, reference, options)
    for review, (example, output) in zip(reference.reviews, results, strict=True):
        aspects = (target.aspect for target in example.aspect_targets)
        logits_by_aspect = dict(zip(aspects, output.labels, strict=True))
        for label in review.labels:
            if label.aspect in logits_by_aspect and label.gold < len(classes):
                probabilities = run.calibration.labels(logits_by_aspect[label.aspect])
                yield SuspectLabel(
                    review.review_id,
                    reference.split,
                    label.aspect,
                    label.source,
                    classes[label.gold],
                    round(float(probabilities[label.gold]), 6),
                    classes[probabilities.argmax()],
                    round(float(probabilities.max()), 6),
                    review.text,
                )


def _write_suspects(path: Path, suspects: Sequence[SuspectLabel]) -> None:
    rows = list(map(vars, suspects))
    schema = pa.schema(
        (field.name, pa.float64() if field.type is float else pa.string())
        for field in fields(SuspectLabel)
    )
    with atomic_write(path) as temporary_path:
        match path.suffix.lower():
            case ".csv":
                write_csv(temporary_path, [schema.names, *(row.values() for row in rows)])
            case ".jsonl":
                temporary_path.write_bytes(b"".join(orjson.dumps(row) + b"\n" for row in rows))
            case _:
                pq.write_table(pa.Table.from_pylist(rows, schema), temporary_path)
