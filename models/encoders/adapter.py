"""LoRA adapters (Hu et al., 2022): trained through PEFT, and merged into the encoder on loading."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

ADAPTER_SCALE = 2  # alpha / rank
_DOWN_SUFFIX, _UP_SUFFIX = ".lora_A.default.weight", ".lora_B.default.weight"


def add_adapter(encoder: nn.Module, rank: int) -> None:
    """Add an adapter to each trainable linear layer, and freeze all other parameters."""
    from peft import LoraConfig, inject_adapter_in_model

    layer_names = [
        name
        for name, module in encoder.named_modules()
        if isinstance(module, nn.Linear) and module.weight.requires_grad
    ]
    if layer_names:
        config = LoraConfig(r=rank, lora_alpha=ADAPTER_SCALE * rank, target_modules=layer_names)
        inject_adapter_in_model(config, encoder)


def is_adapter_key(name: str) -> bool:
    return name.endswith((_DOWN_SUFFIX, _UP_SUFFIX))


def merge_adapter(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the state dict of the equivalent network without an adapter.

    It equals PEFT's `merge_and_unload`, and avoids importing PEFT for inference.
    """
    merged = {
        _get_plain_key(name): tensor for name, tensor in weights.items() if not is_adapter_key(name)
    }
    for name, down in weights.items():
        if (layer := name.removesuffix(_DOWN_SUFFIX)) != name:
            merged[f"{layer}.weight"] = torch.addmm(
                merged[f"{layer}.weight"], weights[layer + _UP_SUFFIX], down, alpha=ADAPTER_SCALE
            )
    return merged


def convert_weights(
    weights: Mapping[str, Tensor], state_dict: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Convert `weights` to the keys of `state_dict`, whose adapter may cover other layers.

    An adapter that both have is kept, and one that only `weights` has is merged. A tensor that
    `weights` lacks comes from `state_dict`.
    """
    combined = {_get_plain_key(name): tensor for name, tensor in state_dict.items()}
    for name, tensor in weights.items():
        layer = name.removesuffix(_DOWN_SUFFIX).removesuffix(_UP_SUFFIX)
        if not is_adapter_key(name) or f"{layer}.weight" in combined:
            combined[_get_plain_key(name)] = (
                tensor.float() if tensor.is_floating_point() else tensor
            )
    kept = {name: combined.pop(name) for name in state_dict if is_adapter_key(name)}
    converted = merge_adapter(combined) | kept
    return {name: converted[_get_plain_key(name)] for name in state_dict}


def _get_plain_key(name: str) -> str:
    """PEFT moves an adapted layer's own parameters to its `base_layer`."""
    return name.replace(".base_layer.", ".")
