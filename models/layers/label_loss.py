"""The classification loss of all families: cross-entropy against weighted soft targets."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from models.examples import AspectTarget, Term


def stack_class_weights(targets: Sequence[AspectTarget | Term], class_count: int) -> Tensor:
    """Return each class's weight in each target's loss: (targets, classes), on the CPU.

    A target without `class_weights` gets a one-hot row, or a zero row if its class is unknown.
    """
    weights = np.zeros((len(targets), class_count), np.float32)
    for row, target in zip(weights, targets, strict=True):
        if target.class_weights:
            row[: len(target.class_weights)] = target.class_weights
        elif target.gold >= 0:
            row[target.gold] = 1
    return torch.from_numpy(weights)


def compute_label_losses(logits: Tensor, class_weights: Tensor) -> Tensor:
    """Map `logits` and `class_weights`, both (..., classes), to the losses (...)."""
    return -(logits.float().log_softmax(-1) * class_weights).sum(-1)
