"""Peak memory of `mtcom train vecapsnet --preset tiny --epochs 1`, by the dataset's size.

Every generated review has three photos, and the cache starts empty. The network is tiny and
routing is not compiled, so that memory that grows with the dataset is easy to detect.
"""

import argparse
import os
import random
import tempfile
from pathlib import Path

from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table
from testkit import corpus


def make_review(rng: random.Random) -> dict:
    photos = tuple(f"file:{polarity}{rng.randrange(5)}" for polarity in range(3))
    return {**corpus.make_text_review(rng), "spans": (), "photos": photos}


def measure_memory(review_count: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        directory = corpus.make_workspace(Path(name), make_review, review_count)
        command = [
            MTCOM_EXECUTABLE,
            "train",
            "vecapsnet",
            "--preset=tiny",
            "--epochs=1",
            "-w",
            directory,
        ]
        peak_megabytes = measure_command(
            command, os.environ | {"TORCH_COMPILE_DISABLE": "1"}
        ).megabytes
        cache_bytes = sum(path.stat().st_size for path in directory.glob("cache/*"))
    return [f"{review_count:,}", f"{peak_megabytes:,.0f}", f"{cache_bytes / 1e6:,.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, nargs="+", default=[4000, 42_543])
    print_table(
        ["Reviews", "Peak MB", "Cache MB"], map(measure_memory, parser.parse_args().reviews)
    )


if __name__ == "__main__":
    main()
