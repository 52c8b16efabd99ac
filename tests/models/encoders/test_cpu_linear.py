"""Inference in bfloat16, in int8 and through oneDNN, compared with `nn.Linear`."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from transformers import BertConfig, BertModel

from models.encoders.cpu_linear import has_reduced_precision, replace_linear_layers, supports_int8
from models.encoders.transformer import encode_windows
from models.runtime.tensors import make_length_mask

LENGTHS = [9, 31, 4, 9, 17]
INT8 = pytest.param("int8", marks=pytest.mark.skipif(not supports_int8(), reason="not x86"))
PRECISIONS = ["float32", "bfloat16", INT8]


@pytest.fixture(scope="module")
def encoder():
    torch.manual_seed(0)
    shape = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    return BertModel(
        BertConfig(vocab_size=50, num_hidden_layers=2, initializer_range=0.05, **shape)
    ).eval()


def copy_for_inference(network, precision):
    replace_linear_layers(
        network := deepcopy(network), precision == "bfloat16", precision == "int8"
    )
    return network


@pytest.mark.parametrize("precision", PRECISIONS)
@torch.no_grad()
def test_optimized_encoder_matches_reference(encoder, precision):
    tolerance = {"float32": 1e-5, "bfloat16": 0.01, "int8": 0.05}[precision]
    mask = make_length_mask(LENGTHS)
    input_ids = torch.randint(50, mask.shape)
    reference, optimized = (
        encode_windows(network, input_ids, mask)[mask]
        for network in (encoder, copy_for_inference(encoder, precision))
    )
    assert ((reference - optimized).norm(dim=1) / reference.norm(dim=1)).max() < tolerance


@pytest.mark.parametrize("precision", PRECISIONS[1:])
@torch.no_grad()
def test_reduced_precision_output_is_batch_invariant(encoder, precision):
    optimized, mask = copy_for_inference(encoder, precision), make_length_mask(LENGTHS)
    input_ids = torch.randint(50, mask.shape)
    batched = encode_windows(optimized, input_ids, mask)
    for row, length in enumerate(LENGTHS):
        unbatched = encode_windows(
            optimized, input_ids[row, None, :length], mask[row, None, :length]
        )
        torch.testing.assert_close(unbatched[0], batched[row, :length], atol=1e-6, rtol=0)


@pytest.mark.parametrize("precision", PRECISIONS)
@torch.no_grad()
def test_layer_without_bias_maps_zeros_to_zeros(precision):
    network = nn.Sequential(nn.Linear(256, 256, bias=False))
    assert not copy_for_inference(network, precision)(torch.zeros(3, 256)).any()


def test_only_wide_layers_use_bfloat16():
    assert not has_reduced_precision(
        copy_for_inference(nn.Sequential(nn.Linear(64, 512)), "bfloat16")
    )
    assert has_reduced_precision(copy_for_inference(nn.Sequential(nn.Linear(256, 512)), "bfloat16"))


@pytest.mark.parametrize("precision", PRECISIONS)
@torch.no_grad()
def test_replaced_layers_load_the_original_state_dict(encoder, precision):
    network = copy_for_inference(BertModel(encoder.config).eval(), precision)
    assert not any(type(module) is nn.Linear for module in network.modules())
    assert list(network.state_dict()) == list(encoder.state_dict())
    network.load_state_dict(encoder.state_dict(), assign=True)
    mask = make_length_mask(LENGTHS)
    input_ids = torch.randint(50, mask.shape)
    expected = encode_windows(copy_for_inference(encoder, precision), input_ids, mask)
    torch.testing.assert_close(encode_windows(network, input_ids, mask), expected)
