"""Conversion between term spans and one BIO tag per unit."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from models.examples import Term, Tokens, get_token_slice

OUTSIDE, BEGIN, INSIDE = range(3)
NUM_TAGS = 3


def encode_tags(tokens: Tokens, terms: Iterable[Term]) -> NDArray[np.int64]:
    """Return the tags (units). Of two overlapping terms, only the longer is tagged."""
    tags = np.full(len(tokens["starts"]), OUTSIDE)
    for term in sorted(terms, key=lambda term: term.start - term.end):
        units = tags[get_token_slice(tokens, term)]
        if (units == OUTSIDE).all():
            units[:] = INSIDE
            units[:1] = BEGIN
    return tags


def decode_spans(log_probabilities: NDArray[np.float32]) -> list[tuple[slice, float]]:
    """Find the most probable valid tag sequence for `log_probabilities` (units, tags).

    Returns the units and the log-probability of each of its terms.
    """
    rows = log_probabilities.tolist()
    # Viterbi: the best score that ends outside a term, and the best that ends inside one.
    outside, inside = 0.0, -np.inf
    backpointers = []
    for row in rows:
        best = max(outside, inside)
        continues = inside + row[INSIDE] > best + row[BEGIN]
        backpointers.append((inside > outside, continues))
        outside, inside = best + row[OUTSIDE], max(inside + row[INSIDE], best + row[BEGIN])

    terms = []
    in_term, stop = inside > outside, len(rows)
    for unit in reversed(range(len(rows))):
        best_before_is_term, continues = backpointers[unit]
        if in_term and continues:
            continue
        if in_term:
            score = rows[unit][BEGIN] + sum(row[INSIDE] for row in rows[unit + 1 : stop])
            if stop < len(rows):
                score += np.logaddexp(rows[stop][OUTSIDE], rows[stop][BEGIN])
            terms.append((slice(unit, stop), float(score)))
        in_term, stop = best_before_is_term, unit
    return terms[::-1]
