"""Benchmark `mtcom import` against pandas `read_csv` then `to_sql`, each as a subprocess.

    python -m benchmarks.importing [--reviews 791852] [--repeats 3]

The CSV is generated from a seed: shuffled ten-digit review ids, a shop, stars x 10, epoch
milliseconds, a Chinese text of about 75 characters (one in 200 with a phone number), up to three of
50 tags and up to five photo URLs. A second file has no ids, like most saved files.

pandas copies the cells unchanged into a table with an index on the review id (or, with no ids, on
shop and time), created after the inserts, which is fastest. It parses no rating, time or list,
masks nothing and does not deduplicate. The table shows each fastest run into a new database.
"""

import argparse
import csv
import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table

PANDAS_SCRIPT = """
import sqlite3, sys
import pandas as pd
frame = pd.read_csv(sys.argv[1], engine=sys.argv[3])
key = "review_id" if "review_id" in frame else "shop_id, time"
with sqlite3.connect(sys.argv[2]) as connection:
    frame.to_sql("reviews", connection, index=False)
    connection.execute(f"CREATE INDEX reviews_by_key ON reviews ({key})")
"""
SUBJECTS = ["味道", "服务员", "环境", "价格", "牛肉", "上菜速度", "锅底", "位置", "分量", "甜品"]
OPINIONS = ["真的很不错", "一般般", "比上次差了一点", "让人惊喜", "还可以吧", "不值68元", "要点赞"]
TAGS = [subject + opinion for subject in SUBJECTS for opinion in ["赞", "好", "不错", "一般", "差"]]


def write_reviews(path: Path, review_count: int, *, with_ids: bool) -> None:
    generator = random.Random(0)
    clauses = [subject + opinion for subject in SUBJECTS for opinion in OPINIONS]
    header = ["review_id", "shop_id", "star", "time", "comment", "tags", "photos"]
    first_column = 0 if with_ids else 1
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header[first_column:])
        for index, review_id in enumerate(generator.sample(range(10**9, 3 * 10**9), review_count)):
            text = "，".join(generator.choices(clauses, k=generator.randint(1, 17)))
            photos = (
                f"http://127.0.0.1/shaitu/{generator.getrandbits(128):032x}.jpg"
                for _ in range(generator.choice([0, 0, 0, 1, 3, 5]))
            )
            row = [
                review_id,
                1_000_000 + index // 400,
                generator.choice([10, 20, 30, 40, 45, 50, 50]),
                generator.randrange(1_450_000_000_000, 1_650_000_000_000),
                text + ("。订座13800000000" if index % 200 == 0 else "。"),
                "|".join(generator.sample(TAGS, generator.randint(0, 3))),
                "|".join(photos),
            ]
            writer.writerow(row[first_column:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=791_852)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        csv_path, output_directory = Path(directory, "reviews.csv"), Path(directory, "output")
        pandas_command = [
            sys.executable,
            "-c",
            PANDAS_SCRIPT,
            csv_path,
            output_directory / "pandas.sqlite",
        ]
        commands = {
            "pandas": [*pandas_command, "c"],
            "pandas, `engine='pyarrow'`": [*pandas_command, "pyarrow"],
            "`mtcom import`": [
                MTCOM_EXECUTABLE,
                "import",
                csv_path,
                "--workspace",
                output_directory,
            ],
        }
        for with_ids in (True, False):
            write_reviews(csv_path, options.reviews, with_ids=with_ids)
            runs = {name: [] for name in commands}
            for _ in range(options.repeats):
                for name, command in commands.items():
                    shutil.rmtree(output_directory, ignore_errors=True)
                    output_directory.mkdir()
                    runs[name].append(measure_command(command))
            runs["`mtcom import`, again"] = [measure_command(commands["`mtcom import`"])]
            file_description = (
                f"{'With' if with_ids else 'No'} ids, {csv_path.stat().st_size / 1e6:.0f} MB"
            )
            for name, measurements in runs.items():
                best = min(measurements)
                ratio = min(runs["pandas"]).seconds / best.seconds
                rows.append(
                    [
                        file_description,
                        name,
                        f"{best.seconds:.2f}",
                        f"{ratio:.2f}",
                        f"{best.megabytes:.0f}",
                    ]
                )
    print_table(["File", "Program", "Seconds", "Speed against pandas", "Peak MB"], rows)


if __name__ == "__main__":
    main()
