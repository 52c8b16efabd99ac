"""Read anyone's predictions: rows of `review_id`, `labels` and optionally `spans`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from mtcom.errors import UserError, format_validation_error
from mtcom.limits import check_file
from mtcom.readers.cells import NULL_VALUES, parse_ids, parse_literal
from mtcom.readers.formats import open_sheets
from mtcom.readers.sheet import Body
from mtcom.records import Label, Polarity, Span, get_star_polarity

_EXPECTED_FORMAT = (
    'Give each row a review_id, and labels such as [{"aspect": "service", "polarity": '
    '"negative"}], as `mtcom predict --out` does.'
)


@dataclass(frozen=True, slots=True)
class PredictedReview:
    """One review's predictions, with source `model`."""

    labels: tuple[Label, ...]
    spans: tuple[Span, ...] | None  # None if the file has no span with a polarity
    boundaries: tuple[tuple[int, int], ...]  # (start, end) of all spans, with a polarity or not
    location: str = field(compare=False)  # the file and the row, for error messages

    def check_text(self, text: str) -> None:
        """Raise `UserError` if a span lies outside the review's `text`."""
        if (end := max((end for _, end in self.boundaries), default=0)) > len(text):
            raise UserError(
                f"{self.location}: a span ends at {end:,}, but the review has {len(text):,} "
                "characters. Give offsets in code points, into the dataset's text."
            )


class _LabelFields(BaseModel):
    aspect: str
    stars: int | None = Field(default=None, ge=1, le=5)
    polarity: Polarity | None = None

    def to_label(self) -> Label:
        return Label(
            self.aspect, self.stars, self.polarity or get_star_polarity(self.stars or 0), "model"
        )

    @model_validator(mode="after")
    def _check_polarity(self) -> Self:
        if not (self.stars or self.polarity):
            raise ValueError("a label needs a polarity or stars")
        if self.stars and self.polarity not in (None, get_star_polarity(self.stars)):
            raise ValueError(f"{self.stars} stars contradict the polarity {self.polarity}")
        return self


class _SpanFields(BaseModel):
    start: int = Field(ge=0)
    end: int
    aspect: str | None = None
    polarity: Polarity | None = None

    @model_validator(mode="after")
    def _check_span(self) -> Self:
        if self.end <= self.start:
            raise ValueError(f"end {self.end} must be greater than start {self.start}")
        if self.polarity == "not_mentioned":
            raise ValueError("a span is negative, neutral or positive")
        return self


class _RowFields(BaseModel):
    review_id: str
    labels: list[_LabelFields] = []
    spans: list[_SpanFields] = []


def read_predictions(path: Path, aspects: Collection[str]) -> dict[str, PredictedReview]:
    """Return the predictions in `path`, a table in any format that `import` reads, by review id.

    `aspects` are the valid aspect ids. A review may be repeated only with equal predictions.
    """
    check_file(path)
    predictions: dict[str, PredictedReview] = {}
    for location, cells in _read_rows(path):
        try:
            row = _RowFields.model_validate(cells)
        except ValidationError as error:
            raise UserError(
                f"{location}: {format_validation_error(error)}. {_EXPECTED_FORMAT}"
            ) from None
        prediction = _build_prediction(row, aspects, location)
        if (first := predictions.setdefault(row.review_id, prediction)) != prediction:
            raise UserError(
                f"{location}: review {row.review_id!r:.80} has other predictions at "
                f"{first.location}. Keep one row for each review_id."
            )
    if not predictions:
        raise UserError(
            f"{path} has no rows under the columns review_id and labels. {_EXPECTED_FORMAT}"
        )
    if any(prediction.spans for prediction in predictions.values()):
        return predictions
    return {key: replace(prediction, spans=None) for key, prediction in predictions.items()}


def _read_rows(path: Path) -> Iterator[tuple[str, dict[str, object]]]:
    """Yield the location and the non-empty cells of each non-empty row, with lists parsed."""
    # The readers locate a header or a JSON record by its `text` field, which is optional here.
    for sheet in open_sheets(path, {"text": "review_id"}):
        headers = (["_".join(name.lower().split()) for name in row] for row in sheet.head)
        start, names = next(
            ((start, names) for start, names in enumerate(headers, 1) if "review_id" in names),
            (0, []),
        )
        indices = {name: names.index(name) for name in ("labels", "spans") if name in names}
        if not indices:
            continue
        row_number = start if sheet.has_header_row else 0
        for table in sheet.read_body(Body(start, len(names), len(names))):
            review_ids = parse_ids(table.column(names.index("review_id")).combine_chunks())
            columns = (table.column(index).to_pylist() for index in indices.values())
            for review_id, *cells in zip(review_ids.to_pylist(), *columns, strict=True):
                row_number += 1
                row: dict[str, object] = {
                    name: cell if (value := parse_literal(cell)) is None else value
                    for name, cell in zip(indices, cells, strict=True)
                    if cell.strip() not in NULL_VALUES
                }
                if review_id:
                    row["review_id"] = review_id
                if row:
                    yield f"{sheet.location}, row {row_number:,}", row


def _build_prediction(row: _RowFields, aspects: Collection[str], location: str) -> PredictedReview:
    for aspect in (*(label.aspect for label in row.labels), *(span.aspect for span in row.spans)):
        if aspect is not None and aspect not in aspects:
            raise UserError(
                f"{location}: {aspect!r:.80} is not an aspect. Expected one of: "
                f"{', '.join(aspects)}."
            )
    labels: dict[str, Label] = {}
    for label in (fields.to_label() for fields in row.labels):
        if labels.setdefault(label.aspect, label) != label:
            raise UserError(f"{location}: {label.aspect} has two different labels. Keep one.")
    spans: dict[tuple[int, int], _SpanFields] = {}
    for span in sorted(row.spans, key=lambda span: (span.start, span.end)):
        if spans.setdefault((span.start, span.end), span).polarity != span.polarity:
            raise UserError(
                f"{location}: the span {span.start}-{span.end} has two polarities. Keep one."
            )
    return PredictedReview(
        tuple(labels[aspect] for aspect in aspects if aspect in labels),
        tuple(
            Span(span.start, span.end, span.aspect, span.polarity, "model")
            for span in spans.values()
            if span.polarity
        ),
        tuple(spans),
        location,
    )
