"""Chinese word segmentation: the one module that imports jieba."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def _ignore_syntax_warnings() -> Iterator[None]:
    """jieba's source has invalid escape sequences, which Python reports when it compiles them."""
    with warnings.catch_warnings(action="ignore", category=SyntaxWarning):
        yield


with _ignore_syntax_warnings():
    import jieba

jieba.setLogLevel(logging.WARNING)

JIEBA_VERSION: str = jieba.__version__


def segment_words(text: str) -> Iterator[tuple[int, int]]:
    """Yield each word's start and exclusive end offset in `text`."""
    return ((start, end) for _, start, end in jieba.tokenize(text))


def ends_in_noun(text: str) -> bool:
    with _ignore_syntax_warnings():
        from jieba import posseg  # loads its own model, which segment_words does not need

    return str(posseg.lcut(text)[-1].flag).startswith("n")
