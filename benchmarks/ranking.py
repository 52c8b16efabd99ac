"""Count the wrong labels in the top quarter of the `mtcom annotate push` ranking.

The gold labels of ASAP's 300 sample reviews simulate the annotator. Each of the five specific
aspects that they mention is labelled with the review's stars, as a tag would label it. That label
is wrong if the gold polarity differs. RUN is a model that was not trained on these reviews.
"""

import argparse
from dataclasses import replace

from annotation.tasks.ranking import estimate_error_count
from benchmarks.label_quality import load_reviews
from benchmarks.measure import SHARED_DIRECTORY, print_table
from cli.suggestions import suggestions_from
from mtcom.labels.rules import label_review
from mtcom.records import GENERAL, Label, Review, get_star_polarity
from mtcom.taxonomy import load_taxonomy


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run")
    suggest = suggestions_from(parser.parse_args().run)
    taxonomy = load_taxonomy()
    reviews, error_counts = [], []
    for gold in load_reviews(sorted(SHARED_DIRECTORY.glob("data/asap/*.csv"))):
        polarity = get_star_polarity(gold.stars)
        mentioned_labels = [
            label
            for label in gold.labels
            if label.aspect != GENERAL and label.polarity != "not_mentioned"
        ]
        labels = tuple(
            Label(label.aspect, gold.stars, polarity, "tag") for label in mentioned_labels
        )
        unlabelled = Review(text=gold.text, rating=gold.rating)
        spans = label_review(taxonomy, unlabelled, "evidence").spans
        reviews.append(replace(unlabelled, labels=labels, spans=spans))
        error_counts.append(sum(label.polarity != polarity for label in mentioned_labels))

    rankings = {
        "The text's own evidence": map(estimate_error_count, reviews),
        "With `--run`": map(estimate_error_count, reviews, suggest(reviews)),
    }
    rows = [("A random quarter", f"{sum(error_counts) / 4:.0f}", "1.00")]
    for name, scores in rankings.items():
        ranked = sorted(zip(scores, error_counts, strict=True), key=lambda pair: -pair[0])
        found_count = sum(count for _, count in ranked[: len(ranked) // 4])
        rows.append((name, str(found_count), f"{4 * found_count / sum(error_counts):.2f}"))
    print_table(["Ranked by", f"Wrong labels found, of {sum(error_counts)}", "Ratio"], rows)


if __name__ == "__main__":
    main()
