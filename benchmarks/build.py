"""Benchmark `mtcom build --balance 10000` against a pandas script, as subprocesses on one store.

The store is synthetic: the paper's star distribution, texts of about 70 characters sampled from
300,000 clauses with highly skewed frequencies, 4% blank, 4% duplicates and 2% near-duplicates, up
to three tags and three photo URLs. For the photo row, the selected reviews' photos are 40 kB files.
Each result is the fastest of `--repeats` interleaved runs.
"""

import argparse
import hashlib
import sys
import tempfile
from pathlib import Path

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from benchmarks.measure import MTCOM_EXECUTABLE, measure_command, print_table
from mtcom.build.selection import select_photo_candidates
from mtcom.dataset import Recipe
from mtcom.records import Photo
from mtcom.store.database import open_store
from mtcom.store.photos import add_photo
from mtcom.store.rows import read_reviews
from mtcom.workspace import Workspace

PAPER_REVIEW_COUNT = 791_852
STAR_FRACTIONS = np.array([5_115, 7_428, 40_000, 150_000, 589_309]) / PAPER_REVIEW_COUNT
TAGS = "回头客 上菜快 味道赞 服务热情 不用排队 性价比高 分量足 环境优雅 交通便利 服务差 上菜慢"
PHRASES = "味道很好 服务态度差 环境不错 价格有点贵 分量很足 位置好找 下次还来 上菜太慢 牛肉很新鲜"


def make_store(workspace: Workspace, review_count: int) -> None:
    generator = np.random.default_rng(0)
    code_points = (0x4E00 + 3000 * generator.random((300_000, 12)) ** 3).astype(np.uint32)
    code_points[np.arange(12) >= generator.integers(4, 13, (300_000, 1))] = 0
    clauses = pa.array(PHRASES.split() + code_points.view("U12").ravel().tolist())
    tag_cells = [
        orjson.dumps(sorted({*generator.choice(TAGS.split(), 1 + index % 3).tolist()})).decode()
        for index in range(999)
    ]
    with open_store(workspace, create=True) as store, store.transaction():
        for start in range(0, review_count, 100_000):
            batch_size = min(100_000, review_count - start)
            offsets = np.cumsum(
                [0, *np.ceil(generator.lognormal(1.7, 0.8, batch_size)).astype(int)]
            )
            sampled_clauses = clauses.take(
                (len(clauses) * generator.random(offsets[-1]) ** 4).astype(int)
            )
            texts = pc.binary_join(
                pa.ListArray.from_arrays(offsets, sampled_clauses), "，"
            ).to_pylist()
            for index in range(0, batch_size - 50, 50):
                texts[index : index + 5] = (
                    "",
                    "",
                    texts[index + 5],
                    texts[index + 6],
                    texts[index + 7] + "推荐",
                )
            ratings = generator.choice([1.0, 2, 3, 4, 5], batch_size, p=STAR_FRACTIONS).tolist()
            store.connection.executemany(
                """INSERT INTO reviews (review_id, shop_id, shop_name, posted_at, photos, text,
                rating, tags) VALUES (1000000000 + ?1, ?1 / 500, '店' || (?1 / 500),
                1500000000000 + ?1 * 9000, json_array(?2 || 'a.jpg', ?2 || 'b.jpg', ?2 || 'c.jpg'),
                ?3, ?4, ?5)""",
                (
                    (
                        index,
                        f"http://photos.invalid/{index:032x}",
                        text,
                        rating,
                        tag_cells[index % 999],
                    )
                    for index, (text, rating) in enumerate(zip(texts, ratings, strict=True), start)
                ),
            )


def add_photos(workspace: Workspace) -> None:
    generator = np.random.default_rng(0)
    with open_store(workspace) as store:
        row_ids = select_photo_candidates(store, Recipe(balance=10_000, labels="paper"))
        keys = [key for review in read_reviews(store, row_ids) for key in review.photos]
        with store.transaction():
            for key in keys:
                content = generator.bytes(40_000)
                digest = hashlib.sha256(content).hexdigest()
                fingerprint = int(generator.integers(-(2**63), 2**63))
                add_photo(store, key, Photo(content, digest, fingerprint))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--reviews", type=int, default=PAPER_REVIEW_COUNT)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument(
        "--only-mtcom", action="store_true", help="skip pandas, for very large stores"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        make_store(workspace, options.reviews)
        build_command = [MTCOM_EXECUTABLE, "build", "-w", directory, "--balance", 10_000]
        paper_command = [*build_command, "--labels", "paper"]
        call_arguments = f"balance=10000, labels='paper', min_photos=0, workspace={directory!r}"
        pandas_command = [
            sys.executable,
            "-m",
            "benchmarks.build_pandas",
            directory,
            Path(directory, "peer"),
        ]

        def compare_commands(commands: dict[str, list[object]]) -> list[tuple[str, str, str]]:
            rounds = [list(map(measure_command, commands.values())) for _ in range(options.repeats)]
            best = zip(commands, map(min, zip(*rounds, strict=True)), strict=True)
            return [
                (name, f"{measurement.seconds:.1f}", f"{measurement.megabytes:.0f}")
                for name, measurement in best
            ]

        commands = {"`--labels paper`": [*paper_command, "--min-photos", 0]}
        if not options.only_mtcom:
            script = f"import mtcom; mtcom.build_dataset({call_arguments})"
            commands |= {
                "The same through `build_dataset`": [sys.executable, "-c", script],
                "pandas, the same work": pandas_command,
                "pandas, tying identical texts only": [*pandas_command, "--exact-only"],
                "`--labels evidence`": [*build_command, "--min-photos", 0],
            }
        rows = compare_commands(commands)
        if not options.only_mtcom:
            add_photos(workspace)
            rows += compare_commands(
                {"`--labels paper`, packing three photos a review": paper_command}
            )
        print_table([f"{options.reviews:,} reviews", "Seconds", "Peak MB"], rows)


if __name__ == "__main__":
    main()
