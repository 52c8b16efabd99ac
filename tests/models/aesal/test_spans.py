"""Spans are code-point offsets into the original text, for any tokenizer and parser."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, normalizers, pre_tokenizers, trainers
from tokenizers.models import BPE, WordPiece
from transformers import PreTrainedTokenizerFast

from models.aesal.config import AesalSettings
from models.aesal.tagging import BEGIN, INSIDE, OUTSIDE, decode_spans, encode_tags
from models.encoders.subwords import SubwordTokenizer
from models.encoders.windows import build_window_batch, plan_windows
from models.examples import Term

TERMS = [
    "毛肚",
    "肚",
    "𩽾𩾌鱼",
    "WiFi",
    "İstanbul",
    "café",
    "👨‍👩‍👧",
    "❤️",
    "ＫＦＣ",
    "烤 鱼",
    "iPhone 12",
]
FILLERS = [
    "很好吃",
    "服务员",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\u3000",
    "😀",
    "！",
    "[SEP]",
    "\u200b",
    "\t",
    "½",
]
segments = st.lists(
    st.tuples(st.lists(st.sampled_from(FILLERS), min_size=1, max_size=3), st.sampled_from(TERMS)),
    max_size=8,
)


def train_tokenizer(kind):
    """Train a tokenizer that merges Chinese characters, splits them into bytes, or is lowercase."""
    special = {
        "unk_token": "<unk>",
        "cls_token": "<s>",
        "sep_token": "</s>",
        "pad_token": "<pad>",
        "mask_token": "<mask>",
    }
    texts, options = ["毛肚很好吃 服务员 wifi abc"] * 9, {"special_tokens": list(special.values())}
    if kind == "wordpiece":
        tokenizer = Tokenizer(WordPiece(unk_token="<unk>"))
        tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
        tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        tokenizer.train_from_iterator(texts, trainers.WordPieceTrainer(**options))
    else:
        tokenizer = Tokenizer(BPE(unk_token="<unk>"))
        if kind == "bytes":
            tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
            options |= {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "vocab_size": 265}
        else:
            tokenizer.normalizer, tokenizer.pre_tokenizer = (
                normalizers.NFKC(),
                pre_tokenizers.Metaspace(),
            )
        tokenizer.train_from_iterator(texts, trainers.BpeTrainer(**options))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **special)


@pytest.fixture(scope="module", params=["wordpiece", "bytes", "merging", "parsed"])
def subword_tokenizer(request, tmp_path_factory) -> SubwordTokenizer:
    if request.param == "parsed":
        parser = request.getfixturevalue("spacy_pipelines")["zh"]
        return SubwordTokenizer(AesalSettings(encoder="tiny"), "zh", parser_name=parser)
    directory = tmp_path_factory.mktemp("tokenizer")
    train_tokenizer(request.param).save_pretrained(directory)
    return SubwordTokenizer(AesalSettings(encoder=str(directory)), "zh")


@given(segments)
def test_gold_spans_round_trip(subword_tokenizer: SubwordTokenizer, segments):
    text, terms = "", []
    for fillers, term in segments:
        text += "".join(fillers)
        terms.append(Term(len(text), len(text) + len(term)))
        text += term
    [tokens] = subword_tokenizer.tokenize([text])
    log_probabilities = np.log(np.eye(3, dtype=np.float32) + 1e-9)[encode_tags(tokens, terms)]
    decoded_terms = [
        Term(tokens["starts"][units][0], tokens["ends"][units][-1])
        for units, _ in decode_spans(log_probabilities)
    ]
    assert decoded_terms == terms


@given(st.lists(st.text(max_size=60), min_size=1, max_size=3))
def test_windows_cover_every_subword(subword_tokenizer: SubwordTokenizer, texts):
    reviews = subword_tokenizer.tokenize(texts)
    batch = build_window_batch(reviews, subword_tokenizer.hf_tokenizer, 16)
    assert batch.input_ids.shape[1] <= 16
    reassembled = batch.input_ids[:, 1:-1].flatten()[batch.subword_indices]
    for row, tokens in enumerate(reviews):
        assert reassembled[row, batch.subword_mask[row]].tolist() == tokens["pieces"].tolist()
        assert batch.subword_mask[row, batch.unit_subwords[row]].all()


def test_units_within_one_subword_have_distinct_positions(subword_tokenizer: SubwordTokenizer):
    [tokens] = subword_tokenizer.tokenize(["服务员 毛肚"])
    assert len(set(zip(tokens["unit_pieces"], tokens["places"], strict=True))) == 5


def test_text_is_lowercased_only_for_lowercase_vocabulary(subword_tokenizer: SubwordTokenizer):
    upper, lower = (
        tokens["pieces"].tolist() for tokens in subword_tokenizer.tokenize(["WiFi", "wifi"])
    )
    assert subword_tokenizer.hf_tokenizer.unk_token_id not in upper
    assert (upper == lower) == ("W" not in subword_tokenizer.hf_tokenizer.get_vocab())


@given(st.integers(1, 3000), st.integers(14, 510))
def test_each_subword_is_output_by_one_window_with_context(length, size):
    windows = plan_windows(length, size)
    assert [
        index
        for _, output_slice in windows
        for index in range(output_slice.start, output_slice.stop)
    ] == list(range(length))
    for input_slice, output_slice in windows:
        assert input_slice.stop - input_slice.start <= size
        assert input_slice.start == 0 or output_slice.start - input_slice.start >= size // 16
        assert input_slice.stop == length or input_slice.stop - output_slice.stop >= size // 16


@given(st.integers(0, 5), st.integers(0, 999))
def test_decoding_finds_most_probable_valid_tags(length, seed):
    scores = np.random.default_rng(seed).normal(size=(length, 3)).astype(np.float32)
    valid = [
        tags
        for tags in product(range(3), repeat=length)
        if (OUTSIDE, INSIDE) not in zip((OUTSIDE, *tags), tags, strict=False)
    ]
    decoded = np.full(length, OUTSIDE)
    for units, _ in decode_spans(scores):
        decoded[units], decoded[units.start] = INSIDE, BEGIN
    assert tuple(decoded) == max(valid, key=lambda tags: scores[range(length), tags].sum())
