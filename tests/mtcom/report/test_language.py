import re
import tomllib
from pathlib import Path

import mtcom.report
from mtcom.dataset import EXCLUSION_REASONS
from mtcom.report.language import detect_language

PACKAGE = Path(mtcom.report.__file__).parent


def test_every_message_has_a_translation_with_the_same_fields():
    catalog = tomllib.loads((PACKAGE / "zh.toml").read_text("utf-8"))
    messages = {
        message
        for path in (*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.jinja"))
        for message in re.findall(r'\b(?:_|translate)\(\s*"([^"]+)"', path.read_text("utf-8"))
    }
    assert len(messages) > 100
    assert {*messages, *EXCLUSION_REASONS.values()} - catalog.keys() == set()
    for message, translation in catalog.items():
        assert set(re.findall(r"{.*?}", message)) == set(re.findall(r"{.*?}", translation))


def test_language_is_that_of_most_texts():
    assert detect_language(["", None, "WiFi很快", "好吃", "good"]) == "zh"
    assert detect_language(["The 火锅 was very good", "好吃", "good"]) == "en"
