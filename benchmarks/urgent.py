"""Precision and recall of the urgent list: `python -m benchmarks.urgent wuhan-hotpot.xlsx`.

`urgent_labels.csv` is a model-labelled stratified sample of the dump's distinct texts whose SHA-256
starts with an odd hexadecimal digit. Tune the phrases only on the other texts. A review is urgent
if it reports illness after the meal, a foreign object, pests, spoiled food, a hospital visit, or
a formal complaint. The strata are, in order of precedence: flagged when the sample was drawn; with
a loosely related character, such as 肚 or 坏; two stars or fewer; and the rest.
"""

import argparse
import hashlib
from pathlib import Path

import numpy as np
import pandas as pd

from mtcom.report.shops.urgent import UrgentMatcher
from mtcom.taxonomy import load_taxonomy


def compute_scores(sample: pd.DataFrame) -> tuple[float, float]:
    """Return precision and recall, weighting each row by its inverse sampling probability."""
    true_positives = sample.weight[sample.is_flagged & sample.is_urgent].sum()
    return (
        true_positives / sample.weight[sample.is_flagged].sum(),
        true_positives / sample.weight[sample.is_urgent].sum(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    texts = pd.read_excel(parser.parse_args().dump, engine="calamine", dtype=str)["评论用户内容"]
    texts_by_hash = {
        hashlib.sha256(text.encode()).hexdigest()[:12]: text for text in texts.dropna()
    }
    sample = pd.read_csv(
        Path(__file__).with_name("urgent_labels.csv"), dtype={"text_hash": str, "is_urgent": bool}
    )
    matcher = UrgentMatcher(load_taxonomy().urgent)
    sample["is_flagged"] = [
        bool(matcher.find_matches(texts_by_hash[key])) for key in sample.text_hash
    ]
    sample["weight"] = sample.stratum_size / sample.groupby("stratum").stratum.transform("size")
    strata = sample.groupby("stratum")
    print(strata.agg(rows=("weight", "size"), urgent=("is_urgent", "sum")))
    resampled = [
        compute_scores(strata.sample(frac=1, replace=True, random_state=seed).reset_index())
        for seed in range(1000)
    ]
    intervals = np.percentile(resampled, [2.5, 97.5], axis=0).T
    for name, score, (low, high) in zip(
        ("precision", "recall"), compute_scores(sample), intervals, strict=True
    ):
        print(f"{name} {score:.1%} (95% bootstrap interval {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
