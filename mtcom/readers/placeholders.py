"""Texts that a platform displays in place of a review's missing text."""

import re

import pyarrow as pa
import pyarrow.compute as pc

_MAX_LENGTH = 120
# Valid in both Python's and Arrow's (RE2) syntax.
_PATTERN = (
    r"(?i)^[\s(（\[【]*(?:"
    r"[该此該]?(?:用户|用戶|顾客|买家|评价方)(?:暂时?|并|还)?(?:未|没有?|沒有)(?:及时)?"
    r"(?:填写|填寫|发表|留下|[做作]出|进行|写)?(?:任何)?(?:文字)?(?:评价|评论|点评|評價|評論)(?:内容|內容)?"
    r"(?:[,，]\s*系统默认好评)?"
    r"|(?:系统)?默认(?:好评|评价|评论)|(?:暂无|未填写|无)(?:文字)?(?:评价|评论)(?:内容)?"
    r"|[该此]用户觉得.{1,12}给出了?.星好评"
    r"|(?:this|the) (?:user|customer|guest) (?:did not|didn['’]t) (?:leave|write) an? "
    r"(?:comment|review)(?:, and has left just a rating)?"
    r"|there are no comments available for this review|no (?:review text|comment provided)"
    r")[\s)）\]】.。!！~]*$"
)


def is_placeholder(text: str) -> bool:
    return len(text) <= _MAX_LENGTH and re.match(_PATTERN, text) is not None


def match_placeholders(texts: pa.Array) -> pa.Array:
    """Return the boolean mask of the placeholders in `texts`."""
    return pc.match_substring_regex(texts, _PATTERN)
