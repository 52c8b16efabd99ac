"""SemEval 2014, 2015 and 2016 XML, with MAMS and mtcom's export: one review per sentence."""

import re
from collections.abc import Iterator
from functools import cached_property
from xml.etree.ElementTree import Element, ParseError

from defusedxml import DefusedXmlException, ElementTree

from mtcom.errors import UserError
from mtcom.readers.cells import InvalidCellError
from mtcom.readers.corpora.file import CorpusFile
from mtcom.readers.labels.annotations import Annotation
from mtcom.readers.labels.values import STAR_CODES, parse_polarity_word, parse_source
from mtcom.readers.text import open_text, read_prefix
from mtcom.records import Review

_ANNOTATION_TAGS = ("aspectTerm", "aspectCategory", "absentCategory", "Opinion")


def is_semeval(lines: list[str]) -> bool:
    return lines[0].startswith("<") and any(re.search(r"<sentence[ >]", line) for line in lines)


def read_semeval(file: CorpusFile) -> Iterator[Review]:
    return map(_SemEvalReader(file).parse_review, _iter_review_elements(file))


def _iter_review_elements(file: CorpusFile) -> Iterator[Element]:
    """Yield each `sentence`, or the whole `Review` where that has the opinions, in flat memory."""
    prefix = read_prefix(file.path, 1000, file.encoding)
    ancestors: list[Element] = []
    try:
        with open_text(file.path, encoding=file.encoding) as stream:
            stream.read(len(prefix) - len(prefix.lstrip()))
            for event, element in ElementTree.iterparse(stream, ("start", "end")):
                if event == "start":
                    ancestors.append(element)
                    continue
                ancestors.pop()
                if element.tag not in ("Review", "sentence") or any(
                    ancestor.tag == "Review" for ancestor in ancestors
                ):
                    continue
                has_opinions = element.find("Opinions") is not None
                yield from [element] if has_opinions else element.iter("sentence")
                if ancestors:
                    ancestors[-1].remove(element)
    except (ParseError, DefusedXmlException) as error:
        raise UserError(
            f"{file.path} is malformed XML or uses forbidden entities: {error}. Download it again."
        ) from error


class _SemEvalReader:
    def __init__(self, file: CorpusFile) -> None:
        self._file = file

    def parse_review(self, element: Element) -> Review:
        review_id = element.get("id", element.get("rid"))
        location = f"{self._file.path}, {element.tag} {review_id}"
        text = " ".join(child.text or "" for child in element.iter("text"))
        annotations = [
            _parse_annotation(child, location)
            for child in element.iter()
            if child.tag in _ANNOTATION_TAGS
        ]
        annotated_aspects: list[str] = []
        if "spans_complete" in element.attrib:  # mtcom's export, which states every label
            spans_complete = element.get("spans_complete") == "true"
        elif spans_complete := element.get("OutOfScope") is None and self._summary[0]:
            annotated_aspects = self._summary[1]
        return Review(
            review_id=review_id,
            text=text,
            labels=self._file.converter.build_labels(annotations, annotated_aspects),
            spans=self._file.converter.build_spans(text, annotations),
            spans_complete=spans_complete,
        )

    @cached_property
    def _summary(self) -> tuple[bool, list[str]]:
        """Whether the file annotates terms, and the aspects that every sentence was annotated for.

        SemEval's annotators considered every category, so an absent one is `not_mentioned`.
        """
        has_terms, categories = False, set()
        for element in _iter_review_elements(self._file):
            for child in element.iter():
                has_terms |= child.tag.startswith("aspectTerm") or "target" in child.attrib
                if category := child.get("category"):
                    categories.add(category)
        aspects = set(map(self._file.aspects.resolve, categories))
        return has_terms, [] if None in aspects else sorted(filter(None, aspects))


def _parse_annotation(element: Element, location: str) -> Annotation:
    word = element.get("polarity", "")
    if not (polarity := parse_polarity_word(word)):
        raise UserError(
            f"{location}: expected the polarity positive, neutral, negative or conflict, found "
            f"{word!r}. Import the corpus's gold file."
        )
    try:
        source = parse_source(element.get("source", "corpus"))
    except InvalidCellError as error:
        raise UserError(
            f"{location}: found the source {error.cell[:40]!r}, expected {error}."
        ) from error
    star_polarity, stars = STAR_CODES.get(element.get("stars", ""), (None, None))
    offset = element.get("from", "")
    return Annotation(
        element.get("category"),
        polarity,
        stars if star_polarity == polarity else None,
        source,
        term=element.get("term", element.get("target")) or None,
        start=int(offset[:9]) if offset.isdecimal() else None,
        gives_label=element.tag != "aspectTerm",
    )
