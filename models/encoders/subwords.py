"""Tokenization into the encoder's subwords, and into the units that spans consist of.

A unit is a Chinese character, a run of letters or of digits, or one symbol or emoji. Spans start
and end on unit boundaries for any tokenizer and parser, so their offsets index the original text.
"""

import hashlib
import string
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import regex
import tokenizers
from tokenizers import Tokenizer
from transformers import BertTokenizer, PreTrainedTokenizerBase

from models.config.schema import EncoderSettings
from models.encoders.pretrained import load_pretrained_tokenizer
from models.encoders.syntax import DependencyParser, IntArray
from models.examples import Tokens
from models.task import Language
from mtcom.errors import UserError

ENCODER_DIRECTORY, PARSER_DIRECTORY = "text-encoder", "parser"
DEFAULT_ENCODERS = {"zh": "google-bert/bert-base-chinese", "en": "FacebookAI/roberta-base"}
DEFAULT_PARSERS = {"zh": "zh_core_web_sm", "en": "en_core_web_sm"}
NUM_UNIT_POSITIONS = 8

_UNIT = regex.compile(
    r"(?:[\p{L}--\p{Han}--\p{Hiragana}--\p{Katakana}--\p{Thai}]\p{M}*)+|\d+(?!\p{M})|(?![\s\p{C}])\X",
    regex.VERSION1,
)


class SubwordTokenizer:
    """Returns these arrays for each text. Their names are stored in the token cache.

    Per unit: `starts` and `ends`; `unit_pieces`, the index of its first subword; and `places`, a
    position ID that distinguishes the units within one subword.
    Per subword: `pieces`, its vocabulary ID; and, with a parser, `words`, the index of its word.
    Per word, with a parser: `heads`, the index of its dependency head.
    """

    def __init__(
        self,
        settings: EncoderSettings,
        language: Language,
        run_directory: Path | None = None,
        *,
        parser_name: str = "none",
    ):
        """If `run_directory` is given, load the tokenizer and the parser that are saved there.

        `parser_name` is a spaCy pipeline, "auto" to select one by `language`, or "none".
        """
        self.parser = None
        if parser_name != "none":
            name = DEFAULT_PARSERS[language] if parser_name == "auto" else parser_name
            self.parser = DependencyParser(
                str(run_directory / PARSER_DIRECTORY) if run_directory else name
            )
        name = DEFAULT_ENCODERS[language] if settings.encoder == "auto" else settings.encoder
        self.is_from_run = run_directory is not None
        self.encoder_name = str(run_directory / ENCODER_DIRECTORY) if run_directory else name
        self.hf_tokenizer = (
            _create_tiny_tokenizer()
            if self.encoder_name == "tiny"
            else load_pretrained_tokenizer(self.encoder_name)
        )
        if (
            not hasattr(self.hf_tokenizer, "backend_tokenizer")
            or self.hf_tokenizer.mask_token_id is None
        ):
            raise UserError(
                f"{name} is not a BERT-like encoder with a fast tokenizer. Change --encoder."
            )
        self._backend = Tokenizer.from_str(self.hf_tokenizer.backend_tokenizer.to_str())
        self._backend.no_truncation()
        self._backend.no_padding()
        self._backend.encode_special_tokens = True  # "[SEP]" in a review is ordinary text
        # Chinese BERT's vocabulary has no uppercase letters, and its tokenizer does not lowercase.
        self._lowercase = self.hf_tokenizer.unk_token_id in self._backend.encode("ABC").ids
        key_parts = (_UNIT.pattern, tokenizers.__version__, self.parser and self.parser.key)
        self.key = hashlib.sha256(f"{key_parts} {self._backend.to_str()}".encode()).hexdigest()

    def save(self, run_directory: Path) -> None:
        self.hf_tokenizer.save_pretrained(run_directory / ENCODER_DIRECTORY)
        if self.parser:
            self.parser.save(run_directory / PARSER_DIRECTORY)

    def tokenize(self, texts: Sequence[str]) -> list[Tokens]:
        # A leading space makes RoBERTa tokenize the first word like the others.
        inputs = [
            " " + (_lowercase_preserving_offsets(text) if self._lowercase else text)
            for text in texts
        ]
        encodings = self._backend.encode_batch(inputs, add_special_tokens=False)
        trees = self.parser.parse([text or " " for text in texts]) if self.parser else None
        results: list[Tokens] = []
        for text, encoding in zip(texts, encodings, strict=True):
            offsets = np.array(encoding.offsets or [(1, 2)], np.int32) - 1
            tokens = _align_units(text, offsets[:, 1])
            tokens["pieces"] = np.array(encoding.ids or [self.hf_tokenizer.unk_token_id], np.int32)
            if trees:
                word_starts, tokens["heads"] = next(trees)
                words = np.searchsorted(word_starts, offsets[:, 1] - 1, "right") - 1
                tokens["words"] = words.clip(0).astype(np.int32)
            results.append(tokens)
        return results


def _align_units(text: str, subword_ends: IntArray) -> dict[str, IntArray]:
    """Return the per-unit arrays of `text`, given the end offset of each subword."""
    units = np.array([match.span() for match in _UNIT.finditer(text)], np.int32).reshape(-1, 2)
    starts, ends = units[:, 0], units[:, 1]
    # A unit that the tokenizer dropped maps to the next subword, or to the last.
    subwords = np.searchsorted(np.maximum.accumulate(subword_ends), starts, "right")
    subwords = subwords.clip(max=len(subword_ends) - 1)
    rank_in_subword = np.arange(len(subwords)) - np.searchsorted(subwords, subwords)
    positions = 2 * rank_in_subword.clip(max=NUM_UNIT_POSITIONS // 2 - 1)
    positions += ends < subword_ends[subwords]
    return {
        "starts": starts,
        "ends": ends,
        "unit_pieces": subwords.astype(np.int32),
        "places": positions.astype(np.int32),
    }


def _lowercase_preserving_offsets(text: str) -> str:
    """Lowercase `text`. İ is the only letter that `str.lower` expands, which shifts offsets."""
    return text.replace("İ", "i").lower()


def _create_tiny_tokenizer() -> PreTrainedTokenizerBase:
    """Create a character-level tokenizer for ASCII and the common Chinese characters."""
    latin = string.ascii_lowercase + string.digits
    chinese = [chr(code) for code in range(0x4E00, 0xA000)] + list("，。！？、；：")
    special_tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    subwords = [*special_tokens, *latin, *string.punctuation, *chinese]
    subwords += [f"##{letter}" for letter in latin]
    return BertTokenizer(vocab={subword: index for index, subword in enumerate(subwords)})
