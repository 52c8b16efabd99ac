"""Count the similar pairs of real texts that are in the same group, and so in the same split.

Every pair of a dump's texts of ten characters or more is compared exactly, by the Jaccard
similarity of the trigrams of their letters and digits.
"""

import argparse
import re
import tempfile

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

import mtcom
from benchmarks.measure import SHARED_DIRECTORY, print_table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dump", default=SHARED_DIRECTORY / "meituan/dumps/wuhan-hotpot.xlsx")
    with tempfile.TemporaryDirectory() as directory:
        mtcom.import_files(parser.parse_args().dump, workspace=directory)
        reviews = pd.read_parquet(
            mtcom.build_dataset(min_photos=0, workspace=directory).folder / "data"
        )
    reviews = reviews[reviews.text.str.len() >= 10]
    normalised_texts = [re.sub(r"[\W_]", "", text) for text in reviews.text]
    trigrams = CountVectorizer(analyzer="char", ngram_range=(3, 3), binary=True).fit_transform(
        normalised_texts
    )
    trigram_counts = np.asarray(trigrams.sum(axis=1)).ravel()
    groups = pd.factorize(reviews.group_id)[0]
    intersections = (trigrams @ trigrams.T).tocoo()
    similarity = intersections.data / (
        trigram_counts[intersections.row] + trigram_counts[intersections.col] - intersections.data
    )
    rows = []
    for threshold in (0.5, 0.6, 0.7):
        pair_mask = (similarity >= threshold) & (intersections.row < intersections.col)
        in_same_group = groups[intersections.row[pair_mask]] == groups[intersections.col[pair_mask]]
        rows.append((f"{threshold} or more", f"{len(in_same_group):,}", f"{in_same_group.sum():,}"))
    print_table(["Similarity", "Pairs", "In one group"], rows)
    print(f"\n{len(reviews):,} texts; the largest group has {np.bincount(groups).max()}")


if __name__ == "__main__":
    main()
