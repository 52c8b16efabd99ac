"""Turn a review's annotations, from any format, into its labels and spans."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter
from typing import Literal, NamedTuple

import pyarrow as pa

from mtcom.readers.labels.aspects import AspectResolver
from mtcom.records import SOURCES, Label, Polarity, Source, Span, aggregate_polarities

IMPLICIT_TERM = "NULL"

AnnotatedPolarity = Polarity | Literal["conflict"]


class Annotation(NamedTuple):
    """One judgement in a file: on a `category`, on a term, or on both.

    A term is given by its offsets `start` and `end`, or by its text `term`. Of several occurrences
    of `term`, the one nearest to `start`, else to `opinion`, is used. Without `gives_label`,
    `category` only names the span's aspect.
    """

    category: str | None
    polarity: AnnotatedPolarity
    stars: int | None = None
    source: Source = "corpus"
    term: str | None = None
    start: int | None = None
    end: int | None = None
    opinion: str | None = None
    gives_label: bool = True


class AnnotationConverter:
    """Converts annotations, and counts in `notes` every one that is skipped or merged."""

    def __init__(self, aspects: AspectResolver, notes: Counter[str]) -> None:
        self._aspects, self._notes = aspects, notes

    def build_labels(
        self, annotations: Iterable[Annotation], annotated_aspects: Sequence[str] = ()
    ) -> tuple[Label, ...]:
        """Return one label per aspect. Absent `annotated_aspects` become `not_mentioned`."""
        labels_by_aspect: dict[str, list[Label]] = {aspect: [] for aspect in annotated_aspects}
        conflicting_aspects = set()
        for annotation in annotations:
            if not annotation.category or not annotation.gives_label:
                continue
            if not (aspect := self._aspects.resolve_label(annotation.category)):
                continue
            if annotation.polarity == "conflict":
                conflicting_aspects.add(aspect)
                if not annotation.term:  # otherwise `build_spans` counts it
                    self._notes["conflict labels of categories skipped"] += 1
            else:
                label = Label(aspect, annotation.stars, annotation.polarity, annotation.source)
                labels_by_aspect.setdefault(aspect, []).append(label)
        for aspect in conflicting_aspects:
            if skipped_labels := labels_by_aspect.pop(aspect, None):
                self._notes["labels skipped beside a conflict label"] += len(skipped_labels)
        return tuple(
            labels[0] if len(labels) == 1 else self._merge_labels(aspect, labels)
            for aspect, labels in labels_by_aspect.items()
        )

    def build_spans(self, text: str, annotations: Iterable[Annotation]) -> tuple[Span, ...]:
        """Return one span per distinct term of `text`, sorted by offset."""
        spans_by_offsets = defaultdict(list)
        for annotation in annotations:
            if annotation.term is None and annotation.end is None:
                continue
            if annotation.polarity in ("conflict", "not_mentioned"):
                self._notes[f"{annotation.polarity} labels of terms skipped"] += 1
            elif annotation.term == IMPLICIT_TERM and annotation.end is None:
                self._notes["implicit or NULL terms skipped (no span)"] += 1
            elif offsets := _locate_term(text, annotation):
                aspect = self._aspects.resolve(annotation.category) if annotation.category else None
                span = Span(*offsets, aspect, annotation.polarity, annotation.source)
                spans_by_offsets[offsets].append(span)
            else:
                self._notes["terms skipped (not found in their sentence)"] += 1
        return tuple(self._merge_spans(spans) for _, spans in sorted(spans_by_offsets.items()))

    def _merge_labels(self, aspect: str, labels: list[Label]) -> Label:
        if not labels:
            return Label(aspect, None, "not_mentioned", "corpus")
        self._notes["labels merged with another on the same aspect"] += len(labels) - 1
        labels = _filter_strongest(labels)
        stars = {label.stars for label in labels if label.polarity != "not_mentioned"}
        polarity = aggregate_polarities(label.polarity for label in labels)
        return Label(aspect, stars.pop() if len(stars) == 1 else None, polarity, labels[0].source)

    def _merge_spans(self, spans: list[Span]) -> Span:
        """Merge `spans` of equal offsets. The result has an aspect only if they all agree on it."""
        if len(spans) == 1:
            return spans[0]
        self._notes["duplicate term annotations merged into one span"] += len(spans) - 1
        spans = _filter_strongest(spans)
        first = spans[0]
        aspect = first.aspect if len({span.aspect for span in spans}) == 1 else None
        polarity = aggregate_polarities(span.polarity for span in spans)
        return Span(first.start, first.end, aspect, polarity, first.source)


def to_list_array(rows: Iterable[Iterable[Label | Span]], data_type: pa.DataType) -> pa.Array:
    """Convert each row's labels or spans to an array of `data_type`, a list of structs."""
    get_fields = attrgetter(*data_type.value_type.names)
    return pa.array([list(map(get_fields, row)) for row in rows], data_type)


def _filter_strongest[Record: (Label, Span)](records: list[Record]) -> list[Record]:
    """Return the `records` of the strongest source, so that no weak vote alters a gold label."""
    source = min({record.source for record in records}, key=SOURCES.index)
    return [record for record in records if record.source == source]


def _locate_term(text: str, annotation: Annotation) -> tuple[int, int] | None:
    """Return the term's offsets in `text`, or None. Annotated offsets are sometimes wrong."""
    term, start = annotation.term, annotation.start
    if start is not None and start >= 0:
        end = start + len(term) if term else annotation.end or 0
        if start < end <= len(text) and (not term or text[start:end] == term):
            return start, end
    if not term or not (occurrences := _find_occurrences(text, term)):
        return None
    if start is None and annotation.opinion and len(occurrences) > 1:
        start = next((offset for offset, _ in _find_occurrences(text, annotation.opinion)), 0)
    return min(occurrences, key=lambda offsets: abs(offsets[0] - (start or 0)))


def _find_occurrences(text: str, phrase: str) -> list[tuple[int, int]]:
    """Find `phrase` in `text`, ignoring case and token spacing, and preferring whole words."""
    if not (words := phrase.split()):
        return []
    pattern = r"\s*".join(map(re.escape, words))
    occurrences = [match.span() for match in re.finditer(pattern, text, re.IGNORECASE)]
    whole_words = [
        (start, end)
        for start, end in occurrences
        if not re.search("[a-zA-Z]", text[start - 1 : start] + text[end : end + 1])
    ]
    return whole_words or occurrences
