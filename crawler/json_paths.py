"""Find values in JSON by a profile's paths: `a.b`, `a[].b` and `a.b|b`."""

from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

ABSENT: Any = object()


def find_value(document: Any, path: str) -> Any:
    """Return the value at `path`, or `ABSENT`. A path with `[]` yields a flat list, [] for null."""
    return find_values([document], path)[0]


def find_values(documents: list[Any], path: str) -> list[Any]:
    """Return `find_value(document, path)` for every document in `documents`."""
    try:
        return list(map(_compile_alternatives(path)[0], documents))
    except (KeyError, TypeError):
        return [_find_first_match(document, path) for document in documents]


def _find_first_match(document: Any, path: str) -> Any:
    for getter in _compile_alternatives(path):
        try:
            return getter(document)
        except (KeyError, TypeError):
            continue
    return ABSENT


@cache
def _compile_alternatives(path: str) -> list[Callable[[Any], Any]]:
    return [_compile_path(alternative.strip()) for alternative in path.split("|")]


def _compile_path(path: str) -> Callable[[Any], Any]:
    key, _, rest = path.partition(".")
    inner = _compile_path(rest) if rest else lambda value: value
    if not key.endswith("[]"):
        return (lambda node: inner(node[key])) if rest else itemgetter(key)
    key = key.removesuffix("[]")
    if "[]" in rest:
        return lambda node: [
            value
            for values in find_values(node[key] or [], rest)
            if values is not ABSENT
            for value in values
        ]
    return lambda node: list(map(inner, node[key] or ()))
