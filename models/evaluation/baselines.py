"""The baselines: the majority class, logistic regression on TF-IDF features, and the rules."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from models.evaluation.answers import TERM_KEY, Answers, get_class_names, to_extracted_terms
from models.evaluation.reference import NOT_MENTIONED, Reference, ReferenceReview, read_reference
from models.task import TERM_CLASSES
from mtcom.labels.rules import label_review
from mtcom.progress import show_progress
from mtcom.records import Review
from mtcom.taxonomy import load_taxonomy

MAX_NGRAMS = 100_000
CONTEXT_CHARACTERS, ASCII_CONTEXT_CHARACTERS = 8, 24  # on each side of a term


class _Sample(NamedTuple):
    review_index: int
    gold: int
    source: str
    context: str  # the term and its surrounding text; empty for an aspect


def find_majority_classes(reference: Reference) -> dict[str, int]:
    """Return the most frequent class index of each of the reference's aspects, and of its terms.

    Counts come from the train split: from the reference's sources, else from all sources. An aspect
    that the train split lacks takes the reference's own most frequent class.
    """
    # Counts by class index, by aspect and then by priority.
    counts: defaultdict[str, list[Counter[int]]] = defaultdict(
        lambda: [Counter(), Counter(), Counter()]
    )
    for column, field, classes, sources in (
        ("labels", reference.target, reference.classes, reference.label_sources),
        ("spans", "polarity", TERM_CLASSES, reference.term_sources),
    ):
        for table in reference.dataset.batches("train", [column]):
            items = pa.Table.from_struct_array(pc.list_flatten(table[column]))
            groups = items.group_by(["aspect", field, "source"]).aggregate([([], "count_all")])
            for group in groups.to_pylist():
                if (name := str(group[field])) in classes:
                    key = group["aspect"] if column == "labels" else TERM_KEY
                    priority = group["source"] not in sources
                    counts[key][priority][classes.index(name)] += group["count_all"]
    for key, samples in _collect_samples(reference.reviews).items():
        counts[key][2].update(sample.gold for sample in samples)
    best_counts = {key: next(filter(None, counters)) for key, counters in counts.items()}
    return {key: max(sorted(count), key=count.__getitem__) for key, count in best_counts.items()}


def answer_with_rules(reference: Reference) -> Answers:
    """Label the texts, ratings and tags as `build` does. A dataset has no sub-scores."""
    taxonomy = load_taxonomy(reference.dataset.taxonomy)
    rule = reference.dataset.manifest.recipe.labels
    results = [
        label_review(
            taxonomy, Review(text=review.text, rating=review.rating, tags=tuple(review.tags)), rule
        )
        for review in reference.reviews
    ]
    labels = [get_class_names(result.labels, reference.target) for result in results]
    spans = [to_extracted_terms(result.spans) for result in results]
    return Answers(
        labels=labels if any(labels) else None,
        spans=spans if any(spans) else None,
        boundaries=spans if any(spans) else None,
    )


def fit_baselines(reference: Reference, majority_classes: dict[str, int]) -> dict[str, Answers]:
    """Return the answers of `majority` and `tfidf`, for the subjects that the train split has."""
    train_reviews = read_reference(reference.dataset, "train", reference.target, "all").reviews
    train = _select_training_samples(train_reviews, reference)
    test = _collect_samples(reference.reviews)
    if train.keys().isdisjoint(test):
        return {}
    majority = {key: [majority_classes[key]] * len(samples) for key, samples in test.items()}

    def build_answers(predictions: dict[str, list[int]]) -> Answers:
        iterators = {key: iter(classes) for key, classes in predictions.items()}
        labels = [
            {
                label.aspect: reference.classes[next(iterators[label.aspect])]
                for label in review.labels
            }
            for review in reference.reviews
        ]
        terms = [[next(iterators[TERM_KEY]) for _ in review.terms] for review in reference.reviews]
        return Answers(
            labels=labels if train.keys() - {TERM_KEY} else None,
            terms=terms if TERM_KEY in train else None,
        )

    texts = [[review.text for review in reviews] for reviews in (train_reviews, reference.reviews)]
    tfidf = _predict_tfidf(texts[0], train, texts[1], test)
    return {"majority": build_answers(majority), "tfidf": build_answers(majority | tfidf)}


def _collect_samples(reviews: Sequence[ReferenceReview]) -> dict[str, list[_Sample]]:
    """Group the labels by aspect, and the terms under `TERM_KEY`."""
    samples = defaultdict(list)
    for index, review in enumerate(reviews):
        for label in review.labels:
            samples[label.aspect].append(_Sample(index, label.gold, label.source, ""))
        for term in review.terms:
            is_ascii = review.text[term.start : term.end].isascii()
            margin = ASCII_CONTEXT_CHARACTERS if is_ascii else CONTEXT_CHARACTERS
            context = review.text[max(term.start - margin, 0) : term.end + margin]
            samples[TERM_KEY].append(_Sample(index, term.gold, term.source, context))
    return dict(samples)


def _select_training_samples(
    reviews: Sequence[ReferenceReview], reference: Reference
) -> dict[str, list[_Sample]]:
    """Select each aspect's samples of the reference's sources, or else all its samples.

    In the second case, a review without the aspect is a sample of `not_mentioned`, if that is a
    class of the reference: rules never give it.
    """
    selected = {}
    for key, samples in _collect_samples(reviews).items():
        sources = reference.term_sources if key == TERM_KEY else reference.label_sources
        selected[key] = [sample for sample in samples if sample.source in sources]
        if not selected[key]:
            selected[key] = samples
            if key != TERM_KEY and reference.has_not_mentioned:
                blanks = set(range(len(reviews))) - {sample.review_index for sample in samples}
                gold = reference.classes.index(NOT_MENTIONED)
                selected[key] += [_Sample(index, gold, "", "") for index in sorted(blanks)]
    return selected


def _predict_tfidf(
    train_texts: Sequence[str],
    train: dict[str, list[_Sample]],
    test_texts: Sequence[str],
    test: dict[str, list[_Sample]],
) -> dict[str, list[int]]:
    """Return the class indices of `test`, from logistic regression on character 1 to 3-grams.

    Each key has its own classifier. A key with fewer than two classes in `train` is omitted.
    """
    from scipy.sparse import hstack
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    vectorizer = TfidfVectorizer(
        analyzer="char", ngram_range=(1, 3), sublinear_tf=True, max_features=MAX_NGRAMS
    )

    def build_features(text_matrix: Any, key: str, samples: Sequence[_Sample]) -> Any:
        review_features = text_matrix[[sample.review_index for sample in samples]]
        if key != TERM_KEY:
            return review_features
        context_features = vectorizer.transform([sample.context for sample in samples])
        return hstack([review_features, context_features])

    predictions = {}
    with show_progress() as bars:
        bar = bars.add_task("Fitting TF-IDF", total=len(train))
        train_matrix = vectorizer.fit_transform(train_texts)
        test_matrix = vectorizer.transform(test_texts)
        for key, samples in train.items():
            gold_classes = [sample.gold for sample in samples]
            if key in test and len(set(gold_classes)) > 1:
                model = LogisticRegression(alpha=1 / 3, class_weight="balanced", solver="newton-cg")
                model.fit(build_features(train_matrix, key, samples), gold_classes)
                test_features = build_features(test_matrix, key, test[key])
                predictions[key] = model.predict(test_features).tolist()
            bars.advance(bar)
    return predictions
