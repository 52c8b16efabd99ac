"""EM routing and the capsule layers, against the equations written as loops in float64."""

import math
from itertools import product
from unittest.mock import patch

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from models.vecapsnet import kernels
from models.vecapsnet.capsules import (
    CapsuleConvolution,
    Capsules,
    ClassCapsules,
    compute_spread_loss,
)
from models.vecapsnet.config import CapsuleSettings
from models.vecapsnet.routing import MASS_FLOOR, VARIANCE_FLOOR, Windows
from testkit.reference_routing import run_forward_backward, use_reference_routing
from tests.models.vecapsnet.factories import SETTINGS, make_capsules, perturb_parameters


def route_with_loops(routing, poses, activations, windows):
    """Route one sample. `windows` lists the (slot, child position) pairs per parent position."""
    transforms = routing.transforms.unflatten(2, (-1, 4))
    _, child_types, parent_types, _, _ = transforms.shape
    votes = {  # keyed by (child, parent); a pose is stored in column-major order
        ((position, i), (window_index, j)): (
            poses[position, i].view(4, 4).T @ transforms[slot, i, j].T
        ).T.flatten()
        for window_index, window in enumerate(windows)
        for (slot, position), i, j in product(window, range(child_types), range(parent_types))
    }

    def normalize_per_child(values):
        return {
            (child, parent): value / sum(values[pair] for pair in values if pair[0] == child)
            for (child, parent), value in values.items()
        }

    parents = list(product(range(len(windows)), range(parent_types)))
    assignments = initial = normalize_per_child(dict.fromkeys(votes, 1.0))
    for iteration in range(routing.settings.routing_iterations):
        mean, variance, cost, active = {}, {}, {}, {}
        for parent in parents:
            pairs = [pair for pair in votes if pair[1] == parent]
            weight = {pair: assignments[pair] * activations[pair[0]] for pair in pairs}
            mass = sum(weight.values())
            mean[parent] = sum(weight[p] * votes[p] for p in pairs) / (mass + MASS_FLOOR)  # 27
            squares = sum(weight[p] * (votes[p] - mean[parent]) ** 2 for p in pairs)
            variance[parent] = squares / (mass + MASS_FLOOR) + VARIANCE_FLOOR  # 28
            costs = (routing.child_cost[parent[1]] + variance[parent].sqrt().log()) * mass  # 30
            cost[parent] = costs.sum() / sum(initial[p] for p in pairs)
        for window_index, j in parents:
            centred = (
                cost[window_index, j]
                - sum(cost[window_index, k] for k in range(parent_types)) / parent_types
            )
            sharpness = 1 - 0.95 ** (iteration + 1)
            active[window_index, j] = torch.sigmoid(
                sharpness * (routing.parent_cost[j] - centred)
            )  # 29
        density = {  # 32
            (child, p): torch.exp(-((vote - mean[p]) ** 2 / (2 * variance[p])).sum())
            / (2 * math.pi * variance[p]).prod().sqrt()
            for (child, p), vote in votes.items()
        }
        power = 1 / routing.settings.routing_temperature
        assignments = normalize_per_child(
            {pair: active[pair[1]] * density[pair] ** power for pair in votes}
        )  # 31
    return [torch.stack([values[parent] for parent in parents]) for values in (mean, active)]


def assert_matches_equations(layer, children, row, windows):
    with torch.no_grad():
        parents = layer(children)
        poses, activations = route_with_loops(
            layer.routing, children.poses[row], children.activations[row], windows
        )
    assert parents.mask[row].sum() == len(windows)
    torch.testing.assert_close(parents.poses[row, : len(windows)].flatten(0, 1), poses)
    torch.testing.assert_close(parents.activations[row, : len(windows)].flatten(), activations)


@pytest.mark.parametrize("temperature", [1, 16])
@pytest.mark.parametrize(("length", "starts"), [(1, [0]), (5, [0]), (6, [0, 3]), (11, [0, 3, 6])])
def test_a_padded_sequence_follows_the_equations(length, starts, temperature):
    torch.manual_seed(length)
    settings = CapsuleSettings(routing_temperature=temperature)
    layer = CapsuleConvolution(2, 3, dimensions=1, kernel=5, stride=3, settings=settings)
    windows = [[(k, start + k) for k in range(5) if start + k < length] for start in starts]
    assert_matches_equations(perturb_parameters(layer), make_capsules([13, length]), 1, windows)


@pytest.mark.parametrize(("side", "starts"), [(2, [0]), (4, [0, 2])])
def test_a_map_follows_the_equations(side, starts):
    torch.manual_seed(side)
    layer = CapsuleConvolution(2, 2, dimensions=2, kernel=3, stride=2, settings=SETTINGS)
    windows = [
        [
            (3 * row_offset + column_offset, (top + row_offset) * side + left + column_offset)
            for row_offset, column_offset in product(range(3), repeat=2)
            if top + row_offset < side and left + column_offset < side
        ]
        for top, left in product(starts, repeat=2)
    ]
    assert_matches_equations(
        perturb_parameters(layer), make_capsules([side * side] * 2), 1, windows
    )


def test_class_capsules_follow_the_equations():
    torch.manual_seed(0)
    layer, children = (
        perturb_parameters(ClassCapsules(2, 5, CapsuleSettings(pose_readout=False))),
        make_capsules([3, 7]),
    )
    window = [(0, position) for position in range(3)]
    _, expected = route_with_loops(
        layer.routing, children.poses[0], children.activations[0], [window]
    )
    torch.testing.assert_close(layer(children)[0], expected)


@pytest.mark.parametrize("activation", [1, 1e-6])  # the second is close to MASS_FLOOR
def test_gradients_match_finite_differences(activation):
    torch.manual_seed(0)
    layer = CapsuleConvolution(2, 2, dimensions=1, kernel=3, stride=2, settings=SETTINGS)
    children = make_capsules([4, 2])  # a child is shared, and some slots are empty
    parameters = dict(perturb_parameters(layer).named_parameters())

    def run_layer(poses, activations, *values):
        inputs = Capsules(poses, activations * activation, children.mask)
        return torch.func.functional_call(
            layer, dict(zip(parameters, values, strict=True)), (inputs,)
        )[:2]

    inputs = [tensor.requires_grad_() for tensor in (*children[:2], *parameters.values())]
    assert torch.autograd.gradcheck(run_layer, inputs, fast_mode=True)


@given(
    lengths=st.lists(st.integers(1, 40), min_size=1, max_size=5),
    types=st.tuples(st.integers(1, 3), st.integers(1, 3)),
    iterations=st.integers(1, 4),
    votes_per_block=st.sampled_from([1, 2**20]),
)
def test_outputs_and_gradients_match_the_reference_implementation(
    lengths, types, iterations, votes_per_block
):
    torch.manual_seed(0)
    settings = CapsuleSettings(routing_iterations=iterations)
    layer = CapsuleConvolution(*types, dimensions=1, kernel=5, stride=3, settings=settings)
    children = make_capsules(lengths, types[0])
    with patch.object(kernels, "EAGER_VOTES_PER_BLOCK", votes_per_block):
        actual = run_forward_backward(perturb_parameters(layer), children)
    use_reference_routing(layer)
    torch.testing.assert_close(actual, run_forward_backward(layer, children))


@given(st.lists(st.integers(0, 4), min_size=6, max_size=6))
def test_slots_of_the_same_child_are_reduced_together(slots):
    windows, values = Windows(torch.tensor(slots).view(3, 2), 4), torch.randn(3, 2) - 5
    for child in set(slots):
        child_slots = windows.children == child
        assert (windows.reduce(values, "amax")[child_slots] == values[child_slots].max()).all()
        assert windows.reduce(values)[child_slots].allclose(values[child_slots].sum())


def test_routing_stays_in_float32_under_autocast():
    torch.manual_seed(0)
    layer = CapsuleConvolution(2, 3, dimensions=1, kernel=5, stride=3, settings=SETTINGS)
    poses, activations, mask = make_capsules([9, 4])
    bfloat16_children = Capsules(poses.bfloat16(), activations.bfloat16(), mask)
    with torch.autocast("cpu", torch.bfloat16):
        actual = layer(bfloat16_children)
    expected = layer(
        Capsules(bfloat16_children.poses.float(), bfloat16_children.activations.float(), mask)
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def test_inactive_child_does_not_affect_the_output():
    torch.manual_seed(0)
    layer, children = perturb_parameters(ClassCapsules(2, 3, SETTINGS)), make_capsules([4])
    children.activations.data[0, 2] = 0
    expected = layer(children)
    children.poses.data[0, 2] = 50
    torch.testing.assert_close(layer(children), expected)


@pytest.mark.parametrize(("window", "activation"), [(1, 1.0), (4, 1.0), (4, 0.0)])
def test_gradients_are_finite_without_variance_or_mass(window, activation):
    settings = CapsuleSettings(routing_temperature=1)
    layer = CapsuleConvolution(1, 2, dimensions=1, kernel=4, stride=2, settings=settings)
    layer.routing.transforms.data.fill_(1)
    children = Capsules(
        torch.ones(1, window, 1, 16, requires_grad=True),
        torch.full((1, window, 1), activation, requires_grad=True),
        torch.ones(1, window, dtype=torch.bool),
    )
    assert all(tensor.isfinite().all() for tensor in run_forward_backward(layer, children))


def test_spread_loss_counts_the_classes_within_the_margin():
    loss = compute_spread_loss(torch.tensor([[0.7, 0.6, 0.1, 0.9]]), torch.eye(4)[:1], margin=0.2)
    assert loss.item() == pytest.approx(0.1**2 + 0.4**2)
