"""A reference implementation of capsule routing, for tests and `benchmarks.routing`.

The batch axis comes first and the pose axis last, votes are one broadcast matmul, and autograd
computes the gradients. It computes the same function as `capsules.Routing`, from its parameters.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import logsigmoid, pad

from models.vecapsnet.capsules import POSE, Capsules, Routing
from models.vecapsnet.routing import MASS_FLOOR, VARIANCE_FLOOR


class ReferenceRouting(Routing):
    def forward(self, children: Capsules, windows: Tensor, mask: Tensor) -> Capsules:
        """Tensors are (batch, parent positions, window, child types, parent types, pose)."""
        batch_size, length, num_child_types = children.activations.shape
        num_types, iterations = len(self.parent_cost), self.settings.routing_iterations
        windows = windows.clamp(max=length)  # one empty position represents all those out of range
        slots = windows.flatten()
        slot_mask = (pad(children.mask, (0, 1))[:, windows] & mask[..., None]).to(self.transforms)
        activations = pad(children.activations, (0, 0, 0, 1))[:, windows] * slot_mask[..., None]
        poses = pad(children.poses, (0, 0, 0, 0, 0, 1))[:, windows]
        transforms = self.transforms.unflatten(2, (num_types, 4))
        votes = (transforms @ poses.unflatten(-1, (1, 4, 4))).flatten(-2)

        def sum_over_windows(values: Tensor) -> Tensor:
            """Sum (batch, parent positions, window, ...) over all windows of each child."""
            totals = values.new_zeros(batch_size, length + 1, *values.shape[3:])
            return totals.index_add(1, slots, values.flatten(1, 2))[:, windows]

        assignments = (slot_mask / (sum_over_windows(slot_mask).clamp(min=1) * num_types))[
            ..., None, None
        ]
        uniform_mass = (assignments.sum(2) * num_child_types).sum(2).clamp(min=MASS_FLOOR)
        for iteration in range(iterations):
            weights = assignments * activations[..., None]
            mass = weights.sum((2, 3), keepdim=True)
            weights = (weights / (mass + MASS_FLOOR))[..., None]
            means = (weights * votes).sum((2, 3), keepdim=True)
            squares = (votes - means) ** 2
            variances = (weights * squares).sum((2, 3), keepdim=True) + VARIANCE_FLOOR
            log_spread = variances.log().sum(-1) / 2
            cost = (POSE * self.child_cost + log_spread) * mass / uniform_mass[..., None, None]
            cost = cost - cost.mean(-1, keepdim=True)
            logits = (1 - 0.95 ** (iteration + 1)) * (self.parent_cost - cost)
            if iteration < iterations - 1:
                log_density = -(squares / (2 * variances)).sum(-1) - log_spread
                scores = logsigmoid(logits) + log_density / self.settings.routing_temperature
                odds = torch.exp(scores) * slot_mask[..., None, None]
                assignments = odds / sum_over_windows(odds.sum(-1, keepdim=True)).clamp(min=1e-15)
        return Capsules(
            means[:, :, 0, 0] * mask[..., None, None],
            logits.sigmoid()[:, :, 0, 0] * mask[..., None],
            mask,
        )


def use_reference_routing(network: nn.Module) -> None:
    """Switch every `Routing` layer in `network` to the reference implementation, in place."""
    for module in network.modules():
        if isinstance(module, Routing):
            module.__class__ = ReferenceRouting


def run_forward_backward(layer: nn.Module, children: Capsules) -> list[Tensor]:
    """Return the output poses and activations, then the gradients of the inputs and parameters."""
    poses, activations, _ = layer(children)
    loss = poses.square().sum() + activations.square().sum()
    inputs = [children.poses, children.activations, *layer.parameters()]
    return [poses.detach(), activations.detach(), *torch.autograd.grad(loss, inputs)]
