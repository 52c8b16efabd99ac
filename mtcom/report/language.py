"""The language of a page or workbook: its detection, and the translation of English messages."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files
from itertools import islice
from typing import Literal, get_args

from mtcom.errors import UserError
from mtcom.taxonomy import Aspect

Language = Literal["zh", "en"]

_HAN, _LATIN_WORD = re.compile(r"[\u3400-\u9fff]"), re.compile(r"[A-Za-z]+")
_SAMPLE_TEXT_COUNT, _SAMPLE_TEXT_LENGTH = 1000, 40


def validate_language(language: str | None) -> None:
    if language not in (None, *get_args(Language)):
        raise UserError(f"--language must be zh or en, got {language!r}.")


def is_chinese(text: str) -> bool:
    """Whether the start of `text` has more Chinese characters than Latin words."""
    prefix = text[:_SAMPLE_TEXT_LENGTH]
    return len(_HAN.findall(prefix)) > len(_LATIN_WORD.findall(prefix))


def detect_language(texts: Iterable[str | None]) -> Language:
    """Return "zh" if most of the first non-empty `texts` are Chinese, and otherwise "en"."""
    votes = list(map(is_chinese, islice(filter(None, texts), _SAMPLE_TEXT_COUNT)))
    return "zh" if 2 * sum(votes) > len(votes) else "en"


class Translator:
    """Translates messages through `zh.toml`, which is keyed by their English text."""

    def __init__(self, language: Language) -> None:
        self.language = language
        self._catalog: dict[str, str] = {}
        if language == "zh":
            self._catalog = tomllib.loads((files("mtcom.report") / "zh.toml").read_text("utf-8"))

    def __call__(self, message: str, **values: object) -> str:
        """Translate `message`, if it is in the catalog, and substitute `values` into it."""
        translation = self._catalog.get(message, message)
        return translation.format(**values) if values else translation

    def get_aspect_name(self, aspect: Aspect) -> str:
        """Return the aspect's name, or its id if a Chinese name would appear in English text."""
        return aspect.id if self.language == "en" and is_chinese(aspect.name) else aspect.name
