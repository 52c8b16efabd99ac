"""What a run derives from: the run in `--init`, its word vectors and its training reviews."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from torch import Tensor

from models.config.schema import ModelConfig, WordSettings
from models.data.review_keys import (
    REVIEW_KEYS,
    ReviewKeys,
    compute_review_keys,
    read_review_keys,
    write_review_keys,
)
from models.runs.storage import WEIGHTS, RunRecord, open_run, read_tensors, translate_read_errors
from models.scoring.calibration import Calibration
from models.training.supervision import Supervision
from mtcom.dataset import Dataset
from mtcom.file_hashes import hash_file


@dataclass(frozen=True)
class InitialRun:
    """The run in `--init`."""

    directory: Path
    record: RunRecord
    calibration: Calibration
    review_keys: ReviewKeys | None

    def read_weights(self) -> dict[str, Tensor]:
        return read_tensors(self.directory / WEIGHTS)[0]


def open_initial_run(directory: Path) -> InitialRun:
    """Load the run once, which rejects unsafe or damaged files as `predict` does."""
    run = open_run(directory)
    with translate_read_errors(directory / REVIEW_KEYS):
        review_keys = read_review_keys(directory)
    # Transformers treats a missing relative path as a Hub id.
    return InitialRun(directory.resolve(), run.record, run.calibration, review_keys)


def hash_vectors(config: ModelConfig) -> str:
    """Return the SHA-256 of the `--vectors` file, or "" if the vectors are not from a file."""
    if not isinstance(config.network, WordSettings) or config.network.vectors == "random":
        return ""
    path = Path(config.network.vectors).expanduser()
    return hash_file(path) if path.is_file() else ""


def record_reviews(
    run_directory: Path, dataset: Dataset, supervision: Supervision, initial_run: InitialRun | None
) -> None:
    """Write the keys of the training reviews, and of those that `initial_run` recorded.

    A published benchmark may repeat a training text in a held-out split, all of whose rows must
    still be scored, so the dataset's own held-out reviews are not recorded.
    """
    keys = np.fromiter(
        (
            compute_review_keys([example.review_id], [example.text])[0]
            for example in supervision.iter_examples()
        ),
        np.int64,
    )
    held_out_keys = [
        compute_review_keys(table["review_id"].to_pylist(), table["text"].to_pylist())
        for split in ("validation", "test")
        for table in dataset.batches(split, ["review_id", "text"])
    ]
    keys = np.setdiff1d(keys, np.concatenate(held_out_keys))
    if initial_run and initial_run.review_keys is not None:
        keys = np.union1d(keys, initial_run.review_keys)
    write_review_keys(run_directory, keys)
