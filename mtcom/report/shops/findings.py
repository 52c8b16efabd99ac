"""What the page and the workbook record about one review and its prediction."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal, NamedTuple

from mtcom.privacy import mask_contacts
from mtcom.records import Polarity, aggregate_polarities
from mtcom.report.shops.terms import (
    Row,
    Term,
    iter_lexicon_terms,
    iter_predicted_terms,
    pair_terms,
)
from mtcom.report.shops.urgent import UrgentMatch, UrgentMatcher
from mtcom.taxonomy import Taxonomy


class Findings(NamedTuple):
    text: str  # with contact details masked
    opinions: Mapping[str, Polarity]  # of the mentioned aspects
    terms: Sequence[Term]
    term_source: Literal["run", "lexicon"] | None
    urgent: Sequence[UrgentMatch]


_NO_FINDINGS = Findings("", {}, (), None, ())


def analyze_review(row: Row, taxonomy: Taxonomy, matcher: UrgentMatcher) -> Findings:
    """`row` has the review's `text`, and its predicted `labels` and `spans`."""
    if not (row["text"] or row["labels"]):
        return _NO_FINDINGS
    text = mask_contacts(row["text"] or "")
    labels = {label["aspect"]: label for label in row["labels"]}
    term_source: Literal["run", "lexicon"] | None = None
    if terms := list(iter_predicted_terms(row["spans"], labels)):
        term_source = "run"
    elif labels and (terms := list(iter_lexicon_terms(taxonomy, text, labels))):
        term_source = "lexicon"
    return Findings(
        text,
        _collect_opinions(labels, terms),
        pair_terms(taxonomy, text, terms) if terms else (),
        term_source,
        matcher.find_matches(text),
    )


def _collect_opinions(labels: Mapping[str, Row], terms: Iterable[Term]) -> dict[str, Polarity]:
    """Return each aspect's label or, for a review with no label, the aggregate of its terms."""
    if labels:
        return {
            aspect: label["polarity"]
            for aspect, label in labels.items()
            if label["polarity"] != "not_mentioned"
        }
    polarities = defaultdict(list)
    for term in terms:
        polarities[term.aspect].append(term.polarity)
    return {aspect: aggregate_polarities(values) for aspect, values in polarities.items()}
