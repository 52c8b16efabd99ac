"""Weight averaging: a moving average over steps, and interpolation with a stage's start."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

Weights = dict[str, Tensor]


class WeightAverager:
    """Holds up to two copies of the trainable parameters: `start` and `average`."""

    def __init__(self, network: nn.Module):
        self._parameters = {
            name: parameter.detach()
            for name, parameter in network.named_parameters()
            if parameter.requires_grad
        }
        self._start: Weights = {}
        self._average: Weights = {}

    def begin_stage(self, keep_start: bool, keep_average: bool) -> None:
        self._start = self._copy_parameters() if keep_start else {}
        self._average = self._copy_parameters() if keep_average else {}

    def update_average(self, rate: float) -> None:
        """Move the average towards the parameters by the fraction `rate`."""
        if self._average:
            torch._foreach_lerp_([*self._average.values()], [*self._parameters.values()], rate)

    @contextmanager
    def use_averaged_weights(self, start_weight: float) -> Iterator[None]:
        """Temporarily set the parameters to their average, moved towards the stage's start."""
        if not (self._start or self._average):
            yield
            return
        current = self._copy_parameters()
        self.set_parameters(self._average)
        for name, start in self._start.items():
            self._parameters[name].lerp_(start, start_weight)
        try:
            yield
        finally:
            self.set_parameters(current)

    def set_parameters(self, weights: Mapping[str, Tensor]) -> None:
        for name in self._parameters.keys() & weights.keys():
            self._parameters[name].copy_(weights[name])

    def _copy_parameters(self) -> Weights:
        return {name: parameter.clone() for name, parameter in self._parameters.items()}

    def state_dict(self) -> Weights:
        copies = {"start": self._start, "average": self._average}
        return {f"{name}/{key}": copy[name] for key, copy in copies.items() for name in copy}

    def load_state_dict(self, tensors: Mapping[str, Tensor]) -> None:
        """Restore the copies that `begin_stage` allocated. Raises `KeyError` if one is missing."""
        for key, tensor in self.state_dict().items():
            tensor.copy_(tensors[key])
