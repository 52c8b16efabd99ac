"""A pandas baseline for `mtcom build --balance 10000 --labels paper --min-photos 0`.

Usage: WORKSPACE OUT [--exact-only]. It reuses mtcom's tag table and vectorised MinHash, which are
faster than those of any library we know. With --exact-only it groups only identical texts.
"""

import json
import sqlite3
import sys
from pathlib import Path

import numpy as np
import pandas as pd

from mtcom.labels.tags import resolve_tag
from mtcom.taxonomy import load_taxonomy

POLARITY_BY_STARS = [None, "negative", "negative", "neutral", "positive", "positive"]


def group_near_duplicates(texts: pd.Series) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    from mtcom.build.minhash import compute_signatures

    signature_chunks = []
    for start in range(0, len(texts), 20_000):
        chunk = texts.iloc[start : start + 20_000]
        code_points = np.array(["\n".join(chunk.tolist()) + "\n"]).view(np.uint32)
        signature_chunks.append(
            compute_signatures(code_points, (chunk.str.len() + 1).cumsum().to_numpy() - 1)
        )
    signature_matrix = np.concatenate(signature_chunks)
    rows, pairs = pd.Series(np.arange(len(texts))), []
    for band in signature_matrix.view(np.uint32).T:
        previous = rows.groupby(band, sort=False).shift().dropna().astype(int)
        left, right = previous.to_numpy(), previous.index.to_numpy()
        is_similar = (signature_matrix[left] == signature_matrix[right]).sum(axis=1) >= 36
        pairs.append(np.stack([left[is_similar], right[is_similar]]))
    edges = np.hstack(pairs)
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), shape=(len(texts),) * 2)
    return connected_components(graph, directed=False)[1]


def main(workspace: Path, output_directory: Path, exact_only: bool) -> None:
    reviews = pd.read_sql(
        "SELECT review_id, shop_id, shop_name, text, rating, posted_at, tags FROM reviews",
        sqlite3.connect(workspace / "store.sqlite"),
    )
    reviews = reviews[reviews.text.str.strip() != ""]
    is_long = reviews.text.str.len() >= 10
    codes, texts = pd.factorize(reviews.text[is_long])
    groups = codes if exact_only else group_near_duplicates(pd.Series(texts))[codes]
    reviews["group_id"] = -1 - np.arange(len(reviews))
    reviews.loc[is_long, "group_id"] = groups

    taxonomy = load_taxonomy()
    tags = {cell: json.loads(cell) for cell in reviews.tags.dropna().unique()}
    resolved_tags = {tag: resolve_tag(taxonomy, tag) for tag in set().union(*tags.values())}
    aspects = {
        cell: sorted({resolved_tags[tag].aspect for tag in cell_tags if resolved_tags[tag]})
        for cell, cell_tags in tags.items()
    }
    reviews = reviews[
        reviews.tags.isin([cell for cell, aspect_ids in aspects.items() if aspect_ids])
    ]
    reviews["stars"] = (reviews.rating + 0.5).astype("int8")
    reviews = reviews.drop_duplicates(["text", "stars"])
    shuffled = reviews[["stars"]].sample(frac=1, random_state=0)
    selected = reviews.loc[shuffled.groupby("stars").head(10_000).index]

    selected["labels"] = [
        [
            {
                "aspect": aspect,
                "stars": stars,
                "polarity": POLARITY_BY_STARS[stars],
                "source": "tag",
            }
            for aspect in aspects[cell]
        ]
        for cell, stars in zip(selected.tags, selected.stars, strict=True)
    ]
    selected["tags"] = selected.tags.map(tags)
    selected["posted_at"] = pd.to_datetime(selected.posted_at, unit="ms", utc=True)
    hash_bucket = pd.util.hash_array(selected.group_id.to_numpy()) % 10
    output_directory.mkdir(exist_ok=True)
    for split, mask in {
        "train": hash_bucket > 1,
        "validation": hash_bucket == 1,
        "test": hash_bucket == 0,
    }.items():
        selected[mask].to_parquet(
            output_directory / f"{split}.parquet", index=False, compression="zstd"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), "--exact-only" in sys.argv)
