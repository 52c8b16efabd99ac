import pytest

from mtcom import UserError, build_dataset
from mtcom.build.selection import select_photo_candidates
from mtcom.dataset import Recipe
from mtcom.records import Consensus, Label, Review
from mtcom.store.consensus import write_consensus
from mtcom.store.database import open_store
from mtcom.workspace import Workspace
from testkit.stores import make_review, make_text, populate_store, read_rows

PHOTO_KEYS = ("a", "b", "c")


@pytest.mark.parametrize("rule", ["paper", "evidence"])
def test_balancing_reproduces_paper_table_3(tmp_path, rule):
    sizes = {1: 5115, 2: 7428, 3: 10_001, 4: 10_200, 5: 10_400}
    reviews = [
        Review(
            review_id=f"{stars}-{index}",
            text=f"第{index}",
            rating=stars,
            tags=("上菜快",),
            photos=PHOTO_KEYS,
        )
        for stars, size in sizes.items()
        for index in range(size)
    ]
    summary = build_dataset(
        balance=10_000, labels=rule, workspace=populate_store(tmp_path, reviews)
    )
    counts = summary.manifest.counts
    assert counts.reviews == 42_543
    assert counts.stars == {"1": 5115, "2": 7428, "3": 10_000, "4": 10_000, "5": 10_000}
    assert counts.stars_before_balance == {str(stars): size for stars, size in sizes.items()}
    fractions = [row_count / 42_543 for row_count in counts.splits.values()]
    assert fractions == pytest.approx([0.8, 0.1, 0.1], abs=0.01)


def test_excluded_reviews_count_under_the_first_matching_reason(tmp_path):
    valid_fields = {"tags": ("味道赞",), "photos": PHOTO_KEYS}
    reviews = [
        make_review(0, **valid_fields),
        make_review(1, text=""),
        make_review(2, text=" \n\u3000", **valid_fields),
        make_review(3, tags=valid_fields["tags"], photos=("a", "b", "missing")),
        make_review(4, tags=("🛸",), photos=PHOTO_KEYS),
        make_review(5, rating=None, **valid_fields),
        make_review(
            6, text=make_text(0), rating=0.5, tags=valid_fields["tags"], photos=PHOTO_KEYS[::-1]
        ),
        make_review(7, text=make_text(0), rating=2, **valid_fields),
        make_review(8, text=" \0" + make_text(8), **valid_fields),
    ]
    summary = build_dataset(
        labels="paper", workspace=populate_store(tmp_path, reviews, missing=["missing"])
    )
    assert summary.manifest.left_out == {
        "no_text": 2,
        "too_few_photos": 1,
        "no_mapped_tag": 1,
        "no_rating": 1,
        "duplicate": 1,
    }
    assert set(read_rows(summary.folder)) in ({"0", "7", "8"}, {"6", "7", "8"})


def test_human_labelled_reviews_are_selected_first_with_their_labels(tmp_path):
    reviews = [make_review(index, rating=5, text=make_text(index // 10)) for index in range(200)]
    label = Label("service", 1, "negative", "human")
    with open_store(Workspace(populate_store(tmp_path, reviews))) as store:
        for row_id in (4, 58, 133):
            write_consensus(store, row_id, Consensus(labels=(label,)))
    rows = read_rows(build_dataset(balance=3, min_photos=0, workspace=tmp_path).folder)
    assert set(rows) == {"3", "57", "132"}
    human = {"aspect": "service", "stars": 1, "polarity": "negative", "source": "human"}
    assert all(human in row["labels"] for row in rows.values())


def test_seed_determines_the_sample(tmp_path):
    populate_store(tmp_path, [make_review(index) for index in range(300)])
    samples = [
        set(read_rows(build_dataset(balance=9, min_photos=0, seed=seed, workspace=tmp_path).folder))
        for seed in (0, 1, 0)
    ]
    assert samples[0] == samples[2] != samples[1]


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({}, {}, "too few photos: 3.*--min-photos 0"),
        ({}, {"min_photos": 0, "labels": "paper"}, "no mapped tag: 3.*--labels evidence"),
        ({"text": ""}, {}, "no text: 3.*--column text="),
        ({"shop_id": "7"}, {"split_by": "shop"}, "at least 3 shops, found 1"),
        ({}, {"balance": 0}, "balance: .*greater than or equal to 1"),
    ],
)
def test_empty_selection_error_names_the_filter_and_option(tmp_path, fields, options, message):
    populate_store(tmp_path, [make_review(index, **fields) for index in range(3)])
    with pytest.raises(UserError, match=message):
        build_dataset(workspace=tmp_path, **options)
    assert not (tmp_path / "dataset").exists()


def test_photo_candidates_match_the_selection_after_download(tmp_path):
    reviews = [
        make_review(index, photos=tuple(f"{index}{key}" for key in PHOTO_KEYS))
        for index in range(100)
    ]
    keys = [key for record in reviews for key in record.photos]
    with open_store(Workspace(populate_store(tmp_path, reviews, missing=keys))) as store:
        first = select_photo_candidates(store, Recipe(balance=4))
        missing_key = f"{first[0] - 1}a"
        second = select_photo_candidates(store, Recipe(balance=4), abandoned_keys={missing_key})
    assert len(first) == len(second) == 20
    assert set(first) - set(second) == {first[0]}
    summary = build_dataset(
        balance=4, workspace=populate_store(tmp_path, reviews, missing=[missing_key])
    )
    assert set(read_rows(summary.folder)) == {str(row_id - 1) for row_id in second}
