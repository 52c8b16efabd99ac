from hypothesis import given, settings
from hypothesis import strategies as st

from crawler.paging import Cursor

CHANGES = st.lists(st.tuples(st.sampled_from(["insert", "delete", "none"]), st.integers(1, 12)))


def paginate(rows, page_size, changes=(), cursor=None, seen=None):
    """Paginate `rows`, applying `changes` between pages. Return (cursor, ids, request count)."""
    cursor, seen, request_count, changes = cursor or Cursor(), seen or set(), 0, iter(changes)
    while not cursor.done:
        ids = rows[cursor.offset : cursor.offset + page_size]
        cursor = cursor.advance(ids, len(rows), seen)
        seen.update(ids)
        request_count += 1
        change, amount = next(changes, ("none", 0)) if not cursor.passes else ("none", 0)
        if change == "insert":
            rows[:0] = [f"new{request_count}-{index}" for index in range(amount)]
        elif change == "delete":
            del rows[amount : 2 * amount]
    return cursor, seen, request_count


@given(st.integers(0, 200), st.integers(1, 30))
def test_static_list_takes_one_request_per_page(length, page_size):
    rows = [str(index) for index in range(length)]
    cursor, seen, request_count = paginate(rows, page_size)
    assert seen == set(rows)
    assert request_count == max(1, -(-length // page_size))
    assert not cursor.is_incomplete


@settings(max_examples=500)
@given(st.integers(0, 120), st.integers(1, 15), CHANGES)
def test_every_remaining_row_of_changing_list_is_read(length, page_size, changes):
    rows = [str(index) for index in range(length)]
    cursor, seen, _ = paginate(rows, page_size, changes)
    assert seen >= set(rows)
    assert cursor.got == len(seen)


@settings(max_examples=200)
@given(st.integers(1, 120), st.integers(1, 15), st.integers(0, 40), st.integers(0, 40))
def test_refresh_finds_insertions_masked_by_deletions(
    length, page_size, inserted_count, deleted_count
):
    rows = [str(index) for index in range(length)]
    cursor, seen, _ = paginate(rows, page_size)
    rows = [f"new{index}" for index in range(inserted_count)] + rows[deleted_count:]
    _, seen, request_count = paginate(rows, page_size, cursor=cursor.reopen(), seen=seen)
    assert seen >= set(rows)
    assert request_count <= inserted_count // page_size + 1
