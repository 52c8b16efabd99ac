"""Measure how many deliberately flipped labels `audit` finds.

A tenth of the labels in one of AI Challenger's files are replaced by another class, at random. The
score is the fraction of those flips among the first entries of the audit, as many as a tenth of the
labels. The corpus's own errors compete with the flips, so a perfect audit would score under 100%.
"""

import argparse
import random
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import models
from benchmarks.measure import SHARED_DIRECTORY, print_table
from mtcom import build_dataset, import_files, open_dataset
from mtcom.records import POLARITIES

FLIPPED_FRACTION = 0.1


def flip_labels(path: Path, rng: random.Random) -> set[tuple[str, str]]:
    """Rewrite the shard `path`, and return the review id and aspect of each flipped label."""
    table = pq.read_table(path, memory_map=False)
    rows = table.to_pylist()
    labels = [(row["review_id"], label) for row in rows for label in row["labels"]]
    flipped = rng.sample(labels, round(FLIPPED_FRACTION * len(labels)))
    for _, label in flipped:
        label["polarity"] = rng.choice([name for name in POLARITIES if name != label["polarity"]])
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path)
    return {(review_id, label["aspect"]) for review_id, label in flipped}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=SHARED_DIRECTORY, help="the real data")
    parser.add_argument("--held-out", choices=("validation", "test"), default="validation")
    parser.add_argument("--run", default="builtin")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    corpus = options.shared / "data" / "aichallenger" / f"{options.held_out}.csv"
    with tempfile.TemporaryDirectory() as workspace:
        import_files([corpus], split="test", workspace=workspace)
        dataset = open_dataset(build_dataset(min_photos=0, workspace=workspace).folder)
        rng = random.Random(options.seed)
        flips = {flip for path in dataset.files("test") for flip in flip_labels(path, rng)}
        audit = models.audit(options.run, device=options.device, workspace=workspace)
    ranked = [(suspect.review_id, suspect.aspect) for suspect in audit.suspects]
    found = [len(flips.intersection(ranked[:count])) for count in (len(flips), len(ranked))]
    print_table(
        ["Labels checked", "Flipped", "Flips in the top tenth", "Listed", "Flips listed"],
        [
            [
                f"{audit.labels:,}",
                len(flips),
                f"{found[0] / len(flips):.1%}",
                f"{len(ranked):,}",
                f"{found[1] / len(flips):.1%}",
            ]
        ],
    )


if __name__ == "__main__":
    main()
