"""Find the one list of reviews in a nested JSON document."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from mtcom.errors import UserError
from mtcom.readers.headers import (
    WEAK_RANK,
    is_review_header,
    is_shop_header,
    match_field,
    resolve_field,
)

Record = dict[str, Any]
KeyPath = tuple[str, ...]

_ANY_KEY = "*"  # replaces a key that is an id or a page number
_REPLY = re.compile("repl|回复", re.IGNORECASE)
_REPLY_OBJECT = re.compile("merchant|respon|answer|owner", re.IGNORECASE)
_WRAPPER = re.compile(r"data|results?|list|records|rows|\*", re.IGNORECASE)
_SHOP_LIST = re.compile(
    r"shop|store|poi|restaurant|merchant|business|seller|hotel|place|店|商家|餐厅", re.IGNORECASE
)
_NOT_SHOP_KEY = re.compile("^price$|sku|^user|nickname", re.IGNORECASE)
_SHOP_KEY = re.compile("address|location|categor|地址", re.IGNORECASE)
_EVIDENCE_FIELDS = {"text", "rating", "time", "author", "photos"}


@dataclass
class RecordList:
    """The objects at one key path. `names` are their keys, with those of their shop."""

    names: dict[str, None] = field(default_factory=dict)
    count: int = 0
    has_texts: bool = False


class _Keys(NamedTuple):
    """An object's keys by role."""

    texts: list[str]
    explicit_texts: list[str]
    weak_texts: list[str]
    review_lists: list[str]
    shops: list[str]


class RecordFinder:
    def __init__(self, location: str, columns: Mapping[str, str]) -> None:
        self._location, self._columns = location, columns
        self._resolve_field = lru_cache(maxsize=4096)(lambda name: resolve_field(name, columns))
        self._classify_keys = lru_cache(maxsize=1024)(self._compute_keys)

    def iter_records(
        self, value: Any, path: KeyPath = (), shop: Record | None = None
    ) -> Iterator[tuple[KeyPath, Record]]:
        """Yield every object in `value` that may be a review, with its key path.

        The fields in `shop`, inherited from enclosing objects, are merged into each.
        """
        shop = shop or {}
        if isinstance(value, list):
            for item in filter(None, value):
                yield from self.iter_records(item, path, shop)
        elif not isinstance(value, dict):
            if not path:
                found = str(value)[:40]
                raise UserError(
                    f"{self._location}: expected an object for each review, found {found!r}."
                )
        elif self._is_review(value):
            yield path, self._flatten_review(value, shop)
        elif (rows := self._parse_pandas_table(value)) is not None:
            yield from ((path, shop | row) for row in rows)
        else:
            yield path, self._flatten_review(value, shop)
            shop = shop | self._get_shop(value, path)
            for name, child in value.items():
                if isinstance(child, list | dict) and not self._is_reply(name, child):
                    key = _ANY_KEY if re.search(r"\d", name) else name
                    yield from self.iter_records(child, (*path, key), shop)

    def survey_lists(self, records: Iterable[tuple[KeyPath, Record]]) -> dict[KeyPath, RecordList]:
        lists: dict[KeyPath, RecordList] = {}
        for path, record in records:
            if (record_list := lists.get(path)) is None:
                record_list = lists[path] = RecordList()
            record_list.count += 1
            if not record.keys() <= record_list.names.keys():
                record_list.names |= dict.fromkeys(record)
            record_list.has_texts = record_list.has_texts or self._is_review(record)
        return lists

    def choose_paths(self, lists: Mapping[KeyPath, RecordList]) -> list[KeyPath]:
        """Return the path of the list most like reviews, and those of its other parts.

        A part, such as another page or shop, has no keys that the chosen list lacks, or vice versa.
        """
        if not lists:
            return []

        def score_list(path: KeyPath) -> tuple[object, ...]:
            fields = set(map(self._resolve_field, lists[path].names)) & _EVIDENCE_FIELDS
            is_named = bool(path) and is_review_header(path[-1])
            return lists[path].has_texts, len(fields) + is_named, lists[path].count, -len(path)

        best_path = max(lists, key=score_list)
        best_names = lists[best_path].names.keys()

        def is_part(path: KeyPath) -> bool:
            names = lists[path].names.keys()
            is_sibling = len(path) == len(best_path) and sum(map(str.__ne__, path, best_path)) == 1
            is_similar = names >= best_names or (
                names <= best_names and 2 * len(names) > len(best_names)
            )
            return lists[path].has_texts and (names == best_names or (is_sibling and is_similar))

        return [path for path in lists if path == best_path or is_part(path)]

    def _compute_keys(self, names: tuple[str, ...]) -> _Keys:
        texts = [name for name in names if self._resolve_field(name) == "text"]
        return _Keys(
            texts,
            [name for name in texts if name == self._columns.get("text")],
            [name for name in texts if match_field(name) == ("text", WEAK_RANK)],
            [name for name in names if is_review_header(name) or name in ("ratings", "rateList")],
            list(filter(is_shop_header, names)),
        )

    def _is_review(self, value: Record) -> bool:
        """Whether `value` has a text, and is not a shop that also has a list of rated reviews."""
        keys = self._classify_keys(tuple(value))
        if any(isinstance(value[name], str | int | float) for name in keys.explicit_texts):
            return True
        text_keys = [name for name in keys.texts if isinstance(_unwrap_text(value[name]), str)]
        for name in keys.review_lists:
            if isinstance(items := value[name], list) and items and isinstance(items[0], dict):
                fields = set(map(self._resolve_field, items[0]))
                # Replies have no rating, and a `snippet` beside reviews describes the shop.
                if "text" in fields and ("rating" in fields or text_keys == keys.weak_texts):
                    return False
        return bool(text_keys)

    def _is_reply(self, name: str, child: Any) -> bool:
        is_review = isinstance(child, dict) and self._is_review(child)
        return bool(_REPLY.search(name) or (is_review and _REPLY_OBJECT.search(name)))

    def _flatten_review(self, value: Record, shop: Record) -> Record:
        keys = self._classify_keys(tuple(value))
        record = shop | value
        for name in keys.texts:
            record[name] = _unwrap_text(value[name])
        for name in keys.shops:
            if isinstance(value[name], dict):
                record |= _get_shop_fields(record.pop(name))
        return record

    def _get_shop(self, value: Record, path: KeyPath) -> Record:
        """Return the shop fields that the container `value` at `path` passes to its reviews."""
        is_in_shop_list = not path or _WRAPPER.fullmatch(path[-1]) or _SHOP_LIST.search(path[-1])
        is_dish_or_user = any(map(_NOT_SHOP_KEY.search, value))
        is_shop = is_in_shop_list and (not is_dish_or_user or any(map(_SHOP_KEY.search, value)))
        shop = _get_shop_fields(value) if is_shop else {}
        for name, child in value.items():
            if isinstance(child, dict) and is_shop_header(re.sub("(?i)_?info$", "", name)):
                shop |= _get_shop_fields(child)
            elif is_shop_header(name) and not isinstance(child, list):
                shop[name] = child
        return shop

    def _parse_pandas_table(self, value: Record) -> Iterator[Record] | None:
        """Return the rows of a `columns`/`data` or column-oriented table, else None."""
        names, rows = value.get("columns"), value.get("data")
        if (
            isinstance(names, list)
            and isinstance(rows, list)
            and all(isinstance(row, list) for row in rows)
        ):
            return (dict(zip(map(str, names), row, strict=False)) for row in rows)
        if not self._classify_keys(tuple(value)).texts:
            return None
        columns = {
            name: list(column.values()) if isinstance(column, dict) else column
            for name, column in value.items()
        }
        sizes = {len(column) if isinstance(column, list) else 0 for column in columns.values()}
        is_indexed = all(
            all(map(str.isdecimal, column)) for column in value.values() if isinstance(column, dict)
        )
        if len(sizes) > 1 or not any(sizes) or not (is_indexed or _have_equal_keys(value)):
            return None
        records = [
            dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)
        ]
        has_texts = any(
            isinstance(record[name], str)
            for record in records
            for name in self._classify_keys(tuple(value)).texts
        )
        return iter(records) if has_texts else None


def _have_equal_keys(columns: Record) -> bool:
    return (
        len(columns) > 1
        and len(
            {tuple(column) if isinstance(column, dict) else None for column in columns.values()}
        )
        == 1
    )


def _unwrap_text(value: Any) -> Any:
    """Unwrap Google's localized string, `{"text": ..., "languageCode": ...}`."""
    return value.get("text") if isinstance(value, dict) and "languageCode" in value else value


def _get_shop_fields(shop: Record) -> Record:
    named = {
        f"shop_{name}" if name in ("id", "name") else name: cell for name, cell in shop.items()
    }
    return {
        name: cell
        for name, cell in named.items()
        if is_shop_header(name) and not isinstance(cell, list | dict)
    }
