"""Benchmark the commands that no other benchmark covers, as subprocesses and warm Python calls.

Each runs on a small and a large synthetic store (see `benchmarks.build`) and its dataset. The
workbook, the HAR file and the Label Studio export have a tenth as many reviews. `evaluate` and
`compare` read a balanced dataset of about a seventh, with tiny VECapsNets trained for one epoch.
The baseline ("Alternative") is a minimal hand-written script without validation; for `--help` and
`predict` it is the import of their required library. Each result is the fastest of `--repeats`.
"""

import argparse
import contextlib
import itertools
import logging
import os
import shutil
import sys
import tempfile
import timeit
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import orjson
import pandas

import annotation
import crawler
import models
import mtcom
from benchmarks.build import make_store
from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table
from crawler.sample.protocol import REVIEWS_PATH, MeituanSite, SiteReview, SiteShop
from crawler.sample.server import SiteRequest
from mtcom.records import Review
from mtcom.store.database import open_store
from mtcom.store.rows import read_reviews
from mtcom.workspace import Workspace

TEXT = "味道很好，就是服务太差"
PANDAS_IMPORTS = "import glob, json, sqlite3, pandas as pd; "
TO_SQL_CALL = ".to_sql('reviews', sqlite3.connect('new'))"


@dataclass(frozen=True)
class BenchmarkCase:
    """A command and its baseline. The output path `new` and the cache are deleted before a run."""

    command: str
    function: Callable[[], object] | None = None
    baseline_name: str = ""
    baseline_script: str = ""


CASES = (
    BenchmarkCase("--help", None, "`import typer`", "import typer"),
    BenchmarkCase(
        "status",
        mtcom.workspace_status,
        "sqlite3, stars only",
        "import sqlite3; sqlite3.connect('mtcom-data/store.sqlite')"
        ".execute('SELECT rating, count(*) FROM reviews GROUP BY 1').fetchall()",
    ),
    BenchmarkCase(
        "tags",
        mtcom.map_tags,
        "pandas, counts only",
        PANDAS_IMPORTS
        + "pd.read_sql('SELECT tags FROM reviews', sqlite3.connect('mtcom-data/store.sqlite'))"
        ".tags.map(json.loads).explode().value_counts()",
    ),
    BenchmarkCase(
        "report",
        mtcom.write_report,
        "pandas, two tables",
        PANDAS_IMPORTS + "d = pd.read_parquet(glob.glob('mtcom-data/dataset/data/*')); "
        "d.tags.explode().value_counts(); "
        "pd.DataFrame(list(d.labels.explode().dropna())).value_counts()",
    ),
    BenchmarkCase(
        "import reviews.xlsx -w new",
        lambda: mtcom.import_files("reviews.xlsx", workspace="new"),
        "pandas, calamine",
        PANDAS_IMPORTS + "pd.read_excel('reviews.xlsx', engine='calamine')" + TO_SQL_CALL,
    ),
    BenchmarkCase(
        "import session.har -w new",
        lambda: crawler.import_responses("session.har", workspace="new"),
        "json and pandas",
        PANDAS_IMPORTS
        + "pd.DataFrame(row for entry in json.load(open('session.har', 'rb'))['log']['entries'] "
        "for row in json.loads(entry['response']['content']['text'])['data']['comments'])"
        ".astype(str)" + TO_SQL_CALL,
    ),
    BenchmarkCase("annotate push --out new", lambda: annotation.push(out="new")),
    BenchmarkCase("annotate export export.json", lambda: annotation.export("export.json")),
    BenchmarkCase("annotate status", annotation.status),
    BenchmarkCase(
        "evaluate ../run0 --data balanced",
        lambda: models.evaluate("../run0", data="balanced"),
    ),
    BenchmarkCase(
        f"predict ../run0 --text {TEXT}",
        lambda: models.predict("../run0", text=TEXT),
        "`import torch`",
        "import torch",
    ),
    BenchmarkCase(
        "compare ../run0 ../run1 --data balanced",
        lambda: models.compare(["../run0", "../run1"], data="balanced"),
    ),
)


def write_inputs(review_count: int) -> None:
    make_store(Workspace.from_path(), review_count)
    mtcom.build_dataset(min_photos=0)
    mtcom.build_dataset(min_photos=0, balance=review_count // 25, out="balanced")
    with open_store(Workspace.from_path()) as store:
        reviews = list(read_reviews(store, range(1, review_count // 10 + 1)))
    rows = (
        (
            review.review_id,
            review.shop_name,
            review.text,
            review.rating,
            f"{review.posted_at:%F %T}",
        )
        for review in reviews
    )
    table = pandas.DataFrame(rows, columns=["评论ID", "店名", "评论内容", "评分", "评论时间"])
    table.to_excel("reviews.xlsx", index=False)
    Path("session.har").write_bytes(
        orjson.dumps({"log": {"entries": list(generate_har_entries(reviews))}})
    )
    task_annotation = {
        "completed_by": 1,
        "result": [{"from_name": "service", "value": {"choices": ["4"]}}],
    }
    tasks = [
        {
            "id": task_id,
            "data": {"review_id": review.review_id, "text": review.text},
            "annotations": [task_annotation],
        }
        for task_id, review in enumerate(reviews)
    ]
    Path("export.json").write_bytes(orjson.dumps(tasks))


def generate_har_entries(reviews: list[Review]) -> Iterator[object]:
    rows = [
        SiteReview(int(review.review_id), review.text, int(10 * review.rating), 16 * 10**11)
        for review in reviews
    ]
    for shop_id, start in enumerate(range(0, len(rows), 10)):
        site = MeituanSite([SiteShop(shop_id, "店", rows[start : start + 10])])
        body = site(SiteRequest("", REVIEWS_PATH, {"id": str(shop_id)}, {})).body.decode()
        request = {"url": f"http://shop.invalid{REVIEWS_PATH}?id={shop_id}"}
        yield {"request": request, "response": {"status": 200, "content": {"text": body}}}


def remove_outputs() -> None:
    for directory in ("new", "mtcom-data/cache"):
        shutil.rmtree(directory, ignore_errors=True)
    Path("new").unlink(missing_ok=True)


def time_case(case: BenchmarkCase, review_count: int, repeats: int) -> list[object]:
    def measure_fastest(*command: str):
        return min(remove_outputs() or measure_command(command) for _ in range(repeats))

    measurement = measure_fastest(MTCOM_EXECUTABLE, *case.command.split())
    warm_seconds = case.function and min(
        timeit.repeat(case.function, remove_outputs, number=1, repeat=repeats + 1)
    )
    baseline_seconds = (
        case.baseline_script
        and f"{measure_fastest(sys.executable, '-c', case.baseline_script).seconds:.2f}"
    )
    name = " ".join(
        itertools.takewhile(lambda word: word[0] != "." and word != "-w", case.command.split())
    )
    cells = (
        f"{measurement.seconds:.2f}",
        f"{measurement.megabytes:.0f}",
        f"{warm_seconds:.3f}" if warm_seconds else "",
    )
    return [f"`{name}`", f"{review_count:,}", *cells, case.baseline_name, baseline_seconds]


def run_cases(
    review_counts: list[int], cases: list[BenchmarkCase], repeats: int
) -> Iterator[list[object]]:
    for review_count in review_counts:
        Path(str(review_count)).mkdir()
        with contextlib.chdir(str(review_count)):
            write_inputs(review_count)
            if review_count == review_counts[0] and any("run0" in case.command for case in cases):
                for run_directory in ("../run0", "../run1"):
                    models.train(
                        "vecapsnet",
                        preset="tiny",
                        epochs=1,
                        seed=int(run_directory[-1]),
                        out=run_directory,
                    )
            yield from (time_case(case, review_count, repeats) for case in cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="Prefixes of the commands to run.")
    options = parser.parse_args()
    os.environ.pop("MTCOM_WORKSPACE", None)  # the inputs are written to the default workspace
    os.environ.pop("LABEL_STUDIO_URL", None)
    logging.disable(logging.WARNING)
    cases = [case for case in CASES if case.command.startswith(tuple(options.only))]
    header = ["Command", "Reviews", "Seconds", "Peak MB", "Function, s", "Alternative", "Seconds"]
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        print_table(header, run_cases(options.reviews, cases, options.repeats))


if __name__ == "__main__":
    main()
