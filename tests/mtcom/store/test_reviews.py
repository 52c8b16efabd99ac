import tempfile
from dataclasses import asdict, replace
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.records import REVIEW_SCHEMA, Label, Review, Score, Span
from mtcom.store import loading
from mtcom.store.batches import InsertCounts
from mtcom.store.database import open_store
from mtcom.store.reviews import add_reviews, find_row_ids, pack_table
from mtcom.store.rows import read_reviews
from mtcom.workspace import Workspace

TIME = datetime(2021, 9, 4, 13, 51, 1, tzinfo=UTC)
WITHOUT_ID = Review(shop_id="7", text="好吃", rating=5, posted_at=TIME)
WITH_ID = replace(WITHOUT_ID, review_id="1")

reviews = st.builds(
    Review,
    review_id=st.sampled_from([None, "1", "2"]),
    shop_id=st.just("7"),
    text=st.sampled_from(["", "好吃", "难吃\0", "电话13800000000"]),
    rating=st.sampled_from([1.0, 5.0]),
    posted_at=st.sampled_from([None, TIME]),
    tags=st.sampled_from([(), ("a",), ('"b\\', "c")]),
)


def read_ids(store):
    return [review.review_id for review in read_reviews(store)]


def test_merge_adds_missing_values_without_overwriting(store):
    label, span = Label("tastes", None, "positive", "corpus"), Span(0, 1, None, "neutral", "corpus")
    extended = replace(
        WITH_ID,
        shop_name="老王",
        tags=("a",),
        photos=("http://127.0.0.1/2",),
        scores=(Score("口味", 4),),
        labels=(label,),
        spans=(span,),
        spans_complete=True,
        split="test",
    )
    first = replace(WITH_ID, shop_id=None, tags=("b",), photos=("http://127.0.0.1/1",))
    conflicting = replace(WITH_ID, labels=(replace(label, polarity="negative"),))
    assert add_reviews(store, [first, extended, conflicting]) == InsertCounts(new=1, known=2)
    expected = replace(extended, tags=("a", "b"), photos=first.photos + extended.photos)
    assert list(read_reviews(store)) == [expected]


@pytest.mark.parametrize(
    "change",
    [{"text": "难吃"}, {"shop_id": "8"}, {"rating": 1}, {"posted_at": TIME + timedelta(days=3)}],
)
def test_reused_id_gets_suffix(store, change):
    for new_count in (2, 0):
        assert add_reviews(store, [WITH_ID, replace(WITH_ID, **change)]).new == new_count
    assert read_ids(store)[1].startswith("1~")


def test_site_id_matches_edited_review_but_not_file_row_number(store):
    add_reviews(store, [WITH_ID, Review(review_id="2", text="第二行")])
    crawled = [replace(WITH_ID, text="改了"), replace(WITH_ID, review_id="2")]
    assert add_reviews(store, crawled, site_ids=True) == InsertCounts(new=1, known=1)
    assert [review.text for review in read_reviews(store)] == ["好吃", "第二行", "好吃"]


def test_rows_without_timestamp_are_distinct_reviews(store):
    untimed = replace(WITHOUT_ID, posted_at=None)
    assert add_reviews(store, [untimed, untimed, WITHOUT_ID, WITHOUT_ID]) == InsertCounts(
        new=3, known=1
    )
    assert add_reviews(store, [untimed] * 3) == InsertCounts(new=1, known=2)


@pytest.mark.parametrize(
    "batches", [[[WITH_ID], [WITHOUT_ID]], [[WITHOUT_ID], [WITH_ID]], [[WITHOUT_ID, WITH_ID]]]
)
def test_review_with_and_without_id_is_deduplicated(store, batches):
    for batch in batches * 2:
        add_reviews(store, batch)
    add_reviews(store, [replace(WITHOUT_ID, text=" 好吃\n"), replace(WITH_ID, review_id="2")])
    assert read_ids(store) == ["1", "2"]


def test_lookup_by_former_id(store):
    add_reviews(store, [WITHOUT_ID])
    (derived_id,) = read_ids(store)
    add_reviews(store, [WITH_ID])
    assert find_row_ids(store, [derived_id, "1", "2"]) == {derived_id: 1, "1": 1}


def test_masking_preserves_text_length(store):
    add_reviews(store, [Review(text="好\ud83d\0 13800000000", tags=("\ud83d",))])
    assert next(read_reviews(store)).text == "好\ufffd\ufffd ***********"


def test_empty_input_adds_nothing(store):
    assert add_reviews(store, []) == InsertCounts(new=0, known=0)


@given(st.lists(reviews, min_size=1, max_size=12), st.integers(1, 12), st.sampled_from([1, 100]))
def test_bulk_load_matches_add_reviews_and_is_idempotent(rows, batch_size, max_ids):
    table = pa.Table.from_pylist(list(map(asdict, rows)), REVIEW_SCHEMA)
    batches = [
        pack_table(table[start : start + batch_size]).to_pydict()
        for start in range(0, len(rows), batch_size)
    ]
    with tempfile.TemporaryDirectory() as directory, pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "_MAX_IDS", max_ids)
        with loading.open_store_for_import(Workspace.from_path(directory)) as store:
            added = loading.load_batches(store, batches)
        with open_store(Workspace.from_path(directory)) as store:
            first = list(read_reviews(store))
            assert (added.new, added.known) == (len(first), len(rows) - len(first))
            assert loading.load_batches(store, batches).new == add_reviews(store, rows).new == 0
            assert list(read_reviews(store)) == first
