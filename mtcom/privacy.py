"""Mask phone, ID-card and bank-card numbers and e-mail addresses, preserving text length.

A number is a sequence of digit groups, such as `138 0000 0000`. It is classified by its digits,
its check digit, its grouping and the words around it.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

CONTACT_PREFILTER_PATTERN = (
    "[0-9０-９](?:[^0-9０-９]{0,3}[0-9０-９]){6}|[@＠][0-9A-Za-z０-９Ａ-Ｚａ-ｚ-]"
)
"""Prefilter: matches every text that masking changes, and few others. Valid in Arrow's RE2 too."""

_MIN_DIGITS, _MAX_DIGITS = 7, 19
_CONTEXT_LENGTH = 20
_TO_HALFWIDTH = {
    code_point: code_point - 0xFEE0 for code_point in range(0xFF01, 0xFF5F)
} | str.maketrans("\t\u3000\u00a0\u200b\u2010\u2011\u2013\u2014\u2212·•", "    -----..")


def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.ASCII | re.IGNORECASE)


def _compile_keywords(keywords: str) -> re.Pattern[str]:
    """Match one of `keywords` at the end of a string, before filler such as `号码是：`."""
    return _compile_pattern(rf"(?:{keywords})(?:[号码是为有请打的我他她:.# ]|no|number|is|us|at)*$")


_PREFILTER = re.compile(CONTACT_PREFILTER_PATTERN)
_EMAIL = _compile_pattern(r"[\w.%+-]{1,64}@[a-z\d-]{1,63}(?:\.[a-z\d-]{1,63}){0,8}\.[a-z]{2,24}")
_DIGIT_RUN = _compile_pattern(r"\d(?:[-. ()_]{0,3}\d){6,}x?")
_DIGIT_GROUP = _compile_pattern(r"\d+")

_ID_CARD = _compile_pattern(r"[1-8]\d{5}(?:19|20)\d\d(?:0[1-9]|1[0-2])[0-3]\d{4}[\dx]")
_MOBILE = _compile_pattern(r"(?:(?:00)?86|0)?1[3-9]\d{9}")
_UNALLOCATED_MOBILE_PREFIXES = (
    "140",
    "142",
    "143",
    "154",
    "160",
    "161",
    "163",
    "164",
    "168",
    "169",
)
_LANDLINE = _compile_pattern(r"(?:(?:00)?860?|0)(?:10|2\d|[3-9]\d\d)[2-9]\d{6,7}")
_HOTLINE = _compile_pattern(r"[48]00\d{7}")
_NORTH_AMERICAN = _compile_pattern(r"1?[2-9]\d\d[2-9]\d{6}")
_DATE = _compile_pattern(r"(?:19|20)\d\d(?:(?:0[1-9]|1[0-2])[0-3]\d|(?: 0?[1-9]| 1[0-2]) .*)")

_PHONE_KEYWORDS = "电话|手机|热线|座机|致电|拨打|联系(?:方式)?|订[座餐位]|预[订定约]|微信"
_PHONE_PREFIX = _compile_keywords(rf"{_PHONE_KEYWORDS}|qq|[vw]x|\btel|phone|\bcall|whatsapp|☎️?|📞")
_PHONE_SUFFIX = _compile_pattern(r" ?\(?(?:订[座餐位]|电话|微信同号|转\d)")
_PHONE_LIST_PREFIX = _compile_pattern(r"\*{7}(?:[/、,; ]|或者?|和|or){1,4}$")
_CARD_PREFIX = _compile_keywords(
    "身份证|证件|[银工建农中招]行卡?|[信用储蓄借记]{2}卡|卡号|[账帐][号户]|card"
)
_ORDER_PREFIX = _compile_keywords("订单|单号|券码|券号|编号|流水|验证码|order")
_PRICE_PREFIX = _compile_keywords("[¥$]|套餐|充值?|价[格位钱]?|人均|消费|分别|档位?|满|花了")
_PRICE_SUFFIX = _compile_pattern(r" ?(?:元(?![旦宵])|块|rmb|不等|的?套餐|[两三四五几][种档个])")


@dataclass(frozen=True, slots=True)
class _Number:
    """Consecutive digit `groups`, with the text `before` and `after` them."""

    groups: list[str]
    digits: str
    before: str
    after: str


def mask_contacts(text: str) -> str:
    """Replace each character of a personal number or address with `*`. Idempotent."""
    while _PREFILTER.search(text) and (masked := _mask_once(text)) != text:
        text = masked  # a mask changes the context of the numbers around it
    return text


def _mask_once(text: str) -> str:
    halfwidth_text = text.translate(_TO_HALFWIDTH)
    if "@" in halfwidth_text:
        halfwidth_text = _EMAIL.sub(lambda match: "*" * len(match[0]), halfwidth_text)
    characters = list(halfwidth_text)
    for run in _DIGIT_RUN.finditer(halfwidth_text):
        _mask_run(characters, list(_DIGIT_GROUP.finditer(halfwidth_text, *run.span())))
    if "*" not in characters:
        return text
    return "".join(
        "*" if new == "*" and old != "＊" else old
        for old, new in zip(text, characters, strict=True)
    )


def _mask_run(characters: list[str], groups: list[re.Match[str]]) -> None:
    """Mask in `characters` each sequence of adjacent `groups` that is a personal number."""
    for index, first_group in enumerate(groups):
        start = first_group.start()
        if characters[start] == "*":
            continue
        before = "".join(characters[max(0, start - _CONTEXT_LENGTH) : start])
        candidates: list[tuple[_Number, int]] = []
        values: list[str] = []
        for group in groups[index : index + _MAX_DIGITS]:
            values, end = [*values, group[0]], group.end()
            if len(digits := "".join(values)) > _MAX_DIGITS:
                break
            if len(digits) == 17 and group.string[end : end + 1] in ("x", "X"):
                digits, end = f"{digits}x", end + 1  # an ID card's check digit
            if len(digits) >= _MIN_DIGITS:
                after = group.string[end : end + _CONTEXT_LENGTH]
                candidates.insert(0, (_Number(values, digits, before, after), end))
        ends = (
            end
            for is_personal in (_has_personal_format, _has_personal_context)
            for number, end in candidates
            if is_personal(number)
        )
        if end := next(ends, 0):
            start -= len(before) - len(before.removesuffix("+"))
            start -= before.endswith("(") and ")" in characters[start:end]
            characters[start:end] = "*" * (end - start)


def _has_personal_format(number: _Number) -> bool:
    """Return whether `number` is a valid ID card, bank card or phone number by itself."""
    digits, lengths = number.digits, list(map(len, number.groups))
    if _ID_CARD.fullmatch(digits) and _has_id_card_check_digit(digits):
        return True
    if not digits.isdigit():
        return False
    is_valid = (
        _MOBILE.fullmatch(digits)
        or (_LANDLINE.fullmatch(digits) and (lengths[0] != 2 or digits.startswith("86")))
        or (_HOTLINE.fullmatch(digits) and (len(lengths) > 1 or digits[0] == "4"))
        or (_NORTH_AMERICAN.fullmatch(digits) and lengths[-3:] == [3, 3, 4])
        or (len(digits) >= 15 and min(lengths[:-1], default=4) >= 4 and _is_bank_card(digits))
    )
    if not is_valid or _ORDER_PREFIX.search(number.before):
        return False
    return _has_phone_keyword(number) or not _is_price_list(number)


def _has_personal_context(number: _Number) -> bool:
    """Return whether the text around `number` makes it personal, whatever its format."""
    digit_count, groups = len(number.digits), number.groups
    if digit_count >= 12 and _CARD_PREFIX.search(number.before):
        return True
    if number.before.endswith("+") and not number.before[-2:-1].isdigit():
        is_phone = 9 <= digit_count <= 15 and (len(groups) == 1 or len(groups[0]) <= 3)
    else:
        is_phone = (
            digit_count <= 12
            and (len(groups) == 1 or (len(groups) <= 3 and len(groups[-1]) >= 4))
            and (_has_phone_keyword(number) or bool(_PHONE_LIST_PREFIX.search(number.before)))
        )
    return is_phone and not _DATE.fullmatch(" ".join(groups)) and not _has_price_context(number)


def _has_phone_keyword(number: _Number) -> bool:
    return bool(_PHONE_PREFIX.search(number.before) or _PHONE_SUFFIX.match(number.after))


def _is_price_list(number: _Number) -> bool:
    """Return whether the groups of `number` are prices, as in `168 1288 1688`."""
    groups = number.groups
    if not _can_be_prices(groups) or number.before.endswith("+"):
        return False
    is_short = 1 < len(groups[0]) <= 3 and groups[0] != "86"
    return (
        _has_price_context(number)
        or number.digits.startswith(_UNALLOCATED_MOBILE_PREFIXES)
        or (is_short and len(groups) > 3)
    )


def _has_price_context(number: _Number) -> bool:
    """Return whether the groups of `number` follow or precede a price word, or are round tiers."""
    groups = number.groups
    if not _can_be_prices(groups):
        return False
    is_round = all(group.endswith(("00", "50")) for group in groups)
    is_ascending = all(low < high for low, high in pairwise(map(int, groups)))
    return (is_round and is_ascending) or bool(
        _PRICE_PREFIX.search(number.before) or _PRICE_SUFFIX.match(number.after)
    )


def _can_be_prices(groups: list[str]) -> bool:
    return 1 < max(map(len, groups)) <= 5 and not any(group[0] == "0" for group in groups)


def _has_id_card_check_digit(digits: str) -> bool:
    """Verify the ISO 7064 MOD 11-2 check digit of an 18-character Chinese ID-card number."""
    values = (10 if digit == "x" else int(digit) for digit in reversed(digits))
    return sum(value << position for position, value in enumerate(values)) % 11 == 1


def _is_bank_card(digits: str) -> bool:
    """Verify the issuer's first digit and the Luhn check digit."""
    values = (int(digit) << position % 2 for position, digit in enumerate(reversed(digits)))
    return digits[0] in "34569" and sum(value // 10 + value % 10 for value in values) % 10 == 0
