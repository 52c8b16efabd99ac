"""An untrained text encoder, so that benchmarks need no download."""

from pathlib import Path

from transformers import BertConfig, BertModel

from models.aesal.config import AesalSettings
from models.encoders.subwords import SubwordTokenizer


def save_base_encoder(directory: Path) -> str:
    """Save an untrained encoder of Chinese BERT-base's shape, with one token per character."""
    tokenizer = SubwordTokenizer(AesalSettings(encoder="tiny", parser="none"), "zh").hf_tokenizer
    for component in (tokenizer, BertModel(BertConfig(vocab_size=len(tokenizer)))):
        component.save_pretrained(directory)
    return str(directory)
