"""The bundled model's speed against plain Transformers, and its scores on real reviews.

    OMP_NUM_THREADS=1 python -m benchmarks.builtin speed
    python -m benchmarks.builtin aspects --split validation

Times are CPU seconds, so run it on one thread. The plain loop is float32 BERT-base on batches of
16 reviews, sorted by length so that it computes almost no padding.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence

import torch
from transformers import AutoModel, AutoTokenizer

import models
import mtcom
from benchmarks.measure import MTCOM_EXECUTABLE, SHARED_DIRECTORY, print_table
from models.builtin import BUILTIN_DIRECTORY, BUILTIN_NAME, GOLD_SCORE, GoldScore
from models.prediction.predictor import Query

ENCODER = "google-bert/bert-base-chinese"
CORPUS_DIRECTORY = SHARED_DIRECTORY / "data/aichallenger"
REPEATS, BATCH_SIZE = 3, 16


def measure_cpu_seconds(*functions: Callable[[], object]) -> list[float]:
    """Return each function's least CPU time, child processes included, over alternating calls."""

    def measure_call(function: Callable[[], object]) -> float:
        start = time.process_time() + sum(os.times()[2:4])
        function()
        return time.process_time() + sum(os.times()[2:4]) - start

    rounds = [list(map(measure_call, functions)) for _ in range(REPEATS)]
    return [min(seconds) for seconds in zip(*rounds, strict=True)]


def benchmark_cold_start() -> None:
    script = (
        "from transformers import AutoModel, AutoTokenizer\n"
        "for loader in AutoModel, AutoTokenizer:\n"
        f"    loader.from_pretrained({ENCODER!r}, local_files_only=True)"
    )
    command = [MTCOM_EXECUTABLE, "predict", BUILTIN_NAME, "--text", "牛肉很嫩，就是上菜太慢"]
    builtin, plain = measure_cpu_seconds(
        lambda: subprocess.run(command, capture_output=True, check=True),
        lambda: subprocess.run([sys.executable, "-c", script], capture_output=True, check=True),
    )
    row = ["Cold start (s)", f"{builtin:.1f}", f"{plain:.1f}", f"{builtin / plain:.2f}"]
    print_table(["", "builtin", "Transformers", "Ratio"], [row])


def benchmark_throughput() -> None:
    predictor = models.Predictor(BUILTIN_NAME, device="cpu")
    tokenizer, encoder = AutoTokenizer.from_pretrained(ENCODER), AutoModel.from_pretrained(ENCODER)

    @torch.inference_mode()
    def run_plain_loop(texts: Sequence[str]) -> None:
        ordered = sorted(texts, key=len)
        for start in range(0, len(ordered), BATCH_SIZE):
            batch = ordered[start : start + BATCH_SIZE]
            encoder(**tokenizer(batch, padding=True, return_tensors="pt"))

    def measure_row(name: str, texts: Sequence[str]) -> list[str]:
        builtin, plain = measure_cpu_seconds(
            lambda: predictor.predict_many(list(map(Query, texts))), lambda: run_plain_loop(texts)
        )
        rates = (len(texts) / builtin, len(texts) / plain, plain / builtin)
        return [name, *(f"{rate:.1f}" for rate in rates)]

    with (CORPUS_DIRECTORY / "train.csv").open(encoding="utf-8-sig", newline="") as file:
        reviews = [row[1] for row in csv.reader(file) if len(row[1]) >= 300]
    rows = [
        measure_row("15 to 30 characters", [reviews[row][: 15 + row % 16] for row in range(128)]),
        measure_row("300 characters", [text[:300] for text in reviews[:BATCH_SIZE]]),
    ]
    print_table(["Reviews a second", "builtin", "Transformers", "Ratio"], rows)


def score_aspects(split: str) -> None:
    """Print the evaluation on AI Challenger. The test split's score is saved with the model."""
    with tempfile.TemporaryDirectory() as workspace:
        mtcom.import_files([CORPUS_DIRECTORY / f"{split}.csv"], split="test", workspace=workspace)
        mtcom.build_dataset(workspace=workspace)
        command = [MTCOM_EXECUTABLE, "evaluate", BUILTIN_NAME, "--json", "--workspace", workspace]
        output = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    print(output.decode())
    if split == "test":
        result = json.loads(output)
        score = GoldScore(round(result["macro_f1"], 4), result["reviews"], "AI Challenger 2018")
        (BUILTIN_DIRECTORY / GOLD_SCORE).write_text(json.dumps(score._asdict()) + "\n", "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurement", choices=["speed", "aspects"])
    parser.add_argument("--split", choices=["validation", "test"], default="validation")
    arguments = parser.parse_args()
    if arguments.measurement == "speed":
        benchmark_cold_start()
        benchmark_throughput()
    else:
        score_aspects(arguments.split)


if __name__ == "__main__":
    main()
