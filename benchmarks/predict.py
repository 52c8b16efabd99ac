"""`mtcom predict` on six aspects, against classifiers of review-aspect pairs.

    python -m venv /tmp/peer
    /tmp/peer/bin/pip install pyabsa==2.4.2 "transformers<5" update_checker==0.18.0
    /tmp/peer/bin/python -m spacy download en_core_web_sm
    python -m benchmarks.predict --pyabsa /tmp/peer/bin/python

All use the same untrained encoder of BERT-base's shape, on generated Chinese reviews of one
length, so that there is no padding. mtcom runs the default AESAL, with its parser and graphs.
PyABSA runs its cheapest model, BERT-SPC, offline. The command's time includes process start-up.
The others are timed once loaded and warm, and the slow ones get fewer reviews.
"""

import argparse
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from transformers import pipeline

import models
import mtcom
from benchmarks.encoders import save_base_encoder
from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table

ASPECTS = ["总体", "位置", "环境", "价格", "口味", "服务"]
GROUPS = ["others", "location", "environment", "price", "dish", "service"]
COLUMNS = [f"{group}_{part}" for group in GROUPS for part in "ab"]  # as in AI Challenger's files
SUBJECTS = ["毛肚", "锅底", "服务员", "上菜速度", "店里的环境", "价格", "位置", "甜品", "这家店"]
OPINIONS = ["很不错", "一般般", "让人失望", "比上次好多了", "实在说不过去", "还算可以", "特别棒"]
BENCHMARK_DIRECTORY = Path(__file__).parent


def generate_reviews(count: int, length: int) -> list[str]:
    rng = np.random.default_rng((count, length))

    def generate_clause() -> str:
        return rng.choice(SUBJECTS) + rng.choice(OPINIONS) + rng.choice(list("，，。"))

    return ["".join(generate_clause() for _ in range(length // 4))[:length] for _ in range(count)]


def train_run(directory: Path, encoder: str, parser: str, device: str) -> Path:
    for split, count in (("train", 4), ("validation", 3)):
        rows = [
            f"{index},{text}" + f",{index % 4 - 2}" * len(COLUMNS)
            for index, text in enumerate(generate_reviews(count, 20))
        ]
        header = ",".join(["id", "content", *COLUMNS])
        (directory / "in.csv").write_text("\n".join([header, *rows]), "utf-8")
        mtcom.import_files([directory / "in.csv"], split=split, workspace=directory)
    mtcom.build_dataset(workspace=directory)
    return models.train(
        "aesal", encoder=encoder, parser=parser, epochs=1, device=device, workspace=directory
    ).run


def measure_throughput(predict: Callable[[list[str]], object], texts: list[str]) -> float:
    predict(texts[:1])
    start = time.perf_counter()
    predict(texts)
    return len(texts) / (time.perf_counter() - start)


def benchmark_api(run: Path, texts: list[str], device: str) -> float:
    predictor = models.Predictor(run, device=device)
    assert len(predictor.predict(texts[0]).labels) == len(ASPECTS)
    return measure_throughput(
        lambda batch: predictor.predict_many(list(map(models.Query, batch))), texts
    )


def benchmark_command(run: Path, texts: list[str], device: str) -> float:
    table, out = run.with_name("reviews.csv"), run.with_name("predictions.csv")
    table.write_text("\n".join(["text", *texts]), "utf-8")
    command = [MTCOM_EXECUTABLE, "predict", run, "--input", table, "--out", out, "--device", device]
    return len(texts) / measure_command(command).seconds


def benchmark_pipeline(encoder: str, texts: list[str], device: str) -> float:
    classify = pipeline("text-classification", encoder, device=device, batch_size=32)

    def classify_pairs(batch: list[str]) -> object:
        return classify([{"text": text, "text_pair": name} for text in batch for name in ASPECTS])

    return measure_throughput(classify_pairs, texts)


def benchmark_pyabsa(python: str, encoder: str, texts: list[str], device: str) -> float:
    job, result = Path(encoder).with_name("job.json"), Path(encoder).with_name("rate.txt")
    content = {"encoder": encoder, "texts": texts, "aspects": ASPECTS, "device": device}
    job.write_text(json.dumps(content), "ascii")
    offline_env = {
        **os.environ,
        "PYTHONPATH": str(BENCHMARK_DIRECTORY.parent / "tests" / "offline"),
    }
    measure_command(
        [python, "-P", BENCHMARK_DIRECTORY / "predict_pyabsa.py", job, result], offline_env
    )
    return float(result.read_text("ascii"))


def run_benchmarks(options: argparse.Namespace, directory: Path) -> Iterator[list[str]]:
    device, encoder = options.device, save_base_encoder(directory / "encoder")
    run = train_run(directory, encoder, options.parser, device)
    float32_run = Path(shutil.copytree(run, run.with_name("float32")))
    record = json.loads((run / "run.json").read_bytes())
    record["config"]["training"]["precision"] = "float32"
    (float32_run / "run.json").write_text(json.dumps(record), "ascii")

    for length in options.lengths:
        texts = generate_reviews(max(options.characters // length, 1), length)
        api_texts, peer_texts = texts[: -(-len(texts) // 8)], texts[: -(-len(texts) // 40)]
        rates = {"Transformers pipeline": benchmark_pipeline(encoder, peer_texts, device)}
        if options.pyabsa:
            rates = {
                "PyABSA": benchmark_pyabsa(options.pyabsa, encoder, peer_texts, device),
                **rates,
            }
        rates["`Predictor`, float32"] = benchmark_api(float32_run, api_texts, device)
        rates["`Predictor`"] = benchmark_api(run, api_texts, device)
        rates[f"`mtcom predict`, {len(texts):,} reviews"] = benchmark_command(run, texts, device)
        peer_rate = next(iter(rates.values()))
        for name, throughput in rates.items():
            yield [str(length), name, f"{throughput:,.1f}", f"{throughput / peer_rate:.1f}×"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pyabsa", metavar="PYTHON", help="a Python that has PyABSA")
    parser.add_argument("--characters", type=int, default=48_000, help="of all reviews together")
    parser.add_argument("--lengths", type=int, nargs="+", default=[40, 400])
    parser.add_argument("--parser", default="auto")
    parser.add_argument("--device", default="cpu")
    with tempfile.TemporaryDirectory() as name:
        header = ["Characters", "Program", "Reviews a second", "Ratio"]
        print_table(header, run_benchmarks(parser.parse_args(), Path(name)))


if __name__ == "__main__":
    main()
