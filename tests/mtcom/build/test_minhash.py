import random

import numpy as np
import pytest

from mtcom.build.minhash import compute_signatures
from testkit.stores import make_text


def compute_text_signatures(texts):
    code_points = np.array(["".join(string + "\n" for string in texts)]).view(np.uint32)
    return compute_signatures(code_points, np.cumsum([len(string) + 1 for string in texts]) - 1)


def get_trigrams(string):
    return {string[start : start + 3] for start in range(len(string) - 2)}


@pytest.mark.parametrize("length", [15, 100, 2000])
def test_agreement_estimates_jaccard_similarity(length):
    rng, errors = random.Random(length), []
    for index in range(200):
        prefix_length = rng.randrange(length)
        first, second = (
            make_text(index, length),
            make_text(index, prefix_length) + make_text(-index - 1000, length - prefix_length),
        )
        jaccard = len(get_trigrams(first) & get_trigrams(second)) / len(
            get_trigrams(first) | get_trigrams(second)
        )
        errors.append(np.equal(*compute_text_signatures([first, second])).mean() - jaccard)
    assert abs(np.mean(errors)) < 0.03
    assert np.std(errors) < 0.07


def test_signature_is_independent_of_the_batch():
    texts = [
        make_text(index, length) for index, length in enumerate([0, 2, 3, 5000, 40, 41, 44, 1, 300])
    ]
    batch_signatures = compute_text_signatures(texts)
    assert all(
        (compute_text_signatures([string])[0] == row).all()
        for string, row in zip(texts, batch_signatures, strict=True)
    )
    assert [bool(row.any()) for row in batch_signatures] == [len(string) >= 3 for string in texts]
