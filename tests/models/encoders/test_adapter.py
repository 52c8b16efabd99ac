from copy import deepcopy

import pytest
import torch
from transformers import BertConfig, BertModel

from models.encoders.adapter import add_adapter, convert_weights, is_adapter_key, merge_adapter


def test_merged_weights_reproduce_the_adapted_encoder():
    torch.manual_seed(0)
    plain = create_encoder(0).requires_grad_(True)
    adapted = deepcopy(plain)
    adapted.encoder.layer[0].requires_grad_(False)
    add_adapter(adapted, rank=2)
    trainable = {name: value for name, value in adapted.named_parameters() if value.requires_grad}
    assert trainable
    assert all(is_adapter_key(name) and "layer.0" not in name for name in trainable)
    for parameter in trainable.values():
        torch.nn.init.normal_(parameter)
    input_ids = torch.randint(20, (2, 5))
    expected = adapted(input_ids).last_hidden_state
    assert not torch.allclose(plain(input_ids).last_hidden_state, expected, atol=0.01)
    plain.load_state_dict(merge_adapter(adapted.state_dict()))
    torch.testing.assert_close(plain(input_ids).last_hidden_state, expected, atol=1e-4, rtol=0)


def create_encoder(adapted_layers):
    shape = {"hidden_size": 8, "intermediate_size": 16, "num_attention_heads": 2}
    encoder = BertModel(BertConfig(vocab_size=20, num_hidden_layers=2, **shape)).eval()
    encoder.requires_grad_(False).encoder.layer[:adapted_layers].requires_grad_(True)
    add_adapter(encoder, rank=2)
    return encoder


@pytest.mark.parametrize("initial_layers", [0, 1, 2])
@pytest.mark.parametrize("new_layers", [0, 1, 2])
def test_converted_weights_preserve_the_output(initial_layers, new_layers):
    torch.manual_seed(0)
    initial, new = create_encoder(initial_layers), create_encoder(new_layers)
    for parameter in initial.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    new.load_state_dict(convert_weights(initial.state_dict(), new.state_dict()))
    input_ids = torch.randint(20, (2, 5))
    torch.testing.assert_close(
        new(input_ids).last_hidden_state, initial(input_ids).last_hidden_state, atol=1e-4, rtol=0
    )
