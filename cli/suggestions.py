"""Convert a run's predictions to the suggestions that `annotation.push` ranks and pre-fills."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from annotation.tasks.ranking import SuggestFunction, Suggestion
from models import Prediction, Predictor, Query
from mtcom.records import Label, Polarity, Review, Span, get_star_polarity
from mtcom.workspace import StrPath

_CHUNK_SIZE = 128


def suggestions_from(run: StrPath, *, workspace: StrPath | None = None) -> SuggestFunction:
    """Load `run` and return a function to pass as `annotation.push(suggest=...)`."""
    predictor = Predictor(run, workspace=workspace)

    def make_query(review: Review) -> Query:
        photos = review.photos if predictor.uses_photos else ()
        return Query(review.text, [Path(photo).read_bytes() for photo in photos], review.tags)

    def suggest_labels(reviews: Sequence[Review]) -> Iterator[Suggestion]:
        for start in range(0, len(reviews), _CHUNK_SIZE):
            chunk = reviews[start : start + _CHUNK_SIZE]
            predictions = predictor.predict_many(
                list(map(make_query, chunk)), aspects=predictor.aspects
            )
            for review, prediction in zip(chunk, predictions, strict=True):
                yield _make_suggestion(review, prediction)

    return suggest_labels


def _make_suggestion(review: Review, prediction: Prediction) -> Suggestion:
    """Convert `prediction`. Without a `not_mentioned` class, only labelled aspects are used."""
    labelled_aspects = {label.aspect for label in review.labels}
    labels = [
        label
        for label in prediction.labels
        if label.aspect in labelled_aspects or "not_mentioned" in label.probabilities
    ]
    return convert_prediction(replace(prediction, labels=tuple(labels)))


def convert_prediction(prediction: Prediction) -> Suggestion:
    """Convert `prediction` to plain records, with probabilities by polarity."""
    labels = prediction.labels
    return Suggestion(
        tuple(Label(label.aspect, label.stars, label.polarity, "model") for label in labels),
        tuple(
            Span(span.start, span.end, span.aspect, span.polarity, "model")
            for span in prediction.spans
            if span.polarity
        ),
        {label.aspect: _sum_by_polarity(label.probabilities) for label in labels},
    )


def _sum_by_polarity(probabilities: Mapping[str, float]) -> dict[Polarity, float]:
    """Sum `probabilities` per polarity. A run trained on stars has the classes "1" to "5"."""
    totals: defaultdict[Polarity, float] = defaultdict(float)
    for class_name, probability in probabilities.items():
        totals[
            get_star_polarity(int(class_name))
            if class_name.isdigit()
            else cast(Polarity, class_name)
        ] += probability
    return totals
