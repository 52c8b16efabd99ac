"""Offset pagination over a review list that changes while it is read."""

from dataclasses import dataclass, field, replace
from zlib import crc32

_MAX_PASSES = 4
_MAX_REPEATS = 3


@dataclass(frozen=True)
class Cursor:
    """The pagination state of a shop's review list, or of one tag's list.

    The list is read from offset 0 until the count of distinct reviews reaches `total`. Insertions,
    deletions and repeated pages leave that count below `total`, which triggers another pass. The
    field names are keys of stored checkpoints.
    """

    offset: int = 0
    total: int = 0  # most recent total reported by the site
    got: int = 0  # count of distinct reviews over all passes
    deleted: int = 0  # cumulative decrease of `total`; `got` may overcount by this much
    passes: int = 0
    gained: bool = False  # this pass returned a new review
    last_page: int = 0  # CRC-32 of the previous page's ids
    repeats: int = 0
    done: bool = False
    withheld: bool = False  # the site returned null at this offset
    untrusted: bool = False  # the site ignored the tag filter
    tags: dict[str, int] = field(default_factory=dict)  # review count by tag: all tags, or this one
    round: int = 0  # `Round.number` of the last read

    @property
    def is_incomplete(self) -> bool:
        return self.got < self.total and not self.untrusted

    def reopen(self) -> "Cursor":
        return replace(
            self, offset=0, passes=1, gained=False, last_page=0, done=False, untrusted=False
        )

    def advance(self, ids: list[str], total: int, seen: set[str]) -> "Cursor":
        """Return the next cursor, given this page's `ids` and the previously `seen` ids."""
        checksum = crc32(" ".join(ids).encode())
        repeats = self.repeats + 1 if (checksum, total) == (self.last_page, self.total) else 0
        new_count = len(set(ids) - seen)
        review_count, gained = self.got + new_count, self.gained or new_count > 0
        deleted = self.deleted + max(0, self.total - total)
        offset = self.offset if repeats == 1 else self.offset + len(ids)  # retry this offset once
        passes, is_complete, done = self.passes, review_count - deleted >= total, False
        caught_up = passes and is_complete and ids and ids[-1] in seen
        if caught_up or not ids or offset >= total or repeats >= _MAX_REPEATS:
            done = is_complete or (passes > 0 and not gained) or passes + 1 >= _MAX_PASSES
            offset, passes, gained, checksum = 0, passes + 1, False, 0
        if done:
            deleted = min(deleted, max(0, review_count - total))
        return Cursor(offset, total, review_count, deleted, passes, gained, checksum, repeats, done)
