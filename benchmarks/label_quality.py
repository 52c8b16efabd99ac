"""Measure the accuracy of weak labels against gold labels, and the labelling throughput.

Each corpus is read by `mtcom import`. Its gold labels and spans are removed, the `evidence` rule
labels the reviews, and the two sets of labels are compared over the five specific aspects:

- coverage: the fraction of the aspects mentioned in the gold labels that get a weak label;
- precision: the fraction of the weak labels whose aspect is mentioned in the gold labels;
- errors: wrong polarities among those, and the errors of the review's stars on the same aspects.

The default corpus is ASAP's 300 sample reviews. `--development` scores AI Challenger's validation
reviews instead; they have no stars, so the rating is derived from the gold `general` label.
Spans are matched exactly against the triplet corpus's validation file. Throughput uses the CPU time
of one core to label each corpus's reviews, repeated to `--reviews`; the fastest of three runs.
"""

import argparse
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import cycle, islice
from pathlib import Path

from benchmarks.measure import SHARED_DIRECTORY, print_table
from mtcom.importing import import_files
from mtcom.labels.rules import label_review
from mtcom.records import GENERAL, Review, get_star_polarity
from mtcom.store.database import open_store
from mtcom.store.rows import read_reviews
from mtcom.taxonomy import load_taxonomy
from mtcom.workspace import Workspace

RATING_BY_POLARITY = {"negative": 2, "neutral": 3, "positive": 4}


def load_reviews(paths: Iterable[Path]) -> list[Review]:
    with tempfile.TemporaryDirectory() as directory:
        import_files(paths, workspace=directory)
        with open_store(Workspace.from_path(directory)) as store:
            return [review for review in read_reviews(store) if review.text]


def strip_annotations(review: Review) -> Review:
    """Return only the text and rating of `review`, as in an unlabelled dump."""
    general_polarity = next(
        (label.polarity for label in review.labels if label.aspect == GENERAL), ""
    )
    return Review(
        text=review.text, rating=review.rating or RATING_BY_POLARITY.get(general_polarity)
    )


def count_labels(reviews: list[Review]) -> dict[str, Counter[str]]:
    """Count weak labels, matches and errors by source, aspect and gold polarity, and for `all`."""
    taxonomy = load_taxonomy()
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for review in reviews:
        unlabelled = strip_annotations(review)
        if unlabelled.stars is None:
            continue
        weak_labels = {
            label.aspect: label for label in label_review(taxonomy, unlabelled, "evidence").labels
        }
        for gold in review.labels:
            if gold.aspect == GENERAL:
                continue
            mentioned = gold.polarity != "not_mentioned"
            star_error = mentioned and get_star_polarity(unlabelled.stars) != gold.polarity
            for group in ("star", "heading", "lexicon", "all", gold.aspect, gold.polarity):
                counts[group]["mentioned"] += mentioned
            counts["star"].update(
                labels=1, matches=mentioned, errors=star_error, star_errors=star_error
            )
            if label := weak_labels.get(gold.aspect):
                error = mentioned and label.polarity != gold.polarity
                for group in (label.source, "all", gold.aspect, gold.polarity):
                    counts[group].update(
                        labels=1, matches=mentioned, errors=error, star_errors=star_error
                    )
    return counts


def format_percentage(numerator: int, denominator: int) -> str:
    return f"{numerator / denominator:.1%}" if denominator else "-"


def print_label_metrics(title: str, groups: Iterable[str], counts: dict[str, Counter[str]]) -> None:
    header = [title, "Labels", "Coverage", "Precision", "Polarity errors", "The star's errors"]
    rows = []
    for group in groups:
        group_counts = counts[group]
        true_positives = group_counts["matches"]
        rows.append(
            [
                group,
                f"{group_counts['labels']:,}",
                format_percentage(true_positives, group_counts["mentioned"]),
                format_percentage(true_positives, group_counts["labels"]),
                *(
                    f"{group_counts[key]} ({format_percentage(group_counts[key], true_positives)})"
                    for key in ("errors", "star_errors")
                ),
            ]
        )
    print_table(header, rows)
    print()


def print_span_metrics(reviews: list[Review]) -> None:
    taxonomy = load_taxonomy()
    predicted_count = gold_count = offset_matches = polarity_matches = 0
    for review in reviews:
        gold = {(span.start, span.end): span.polarity for span in review.spans}
        spans = label_review(taxonomy, strip_annotations(review), "evidence").spans
        predicted_count, gold_count = predicted_count + len(spans), gold_count + len(gold)
        offset_matches += sum((span.start, span.end) in gold for span in spans)
        polarity_matches += sum(gold.get((span.start, span.end)) == span.polarity for span in spans)
    percentages = [
        format_percentage(offset_matches, predicted_count),
        format_percentage(offset_matches, gold_count),
        format_percentage(polarity_matches, offset_matches),
    ]
    print_table(
        ["Spans", "Precision", "Recall", "Same polarity"], [[f"{predicted_count:,}", *percentages]]
    )
    print()


def measure_throughput(name: str, reviews: list[Review], review_count: int) -> list[object]:
    taxonomy = load_taxonomy()
    batch = list(islice(cycle(map(strip_annotations, reviews)), review_count))
    timings = []
    for _ in range(3):
        start = time.process_time()
        for review in batch:
            label_review(taxonomy, review, "evidence")
        timings.append(time.process_time() - start)
    character_count, seconds = sum(len(review.text) for review in batch), min(timings)
    return [
        name,
        character_count // review_count,
        f"{review_count / seconds:,.0f}",
        f"{character_count / seconds:,.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--shared", type=Path, default=SHARED_DIRECTORY, help="the real data directory"
    )
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--reviews", type=int, default=20_000)
    options = parser.parse_args()
    data_directory = options.shared / "data"

    if options.development:
        name = "AI Challenger"
        reviews = load_reviews([data_directory / "aichallenger" / "validation.csv"])
    else:
        name, reviews = "ASAP", load_reviews(sorted((data_directory / "asap").glob("*_sample.csv")))
    counts = count_labels(reviews)
    print_label_metrics("Source", ("star", "heading", "lexicon", "all"), counts)
    print_label_metrics(
        "Aspect", [aspect for aspect in load_taxonomy().aspect_ids if aspect != GENERAL], counts
    )
    print_label_metrics("Gold label", RATING_BY_POLARITY, counts)
    print_span_metrics(load_reviews([data_directory / "zh-triplets" / "dev.txt"]))

    meituan_reviews = load_reviews([options.shared / "meituan" / "dumps" / "wuhan-hotpot.xlsx"])
    rows = [
        measure_throughput("Meituan", meituan_reviews, options.reviews),
        measure_throughput(name, reviews, options.reviews),
    ]
    print_table(["Reviews", "Mean characters", "Reviews a second", "Characters a second"], rows)


if __name__ == "__main__":
    main()
