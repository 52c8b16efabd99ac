"""Linear layers for fast CPU inference. On other devices they behave as `nn.Linear`."""

from functools import cached_property

import torch
from torch import Tensor, nn

MIN_REDUCED_WIDTH = 256  # in narrower layers, the conversions cost more time than they save
# AVX2 adds pairs of products in 16 bits, and would saturate if the weights had all 8 bits.
_MAX_INT8_WEIGHT, _MAX_INT8_INPUT, _INPUT_ZERO_POINT = 63, 127, 128


class _InferenceLinear(nn.Linear):
    """Shares the parameters of `linear`, under the same `state_dict` keys."""

    def __init__(self, linear: nn.Linear):
        nn.Module.__init__(self)  # nn.Linear.__init__ would allocate and initialise new weights
        self.in_features, self.out_features = linear.in_features, linear.out_features
        self.register_parameter("weight", linear.get_parameter("weight"))
        self.register_parameter("bias", linear.bias)
        self.train(linear.training)


class _Float32Linear(_InferenceLinear):
    """Multiplies with oneDNN. PyTorch's default, MKL, does not use AVX-512 on AMD processors."""

    def forward(self, input: Tensor) -> Tensor:
        if input.is_cpu and _has_onednn("AVX512"):
            return super().forward(input.contiguous().to_mkldnn()).to_dense()
        return super().forward(input)


class _Bfloat16Linear(_InferenceLinear):
    """Multiplies in bfloat16 and returns float32, so the rest of the network stays float32."""

    @cached_property
    def _bfloat16_weight(self) -> Tensor:
        return self.weight.detach().bfloat16()

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            return super().forward(input)
        output = nn.functional.linear(input.bfloat16(), self._bfloat16_weight).float()
        return output if self.bias is None else output.add_(self.bias)


class _Int8Linear(_InferenceLinear):
    """Multiplies in integers. Each token has its own scale, so it is independent of its batch."""

    @cached_property
    def _quantized_weight(self) -> tuple[Tensor, Tensor, Tensor]:
        """oneDNN's packed weight, and the scale and zero point of each output feature."""
        weight = self.weight.detach()
        scales = weight.abs().amax(1).clamp(min=1e-12) / _MAX_INT8_WEIGHT
        integers = (weight / scales[:, None]).round_().to(torch.int8)
        packed = torch.ops.onednn.qlinear_prepack(integers, None)
        return packed, scales, torch.zeros_like(scales, dtype=torch.long)

    def forward(self, input: Tensor) -> Tensor:
        if not input.is_cpu:
            return super().forward(input)
        scales = input.abs().amax(-1, keepdim=True).clamp_(min=1e-12) / _MAX_INT8_INPUT
        integers = (input / scales).add_(_INPUT_ZERO_POINT + 0.5).to(torch.uint8)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            integers.contiguous(),
            1.0,
            _INPUT_ZERO_POINT,
            *self._quantized_weight,
            bias=None,
            output_scale=1.0,
            output_zero_point=0,
            output_dtype=torch.float32,
            post_op_name="none",
            post_op_args=[],
            post_op_algorithm="",
        ).mul_(scales)
        return output if self.bias is None else output.add_(self.bias)


def _has_onednn(*instruction_sets: str) -> bool:
    is_available: bool = torch.backends.mkldnn.is_available()
    return is_available and torch.backends.cpu.get_cpu_capability() in instruction_sets


def supports_int8() -> bool:
    return _has_onednn("AVX2", "AVX512")


def replace_linear_layers(network: nn.Module, bfloat16: bool, int8: bool = False) -> None:
    """Replace each `nn.Linear` submodule of `network` with an inference-only layer, in place.

    `int8` takes precedence over `bfloat16`. Weights may be loaded afterwards, up to the first
    forward pass.
    """
    for name, child in list(network.named_children()):
        if type(child) is not nn.Linear:
            replace_linear_layers(child, bfloat16, int8)
        elif min(child.weight.shape) < MIN_REDUCED_WIDTH or not (bfloat16 or int8):
            network.register_module(name, _Float32Linear(child))
        else:
            network.register_module(name, _Int8Linear(child) if int8 else _Bfloat16Linear(child))


def has_reduced_precision(network: nn.Module) -> bool:
    return any(isinstance(module, _Bfloat16Linear | _Int8Linear) for module in network.modules())
