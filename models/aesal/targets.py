"""The loss targets of a batch, collated on the CPU so that a step has no loop over reviews."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from models.aesal.tagging import OUTSIDE, encode_tags
from models.encoders.windows import pad_rows
from models.examples import Example, get_token_slice
from models.layers.label_loss import stack_class_weights
from models.runtime.tensors import to_long_tensor
from models.task import TERM_CLASSES

IGNORE_INDEX = -100  # the default `ignore_index` of `cross_entropy`


class AesalTargets(NamedTuple):
    aspect_weights: Tensor  # (reviews, aspects, classes), zero for an aspect without a target
    tags: Tensor  # (reviews, units)
    tag_weights: Tensor  # (reviews, units)
    term_units: Tensor  # (terms, max term length): into the flat units of all reviews
    term_mask: Tensor  # (terms, max term length)
    term_weights: Tensor  # (terms, polarities)


def build_targets(
    examples: Sequence[Example],
    aspect_indices: Mapping[str, int],
    class_count: int,
    unmarked_weight: float,
) -> AesalTargets:
    """Collate the labels, tags and terms of `examples`.

    If a review's spans are incomplete, an OUTSIDE tag is only weak evidence of no term, so its
    weight is `unmarked_weight`.
    """
    rows = [
        review_index * len(aspect_indices) + aspect_indices[target.aspect]
        for review_index, example in enumerate(examples)
        for target in example.aspect_targets
    ]
    aspect_targets = [target for example in examples for target in example.aspect_targets]
    aspect_weights = torch.zeros(len(examples), len(aspect_indices), class_count)
    aspect_weights.view(-1, class_count).index_add_(
        0, to_long_tensor(rows), stack_class_weights(aspect_targets, class_count)
    )

    tags = pad_rows(
        [encode_tags(example.tokens, example.terms) for example in examples], IGNORE_INDEX
    )
    is_incomplete = torch.tensor([not example.terms_complete for example in examples])
    tag_weights = torch.where((tags == OUTSIDE) & is_incomplete[:, None], unmarked_weight, 1.0)

    unit_count = tags.shape[1]
    term_units = pad_rows(
        [
            range(index * unit_count, (index + 1) * unit_count)[
                get_token_slice(example.tokens, term)
            ]
            for index, example in enumerate(examples)
            for term in example.terms
        ],
        -1,
    )
    terms = [term for example in examples for term in example.terms]
    return AesalTargets(
        aspect_weights,
        tags,
        tag_weights,
        term_units.clamp(min=0),
        term_units >= 0,
        stack_class_weights(terms, len(TERM_CLASSES)),
    )


def pool_term_logits(polarities: Tensor, targets: AesalTargets) -> Tensor:
    """Average each given term's logits: (reviews, units, polarities) to (terms, polarities)."""
    mask = targets.term_mask[..., None]
    return (polarities.flatten(0, 1)[targets.term_units] * mask).sum(1) / mask.sum(1).clamp(min=1)
