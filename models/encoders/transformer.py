"""The pretrained text encoder, truncated and frozen according to `EncoderSettings`."""

import torch
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, BertConfig, PreTrainedModel

from models.config.schema import EncoderSettings
from models.encoders.cpu_linear import has_reduced_precision
from models.encoders.pretrained import handle_load_errors, load_pretrained_model
from models.encoders.subwords import SubwordTokenizer
from mtcom.errors import UserError

_BERT_MODEL_TYPES = ("bert", "roberta", "xlm-roberta")  # these accept an additive attention mask


def create_text_encoder(
    settings: EncoderSettings, tokenizer: SubwordTokenizer, from_run: bool
) -> PreTrainedModel:
    """Create the encoder.

    With `from_run`, its weights are random until the run's are loaded, unless the run stores no
    encoder, as the bundled one.
    """
    name = tokenizer.encoder_name
    encoder: PreTrainedModel
    if from_run and tokenizer.is_from_run:
        with handle_load_errors(name):
            encoder = AutoModel.from_config(
                AutoConfig.from_pretrained(name, trust_remote_code=False)
            )
    elif name == "tiny":
        config = BertConfig(
            vocab_size=len(tokenizer.hf_tokenizer),
            hidden_size=64,
            intermediate_size=128,
            num_hidden_layers=2,
            num_attention_heads=4,
            hidden_dropout_prob=settings.dropout,
        )
        encoder = AutoModel.from_config(config)
    else:
        encoder = load_pretrained_model(name)
        token_count, embedding_count = len(tokenizer.hf_tokenizer), encoder.config.vocab_size
        if token_count > embedding_count:
            raise UserError(
                f"The tokenizer of {name} has {token_count:,} tokens, and its encoder has only "
                f"{embedding_count:,} embeddings. Use the tokenizer files of the same model."
            )
    encoder.register_module("pooler", None)  # unused

    if encoder.config._attn_implementation == "sdpa":
        encoder.register_forward_pre_hook(_select_attention_implementation)
    for path, module in encoder.named_modules():
        # Sampling a dropout mask for every pair of subwords is a large fraction of CPU time.
        if isinstance(module, nn.Dropout) and path.endswith("attention.self.dropout"):
            module.p = 0

    depth = encoder.config.num_hidden_layers
    layer_stacks = [
        module
        for module in encoder.modules()
        if isinstance(module, nn.ModuleList) and len(module) == depth
    ]
    for layers in layer_stacks[:1]:
        if settings.layers and settings.layers < depth:
            del layers[settings.layers :]
            encoder.config.num_hidden_layers = settings.layers
        for module in layers[: settings.frozen_layers].requires_grad_(False).modules():
            if isinstance(module, nn.Dropout):
                module.p = 0
    if settings.freeze_embeddings or settings.frozen_layers:
        getattr(encoder, "embeddings", encoder.get_input_embeddings()).requires_grad_(False)
    return encoder


def get_window_size(settings: EncoderSettings, encoder: PreTrainedModel) -> int:
    """Return the maximum input length in subwords. RoBERTa's position IDs start at 2."""
    return min(settings.window, int(encoder.config.max_position_embeddings) - 2)


def encode_windows(encoder: nn.Module, input_ids: Tensor, mask: Tensor) -> Tensor:
    """input_ids, mask: (windows, length). Returns (windows, length, width).

    Padding changes the low-order bits of attention, and rounding to bfloat16 or int8 would amplify
    the difference, so such an encoder batches only windows of equal length.
    """
    if not (input_ids.is_cpu and has_reduced_precision(encoder)):
        if isinstance(encoder, PreTrainedModel) and encoder.config.model_type in _BERT_MODEL_TYPES:
            # Given a 2-D mask, Transformers waits for the GPU to test whether it is all true.
            mask = torch.where(mask, 0, -torch.inf)[:, None, None]
        padded: Tensor = encoder(input_ids=input_ids, attention_mask=mask).last_hidden_state
        return padded
    lengths = mask.sum(1)
    states: list[Tensor] = [
        encoder(input_ids=input_ids[lengths == length, :length]).last_hidden_state.flatten(0, 1)
        for length in lengths.unique().tolist()
    ]
    order = lengths.argsort(stable=True)
    rows, columns = mask[order].nonzero(as_tuple=True)
    hidden = states[0].new_zeros(*input_ids.shape, states[0].shape[1])
    return hidden.index_put_((order[rows], columns), torch.cat(states))


def _select_attention_implementation(encoder: PreTrainedModel, _: object) -> None:
    """Use eager attention for bfloat16 training on a CPU, where SDPA is ten times slower."""
    use_eager = (
        encoder.training and encoder.device.type == "cpu" and torch.is_autocast_enabled("cpu")
    )
    if encoder.config._attn_implementation != (implementation := "eager" if use_eager else "sdpa"):
        encoder.set_attn_implementation(implementation)
