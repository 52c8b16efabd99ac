import subprocess
import sys

from mtcom.labels.aspects import find_mentioned_aspects
from mtcom.taxonomy import load_taxonomy


def test_mentioned_aspects_need_no_opinion_and_are_in_taxonomy_order():
    taxonomy = load_taxonomy()
    aspects = find_mentioned_aspects(taxonomy, "问了服务员，点了烤鸭", ["交通便利", "不认识"])
    assert aspects == ("location", "tastes", "service")
    assert find_mentioned_aspects(taxonomy, "", []) == ()


def test_common_tags_do_not_import_jieba():
    code = """
import sys
from mtcom.labels.lexicon import find_text_aspects
from mtcom.labels.tags import resolve_tag
from mtcom.taxonomy import load_taxonomy
assert find_text_aspects(load_taxonomy(), "\\u725b\\u8089") == {"tastes"}
assert resolve_tag(load_taxonomy(), "\\u725b\\u8089\\u5dee").aspect == "tastes"
assert "jieba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)
