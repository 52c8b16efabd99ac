import tempfile
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mtcom import build_dataset
from mtcom.build.groups import _find_components
from testkit.stores import make_review, make_text, populate_store, read_files, read_rows

texts = st.one_of(
    st.sampled_from(["", "好吃", " "]),
    st.builds(
        lambda index, suffix: make_text(index) + suffix,
        st.integers(0, 30),
        st.sampled_from(["", "！", "赞"]),
    ),
)
fields = st.fixed_dictionaries(
    {
        "text": texts,
        "rating": st.sampled_from([None, 0.5, 2.5, 4, 5]),
        "shop_id": st.sampled_from([None, *"abcde"]),
        "tags": st.sampled_from([(), ("服务差",), ("🛸", "味道赞")]),
        "photos": st.lists(st.integers(0, 90).map(str), max_size=2).map(tuple),
    }
)
always_selected = [
    make_review(900 + index, shop_id=key, tags=("味道赞",), photos=(key,))
    for index, key in enumerate("abc")
]
stores = st.lists(fields, min_size=20, max_size=60).map(
    lambda rows: [*always_selected, *(make_review(index, **row) for index, row in enumerate(rows))]
)
recipes = st.fixed_dictionaries(
    {
        "balance": st.sampled_from([None, 3]),
        "min_photos": st.integers(0, 1),
        "labels": st.sampled_from(["evidence", "paper"]),
        "seed": st.integers(-1, 5),
    }
)


@settings(max_examples=15)
@given(stores, recipes, st.sampled_from(["review", "shop"]), st.randoms())
def test_output_is_independent_of_insertion_order_and_counts_are_consistent(
    reviews, recipe, split_by, random
):
    with tempfile.TemporaryDirectory() as directory:
        first, second = (
            build_dataset(
                workspace=populate_store(Path(directory, name), order), split_by=split_by, **recipe
            )
            for name, order in (("a", reviews), ("b", random.sample(reviews, len(reviews))))
        )
        assert read_files(first.folder) == read_files(second.folder)
        rows = read_rows(first.folder).values()
    counts = first.manifest.counts
    assert counts.store == len(reviews) == len(rows) + sum(first.manifest.left_out.values())
    assert len(rows) == counts.reviews == sum(counts.splits.values()) == sum(counts.stars.values())
    assert counts.photos == sum(len(row["photos"]) for row in rows)
    assert sum(counts.labels.values()) == sum(len(row["labels"]) for row in rows)


@settings(max_examples=15)
@given(stores, recipes, recipes)
def test_splits_are_stable_across_store_growth_and_recipe_changes(reviews, old_recipe, new_recipe):
    unrelated_reviews = [
        make_review(index, tags=("味道赞",), photos=(f"new{index}",)) for index in range(1000, 1020)
    ]
    with tempfile.TemporaryDirectory() as directory:
        before = read_rows(
            build_dataset(workspace=populate_store(directory, reviews), **old_recipe).folder
        )
        new_recipe = new_recipe | {"seed": old_recipe["seed"]}
        after = read_rows(
            build_dataset(
                workspace=populate_store(directory, unrelated_reviews), **new_recipe
            ).folder
        )
    for key in before.keys() & after.keys():
        assert before[key]["split"] == after[key]["split"]
        assert before[key]["group_id"] == after[key]["group_id"]


@given(st.lists(st.tuples(st.integers(0, 39), st.integers(0, 39)), max_size=45))
def test_components_match_scipy(edges):
    pairs = np.array(edges, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(edges)), tuple(pairs)), shape=(40, 40))
    labels = connected_components(graph, directed=False)[1].tolist()
    assert _find_components(40, pairs).tolist() == [labels.index(label) for label in labels]
