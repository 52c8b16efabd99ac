"""Time `predict --page --out .xlsx` without the model: `python -m benchmarks.shop_page DUMP.xlsx`.

The dump is split into one workbook per month. Each further copy has other shops and other texts.
"""

import argparse
import resource
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from models import predict_file
from mtcom.xlsx import Column, open_workbook
from testkit.given_answers import predict_with_lexicon, use_predictions


def write_months(dump: pd.DataFrame, directory: Path) -> None:
    directory.mkdir()
    months = pd.to_datetime(dump["评论时间"].astype(int), unit="ms").dt.to_period("M")
    for month, rows in dump.groupby(months):
        with (directory / f"{month}.xlsx").open("wb") as file, open_workbook(file, ["1"]) as book:
            book.write_sheet("1", list(map(Column, dump.columns)), rows.to_numpy().tolist())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    parser.add_argument("--copies", type=int, default=1)
    arguments = parser.parse_args()
    dump = pd.read_excel(arguments.dump, engine="calamine", dtype=str).fillna("")
    texts = dump["评论用户内容"]
    predictions = predict_with_lexicon(texts)
    copies = []
    for index in range(arguments.copies):
        suffix = "。" * index
        predictions |= {text + suffix: predictions[text] for text in texts if text}
        columns = {
            "评论店铺": dump["评论店铺"] + "0" * index,
            "评论用户内容": texts.where(texts == "", texts + suffix),
        }
        copies.append(dump.assign(**columns))
    with TemporaryDirectory() as name:
        root = Path(name)
        write_months(pd.concat(copies, ignore_index=True), root / "reviews")
        outputs = [root / "shops.xlsx", root / "shops.html"]
        with use_predictions(predictions, root / "run"):
            start_seconds = time.process_time()
            summary = predict_file("run", root / "reviews", outputs[0], page=outputs[1])
            seconds = time.process_time() - start_seconds
        peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(f"{summary.rows:,} rows in {len(summary.files)} files: {seconds:.1f} CPU seconds")
        print(f"peak memory, with the benchmark's own data: {peak_megabytes:,.0f} MB")
        for path in outputs:
            print(f"{path.name}: {path.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
