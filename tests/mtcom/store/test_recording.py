"""Removing or replacing an import gives the store that the remaining imports would."""

import tempfile
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from mtcom.records import Review
from mtcom.store.database import open_anonymous_store
from mtcom.store.recording import record_import
from mtcom.store.removal import remove_import
from mtcom.store.reviews import add_reviews, find_row_ids
from mtcom.store.rows import read_reviews
from mtcom.store.tasks import write_pushed_reviews
from mtcom.workspace import Workspace


def make_files(review_ids):
    reviews = st.builds(
        Review,
        review_id=st.sampled_from(review_ids),
        text=st.sampled_from(["好吃", "难吃"]),
        rating=st.sampled_from([1.0, 5.0]),
        posted_at=st.just(datetime(2021, 9, 4, 13, 51, 1, tzinfo=UTC)),
        tags=st.sampled_from([(), ("a",), ("b",)]),
    )
    return st.lists(reviews, min_size=1, max_size=5)


def import_reviews(store, name, reviews, reading=1):
    path = store.workspace.root / name
    path.write_text(name)
    with record_import(store, path, {"reading": reading}) as active:
        active.new_count = add_reviews(store, reviews, import_id=active.id).new
    return active


def count_contents(store):
    return Counter(replace(review, review_id=None) for review in read_reviews(store))


@settings(max_examples=100)
@given(
    st.sampled_from([[None], ["1", "2"]]).flatmap(lambda ids: st.tuples(*[make_files(ids)] * 3)),
    st.booleans(),
)
def test_undone_import_leaves_no_trace(files, is_wrong_first):
    other, wrong, corrected = files
    with (
        tempfile.TemporaryDirectory() as directory,
        open_anonymous_store(Workspace(Path(directory))) as store,
        open_anonymous_store(store.workspace) as expected,
    ):
        for name in "ab" if is_wrong_first else "ba":
            import_reviews(store, name, wrong if name == "a" else other)
        import_reviews(expected, "b", other)
        other_contents = count_contents(expected)
        import_reviews(expected, "a", corrected)
        import_id = import_reviews(store, "a", corrected, reading=2).id
        assert count_contents(store) == count_contents(expected)
        assert import_reviews(store, "a", corrected, reading=2).new_count == 0
        remove_import(store, import_id)
        assert count_contents(store) == other_contents
        assert import_reviews(store, "b", other).new_count == 0


@settings(max_examples=100)
@given(st.lists(make_files([None, "1", "2"]), min_size=4, max_size=4), st.integers(0, 9))
def test_pinned_review_keeps_its_row_id_text_and_id(files, pinned_index):
    with (
        tempfile.TemporaryDirectory() as directory,
        open_anonymous_store(Workspace(Path(directory))) as store,
    ):
        import_id = import_reviews(store, "a", files[0]).id
        import_reviews(store, "b", files[1])
        rows = store.connection.execute("SELECT number, review_id, text FROM reviews").fetchall()
        row_id, review_id, text = rows[pinned_index % len(rows)]
        write_pushed_reviews(store, {row_id: True})
        for change_store in (
            lambda: import_reviews(store, "a", files[2], reading=2),
            lambda: import_reviews(store, "b", files[3], reading=2),
            lambda: remove_import(store, import_id),
        ):
            change_store()
            found_row_id = find_row_ids(store, [review_id])[review_id]
            assert found_row_id == row_id or review_id.startswith("auto-")
            assert [review.text for review in read_reviews(store, [row_id, found_row_id])] == [
                text
            ] * 2
            assert not store.connection.execute("PRAGMA foreign_key_check").fetchall()
