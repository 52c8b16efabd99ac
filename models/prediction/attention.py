"""Summarize a model's token and photo attention as word and photo weights for display."""

from dataclasses import dataclass

import numpy as np

from models.encoders.words import WordTokenizer
from models.examples import Attention, Example

TOP_WORD_COUNT = 5


@dataclass(frozen=True)
class AttendedWord:
    """`text` is the review's `[start:end]`, and `weight` its fraction of the text attention."""

    start: int
    end: int
    text: str
    weight: float


@dataclass(frozen=True)
class AttentionSummary:
    """The top words in order of decreasing weight, and one weight per photo in input order."""

    words: tuple[AttendedWord, ...]
    photos: tuple[float, ...]

    @property
    def photo(self) -> int | None:
        """The index of the photo with the highest weight."""
        return self.photos.index(max(self.photos)) if self.photos else None


class WordAttentionPooler:
    """Sums token attention by word, because some models' tokens are single characters."""

    def __init__(self, text: str, example: Example) -> None:
        (words,) = WordTokenizer().tokenize([example.text])
        self._text, self._starts, self._ends = text, words["starts"], words["ends"]
        self._token_to_word = np.searchsorted(self._starts, example.tokens["starts"], "right") - 1
        spans = zip(self._starts.tolist(), self._ends.tolist(), strict=True)
        self._is_word = np.array([example.text[start:end].isalnum() for start, end in spans], bool)

    def summarize_attention(self, attention: Attention) -> AttentionSummary:
        words = []
        if len(attention.tokens) and self._is_word.any():
            weights = np.bincount(self._token_to_word.clip(0), attention.tokens, len(self._starts))
            weights = (weights * self._is_word).round(4)  # punctuation is not listed
            for index in np.argsort(-weights, kind="stable")[:TOP_WORD_COUNT]:
                start, end = int(self._starts[index]), int(self._ends[index])
                if weight := float(weights[index]):
                    words.append(AttendedWord(start, end, self._text[start:end], weight))
        return AttentionSummary(
            tuple(words), tuple(attention.photos.astype(float).round(4).tolist())
        )
