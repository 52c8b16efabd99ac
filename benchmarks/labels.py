"""Time the import and export of labelled reviews at several sizes.

The input is a synthetic CSV file with a text of about 60 characters and a polarity for each of the
six aspects. Times are CPU seconds, user plus system, so that other load does not distort them.
"""

import argparse
import csv
import os
import random
import shutil
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table
from mtcom.records import POLARITIES
from mtcom.taxonomy import load_taxonomy

CLAUSES = ["味道很好", "服务态度差", "环境不错", "价格有点贵", "分量很足", "位置好找"]
MAX_CORPUS_REVIEWS = 100_000  # `import` limits the size of XML and of the line formats
EXPORT_FILES = {
    "csv": "train.csv",
    "jsonl": "train.jsonl",
    "semeval": "train.xml",
    "targets": "train.txt",
    "multizol": "train.txt",
}


def write_table(path: Path, review_count: int) -> None:
    generator, aspects = random.Random(0), load_taxonomy().aspect_ids
    characters = list(map(chr, range(0x4E00, 0x5E00)))
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "text", *aspects])
        for index in range(review_count):
            filler = ["".join(generator.choices(characters, k=12)) for _ in range(4)]
            text = "，".join(generator.sample(CLAUSES, 2) + filler)
            writer.writerow([f"r{index}", text, *generator.choices(POLARITIES, k=len(aspects))])


def measure_mtcom(*arguments: object) -> str:
    before = os.times()
    megabytes = measure_command([MTCOM_EXECUTABLE, *arguments]).megabytes
    after = os.times()
    seconds = sum(after[2:4]) - sum(before[2:4])  # the children's user and system time
    result = f"{seconds:.1f} s, {megabytes:.0f} MB"
    print(*arguments[:3], result, file=sys.stderr, flush=True)
    return result


def measure_size(review_count: int, formats: list[str], reimport: bool) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as directory:
        table, workspace, out, copy = (
            Path(directory, name) for name in ("labels.csv", "workspace", "out", "copy")
        )
        write_table(table, review_count)
        results = {
            "`import`, a column per aspect": measure_mtcom("import", table, "-w", workspace),
            "`build`": measure_mtcom("build", "--min-photos", 0, "-w", workspace),
        }
        for name in formats:
            results[f"`export --format {name}`"] = measure_mtcom(
                "export", "--format", name, "--out", out, "-w", workspace
            )
            if reimport and (name in ("csv", "jsonl") or review_count <= MAX_CORPUS_REVIEWS):
                results[f"`import` of its `{EXPORT_FILES[name]}` ({name})"] = measure_mtcom(
                    "import", out / EXPORT_FILES[name], "-w", copy
                )
                shutil.rmtree(copy)
            shutil.rmtree(out)
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--formats", nargs="*", choices=EXPORT_FILES, default=list(EXPORT_FILES))
    parser.add_argument("--reimport", action="store_true", help="also import each training split")
    options = parser.parse_args()
    columns = [measure_size(count, options.formats, options.reimport) for count in options.reviews]
    print_table(
        ["Command", *(f"{count:,} reviews" for count in options.reviews)],
        ([name, *(column.get(name, "-") for column in columns)] for name in columns[0]),
    )


if __name__ == "__main__":
    main()
