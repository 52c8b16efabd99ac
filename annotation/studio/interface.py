"""Render the labelling config and the annotator guidelines from the aspects."""

from collections.abc import Sequence
from importlib.resources import files

import regex
from jinja2 import StrictUndefined, Template

from mtcom.errors import UserError
from mtcom.records import Polarity
from mtcom.taxonomy import Aspect

TERM = "term"
NOT_MENTIONED = "not_mentioned"
CHOICES = {"1": "很差", "2": "较差", "3": "一般", "4": "较好", "5": "很好", NOT_MENTIONED: "未提及"}
TERM_LABELS: dict[Polarity, str] = {"negative": "负面", "neutral": "中性", "positive": "正面"}

_ENGLISH_CHOICES = dict(
    zip(CHOICES, ("Very bad", "Bad", "Neutral", "Good", "Very good", "Not mentioned"), strict=True)
)
_ENGLISH_TERM_LABELS = {polarity: polarity.capitalize() for polarity in TERM_LABELS}
_HAN = regex.compile(r"\p{Han}")

# One keyboard row per aspect, so that the hotkey layout matches the on-screen choices.
_HOTKEY_ROWS = [list(row) for row in ("123456", "qwerty", "asdfgh", "zxcvbn")]
_HOTKEY_ROWS += [[f"shift+{key}" for key in row] for row in _HOTKEY_ROWS[1:]]


def render_label_config(aspects: Sequence[Aspect]) -> str:
    if reserved_ids := {TERM, "text", "images"} & {aspect.id for aspect in aspects}:
        raise UserError(
            f"Label Studio tasks reserve the name {min(reserved_ids)!r}. Rename that aspect."
        )
    return _render_template("config.xml.jinja", aspects)


def render_guidelines(aspects: Sequence[Aspect]) -> str:
    language = "zh" if _is_chinese(aspects) else "en"
    return _render_template(f"guidelines.{language}.html.jinja", aspects)


def _is_chinese(aspects: Sequence[Aspect]) -> bool:
    """The interface is in Chinese if an aspect's name is, and otherwise in English."""
    return any(_HAN.search(aspect.name) for aspect in aspects)


def _render_template(template_name: str, aspects: Sequence[Aspect]) -> str:
    source = files("annotation.studio").joinpath(template_name).read_text(encoding="utf-8")
    template: Template = Template(
        source, undefined=StrictUndefined, autoescape=True, trim_blocks=True
    )
    choices, terms = (
        (CHOICES, TERM_LABELS) if _is_chinese(aspects) else (_ENGLISH_CHOICES, _ENGLISH_TERM_LABELS)
    )
    return template.render(aspects=aspects, choices=choices, terms=terms, keys=_HOTKEY_ROWS)
