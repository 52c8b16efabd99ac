import random
from collections import Counter

import pytest

from mtcom import build_dataset
from mtcom.records import MAX_DUPLICATE_PHOTO_DISTANCE
from testkit.stores import make_review, make_text, populate_store, read_rows


def build_from_reviews(directory, reviews, fingerprints=None, **options):
    summary = build_dataset(
        min_photos=0, workspace=populate_store(directory, reviews, fingerprints), **options
    )
    return read_rows(summary.folder), summary.manifest


def count_grouped_pairs(rows, pair_count):
    """Count the pairs (index, 1001 + index) that are in one group; assert no group spans splits."""
    assert len({(row["group_id"], row["split"]) for row in rows.values()}) == len(
        {row["group_id"] for row in rows.values()}
    )
    return sum(
        rows[str(index)]["group_id"] == rows[str(1001 + index)]["group_id"]
        for index in range(pair_count)
    )


@pytest.mark.parametrize(
    ("edit", "expected_pairs"),
    [
        (lambda original: original, 200),
        (lambda original: f"“{original[:9]}， {original[9:]}！”😋", 200),
        (lambda original: original[:20] + "x" + original[21:], 200),
        (lambda original: original + "推荐大家", 200),
        (lambda original: original[20:] + original[:20], 200),
        (lambda original: original[:12] + make_text(original, 28), 0),
    ],
)
def test_near_identical_texts_share_a_group(tmp_path, edit, expected_pairs):
    reviews = [make_review(index) for index in range(200)]
    reviews += [make_review(1001 + index, text=edit(make_text(index))) for index in range(200)]
    rows, manifest = build_from_reviews(tmp_path, reviews)
    assert count_grouped_pairs(rows, 200) == expected_pairs
    assert manifest.counts.groups == 400 - expected_pairs


def test_grouping_ignores_letter_case_and_width(tmp_path):
    texts = [
        "Free WiFi and 2 desserts",
        "ＦＲＥＥ wifi and ２ DESSERTS!!",
        "Cold soup, slow waiter",
    ]
    _, manifest = build_from_reviews(
        tmp_path, [make_review(index, text=string) for index, string in enumerate(texts)]
    )
    assert manifest.counts.groups == 2


@pytest.mark.parametrize(("length", "expected_pairs"), [(9, 0), (10, 50)])
def test_short_texts_do_not_link_reviews(tmp_path, length, expected_pairs):
    reviews = [
        make_review(offset + index, text=make_text(index, length))
        for offset in (0, 1001)
        for index in range(50)
    ]
    assert count_grouped_pairs(build_from_reviews(tmp_path, reviews)[0], 50) == expected_pairs


@pytest.mark.parametrize(
    ("bits", "expected_pairs"), [(0, 99), (MAX_DUPLICATE_PHOTO_DISTANCE, 99), (12, 0)]
)
def test_reencoded_photos_link_reviews(tmp_path, bits, expected_pairs):
    rng, fingerprints = random.Random(0), {}
    for index in range(99):
        original = rng.getrandbits(64)
        copy = original ^ sum(1 << bit for bit in rng.sample(range(64), bits))
        fingerprints |= {str(index): original - 2**63, str(1001 + index): copy - 2**63}
    reviews = [make_review(int(key), photos=(key,)) for key in fingerprints]
    assert (
        count_grouped_pairs(build_from_reviews(tmp_path, reviews, fingerprints)[0], 99)
        == expected_pairs
    )


@pytest.mark.parametrize(("review_count", "expected_groups"), [(20, 1), (21, 21)])
def test_stock_photos_do_not_link_reviews(tmp_path, review_count, expected_groups):
    _, manifest = build_from_reviews(
        tmp_path, [make_review(index, photos=("logo", "logo")) for index in range(review_count)]
    )
    assert manifest.counts.groups == expected_groups


@pytest.mark.parametrize(
    "make_phrase",
    [
        lambda index: "该用户没有填写任何评价内容",
        lambda index: make_text("template") + make_text(index, 5),
    ],
)
def test_a_stock_phrase_does_not_chain_the_corpus(tmp_path, make_phrase):
    reviews = [
        make_review(index, text=make_phrase(index), photos=(f"p{index}",)) for index in range(600)
    ]
    rows, manifest = build_from_reviews(
        tmp_path, reviews + [make_review(index) for index in range(600, 1000)]
    )
    assert max(Counter(row["group_id"] for row in rows.values()).values()) <= 50
    assert min(manifest.counts.splits.values()) > 60


def test_rare_template_forms_one_group(tmp_path):
    templated = [
        make_review(index, text=make_text("template") + make_text(index, 5)) for index in range(60)
    ]
    _, manifest = build_from_reviews(
        tmp_path, templated + [make_review(index) for index in range(60, 1500)]
    )
    assert manifest.counts.groups == 1 + 1440


def test_large_group_is_assigned_to_train(tmp_path):
    copies = [
        make_review(index, text=make_text("common"), photos=(f"p{index}",)) for index in range(101)
    ]
    populate_store(tmp_path, copies + [make_review(index) for index in range(101, 600)])
    for seed in range(12):
        rows, _ = build_from_reviews(tmp_path, [], seed=seed)
        assert {rows[copy.review_id]["split"] for copy in copies} == {"train"}


def test_published_rows_retain_their_split_bypass_filters_and_report_overlap(tmp_path):
    reviews = [make_review(index, split="train") for index in range(300)]
    reviews += [
        make_review(300, split="validation", text=""),
        make_review(301, split="test", text=make_text(0)),
    ]
    reviews += [make_review(302, text=make_text(7) + "！", photos=("a", "b", "c"))]
    summary = build_dataset(balance=1, workspace=populate_store(tmp_path, reviews))
    assert summary.manifest.counts.splits == {"train": 301, "validation": 1, "test": 1}
    assert summary.manifest.overlap == {"test/train": 1}
    assert not read_rows(summary.folder)["5"]["labels"]


def test_validation_is_sampled_from_a_published_train_split(tmp_path):
    reviews = [
        make_review(index, split="train", text=make_text(index // 2)) for index in range(1000)
    ]
    _, manifest = build_from_reviews(tmp_path, [*reviews, make_review(1000, split="test")])
    assert 60 < manifest.counts.splits["validation"] < 140
    assert manifest.counts.splits["test"] == 1
    assert manifest.overlap == {}


@pytest.mark.parametrize("shop_count", [3, 40])
def test_split_by_shop_separates_neither_shops_nor_duplicates(tmp_path, shop_count):
    reviews = [
        make_review(index, shop_id=str(index % shop_count), text=make_text(index % 401))
        for index in range(500)
    ]
    rows, manifest = build_from_reviews(tmp_path, reviews, split_by="shop")
    for column in ("shop_id", "text"):
        value_splits = {(row[column], row["split"]) for row in rows.values()}
        assert len(value_splits) == len(dict(value_splits))
    assert all(manifest.counts.splits.values())
    assert len(rows) + manifest.left_out["duplicate_in_other_split"] == 500
