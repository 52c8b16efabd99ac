"""Test by a column's values whether it describes the review, or its shop, author or crawl."""

import re
from collections import defaultdict

from mtcom.readers.classification import try_parse_rating, try_parse_time
from mtcom.readers.headers import is_review_header, normalize_name
from mtcom.readers.photo_lists import is_url, parse_photo_cell
from mtcom.readers.profile import SheetProfile
from mtcom.readers.ratings import infer_scale

_MINUTE_MS, _DAY_MS = 60_000, 86_400_000
_MIN_SAME_DAY_REVIEWS = 20
_AVATAR_URL = re.compile(
    r"avatar|portrait|head_?(?:img|pic|image)|profile_(?:images|pic)|qlogo\.|/userheadpic|/user_?icon",
    re.IGNORECASE,
)
_PHOTO_LIST_HEADER = re.compile(
    r"(?:photo|pic|picture|image|img|url|link|path|file)s|list|列表|晒|\d$"
)


class ColumnProvenance:
    """Compares a column with the text, shop and author columns, whose indices may be None."""

    def __init__(
        self,
        profile: SheetProfile,
        text_index: int,
        shop_index: int | None,
        author_index: int | None,
    ) -> None:
        self._profile = profile
        self._text_index, self._shop_index, self._author_index = (
            text_index,
            shop_index,
            author_index,
        )

    def repeats_across_reviews(self, index: int) -> bool:
        """Whether the typical value of column `index` belongs to several different texts."""
        pairs = self._get_distinct_rows(index)
        return len(pairs) > 2 and 2 * len({cell for _, cell in pairs}) <= len(pairs)

    def is_constant_per_shop(self, index: int, min_repeats: int = 2) -> bool:
        """Whether column `index` has one value per shop, and at least `min_repeats` repeats."""
        shop_indices = [] if self._shop_index is None else [self._shop_index]
        rows = self._get_distinct_rows(index, *shop_indices)
        if len(rows) - len({row[2:] for row in rows}) < min_repeats:
            return False
        value_by_shop: dict[tuple[str, ...], str] = {}
        return all(
            not row[0] or value_by_shop.setdefault(row[1:], row[0]) == row[0]
            for row in self._profile.iter_rows(index, *shop_indices)
        )

    def is_shop_average(self, index: int, scale: float | None) -> bool:
        """Whether a rating column is constant per shop, at values that reviewers seldom give."""
        sample = self._profile.samples[index]
        scale = scale or infer_scale(sample)
        fractions = {(try_parse_rating(cell, scale) or 0) % 1 for cell in set(sample)} - {0}
        return bool(fractions) and self.is_constant_per_shop(index, 10 if fractions == {0.5} else 2)

    def is_crawl_time(self, index: int, has_alternative: bool = False) -> bool:
        """Whether the times in column `index` are too close together to be those of reviews.

        With `has_alternative`, only the sample is tested: a crawl may last several days.
        """
        sample = self._profile.samples[index]
        first_time = next(filter(None, map(try_parse_time, sample)), None)
        if first_time is None:
            return False
        review_count = len(self._get_distinct_rows(index))
        is_date = (first_time + 8 * 60 * _MINUTE_MS) % _DAY_MS == 0
        if review_count < (2 if has_alternative else _MIN_SAME_DAY_REVIEWS if is_date else 3):
            return False

        def is_near(cell: str, tolerance: int) -> bool:
            return abs((try_parse_time(cell) or first_time) - first_time) < tolerance

        return all(is_near(cell, review_count * _MINUTE_MS) for cell in sample) and (
            has_alternative
            or all(is_near(cell, _DAY_MS) for cell in self._profile.iter_values(index))
        )

    def is_review_photo(self, index: int) -> bool:
        """Whether column `index` shows evidence of being the review's photos, and none against."""
        name, sample = self._profile.names[index], self._profile.samples[index]
        is_list_header = _PHOTO_LIST_HEADER.search(normalize_name(name)) is not None
        if not sample:
            return is_list_header or is_review_header(name) or not self._has_authors()
        photos = list(map(parse_photo_cell, sample))
        has_urls = any(is_url(photo) for row in photos for photo in row)
        if has_urls and self._profile.matches_most(index, _AVATAR_URL.search):
            return False
        if is_review_header(name):
            return not (has_urls and self._is_constant_per_author(index))
        if (has_urls or not is_list_header) and (
            self.repeats_across_reviews(index)
            or self.is_constant_per_shop(index, 1 if has_urls else 2)
            or self._is_constant_per_author(index)
        ):
            return False
        return (
            is_list_header
            or not has_urls
            or any(
                len(row) > 1 or cell.startswith("[")
                for row, cell in zip(photos, sample, strict=True)
            )
            or not self._has_authors()
            or 2 * len(sample) <= len(self._profile.rows)  # most users have an avatar
        )

    def _has_authors(self) -> bool:
        names = set(map(normalize_name, self._profile.names))
        return self._author_index is not None or bool(names & {"name", "姓名", "名字"})

    def _is_constant_per_author(self, index: int) -> bool:
        if self._author_index is None:
            return False
        cells_by_author = defaultdict(list)
        for _, cell, author in self._get_distinct_rows(index, self._author_index):
            cells_by_author[author].append(cell)
        groups = [cells for author, cells in cells_by_author.items() if author and len(cells) > 1]
        return 2 * sum(len(set(cells)) == 1 for cells in groups) > len(groups)

    def _get_distinct_rows(self, index: int, *other_indices: int) -> set[tuple[str, ...]]:
        """Return the distinct (text, cell, other cells) of sample rows that have both."""
        indices = (self._text_index, index, *other_indices)
        rows = (tuple(row[position] for position in indices) for row in self._profile.rows)
        return {row for row in rows if row[0] and row[1]}
