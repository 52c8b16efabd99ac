"""Random capsules and layers for the VECapsNet tests."""

import torch

from models.vecapsnet.capsules import POSE, Capsules
from models.vecapsnet.config import CapsuleSettings

SETTINGS = CapsuleSettings()


def make_capsules(lengths, types=2, dtype=torch.float64):
    """Return random padded sequences of the given `lengths`, as leaves that require gradients."""
    mask = torch.arange(max(lengths)) < torch.tensor(lengths)[:, None]
    shape = (*mask.shape, types)
    poses, activations = torch.randn(*shape, POSE).to(dtype), torch.rand(shape).to(dtype)
    return Capsules(poses.requires_grad_(), activations.requires_grad_(), mask)


def perturb_parameters(layer):
    """Convert `layer` to float64 and add noise to its parameters, in place. Returns `layer`."""
    for parameter in layer.double().parameters():
        parameter.data.add_(torch.randn_like(parameter) / 5)
    return layer
