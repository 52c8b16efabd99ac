"""The bundled model. This package is its run directory, which is read-only.

Unlike other runs, it stores only an adapter and the heads. Its base encoder and tokenizer come
from the Hugging Face Hub.
"""

import json
from pathlib import Path
from typing import NamedTuple

BUILTIN_NAME = "builtin"
BUILTIN_DIRECTORY = Path(__file__).resolve().parent
GOLD_SCORE = "gold_score.json"  # benchmarks/builtin.py writes it, and retraining deletes it


class GoldScore(NamedTuple):
    macro_f1: float
    review_count: int
    corpus: str


def is_builtin(run_directory: Path) -> bool:
    return run_directory.resolve() == BUILTIN_DIRECTORY


def read_gold_score() -> GoldScore | None:
    """Return the score on a human-labelled test split, or None if the weights are unscored."""
    path = BUILTIN_DIRECTORY / GOLD_SCORE
    return GoldScore(**json.loads(path.read_bytes())) if path.is_file() else None
