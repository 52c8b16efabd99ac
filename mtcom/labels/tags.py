"""Resolve a tag by exact lookup, or else by parsing its subject and opinion.

A wrong label costs more than a missing one, so every part of a tag must be recognized, and a tag
with conflicting aspects or polarities stays unknown.
"""

from functools import lru_cache
from typing import NamedTuple

from mtcom.labels.scanner import (
    AMOUNT,
    DEGREE,
    FILLER,
    HEADING,
    HYPOTHETICAL,
    IGNORED,
    NEGATION,
    OPINION,
    SOFTENER,
    TERM,
    TOPIC,
    get_scanner,
)
from mtcom.records import GENERAL
from mtcom.taxonomy.model import Opinion, TagMeaning, Taxonomy
from mtcom.taxonomy.normalization import normalize_tag

_MAX_TAG_LENGTH = 24  # anything longer is a sentence
_UNKNOWN = 99  # the kind of a substring that is not in the lexicon
_POLARITIES: dict[int, Opinion] = {-1: "negative", 0: "neutral", 1: "positive"}


class _Part(NamedTuple):
    text: str
    kind: int
    aspect: str | None = None
    sign: int = 0


class _AmbiguousTagError(Exception):
    """The tag cannot be parsed unambiguously."""


@lru_cache(maxsize=65536)
def resolve_tag(taxonomy: Taxonomy, tag: str) -> TagMeaning | None:
    """Return the aspect and polarity of `tag`, or None if it is unknown or ambiguous."""
    key = tag if tag in taxonomy.tags else normalize_tag(tag)
    if key in taxonomy.tags:
        return taxonomy.tags[key]
    if len(key) > _MAX_TAG_LENGTH:
        return None
    for prefix_length in range(1, len(key)):  # 有下午茶 is 下午茶
        if key[:prefix_length] in get_scanner(taxonomy).fillers:
            meaning = taxonomy.tags.get(key[prefix_length:])
            if meaning and not meaning.polarity:
                return meaning
    try:
        parts = _merge_compounds(_tokenize_tag(taxonomy, key))
        return TagMeaning(_infer_aspect(taxonomy, parts), _infer_polarity(parts))
    except _AmbiguousTagError:
        return None


def _tokenize_tag(taxonomy: Taxonomy, tag: str) -> list[_Part]:
    """Split `tag` into lexicon words and the unmatched substrings between them."""
    scanner = get_scanner(taxonomy)
    parts: list[_Part] = []

    def add_gap(gap: str) -> None:
        if gap:
            is_filler = all(
                character in scanner.fillers or not character.isalnum() for character in gap
            )
            parts.append(_Part(gap, FILLER if is_filler else _UNKNOWN))

    position = 0
    for token_index, start, end in scanner.find_matches(tag):
        kind, aspect, sign, _ = scanner.tokens[token_index]
        if kind in (HYPOTHETICAL, IGNORED):
            raise _AmbiguousTagError
        kind = FILLER if kind >= HEADING else kind  # punctuation
        add_gap(tag[position:start])
        parts.append(_Part(tag[start:end], kind, aspect, sign))
        position = end
    add_gap(tag[position:])
    return parts


def _merge_compounds(parts: list[_Part]) -> list[_Part]:
    """Merge each term with its qualifiers; raise `_AmbiguousTagError` if a part stays unknown.

    Chinese compounds are head-final, so 潮汕牛肉丸 is a dish and 菜品价格 is a price.
    """
    merged: list[_Part] = []
    for part in parts:
        qualifiers: list[_Part] = []
        while part.kind <= TOPIC and merged and _is_qualifier(merged, part, qualifiers, parts[-1]):
            qualifiers.insert(0, merged.pop())
        name = "".join(qualifier.text for qualifier in qualifiers) + part.text
        # One character after an unknown one may end a word that is not a dish, as in 喝酒.
        is_ambiguous = len(part.text) == 1 and qualifiers and qualifiers[-1].kind == _UNKNOWN
        if is_ambiguous and (part.sign or not _ends_in_noun(name)):
            raise _AmbiguousTagError
        merged.append(part._replace(text=name))

    if len(merged) > 1 and merged[0].kind == _UNKNOWN:
        # An aspect-specific opinion does not need a known subject: 馓子好吃.
        last = merged[-1]
        if last.kind == OPINION and last.aspect and len(last.text) > 1:
            merged = merged[1:] if _ends_in_noun(merged[0].text) else merged
    if any(part.kind == _UNKNOWN for part in merged):
        raise _AmbiguousTagError
    return merged


def _is_qualifier(
    preceding: list[_Part], term: _Part, qualifiers: list[_Part], last: _Part
) -> bool:
    """Return whether the last part of `preceding` belongs to the compound that ends in `term`."""
    part = preceding[-1]
    if term.kind == TOPIC:
        return part.kind == _UNKNOWN
    if part.kind in (TERM, TOPIC, _UNKNOWN):
        return term.aspect != GENERAL or part.aspect in (None, GENERAL)  # 服务体验 is service
    if len(part.text) > 1 or term.sign or part.kind in (NEGATION, SOFTENER):
        return False
    previous = preceding[-2].kind if len(preceding) > 1 else None
    if previous == TERM:  # 章鱼小丸子 is a name, and 肉少菜多 is two phrases
        return not preceding[-2].sign and (last.kind == TERM or len(last.text) > 1)
    if previous in (NEGATION, SOFTENER, DEGREE):
        return False
    # The 老 of 老豆腐 and the 美 of 美式咖啡 are not opinions, but the 好 of 好茶 is.
    return (
        bool(qualifiers) or previous == _UNKNOWN or part.kind == AMOUNT or part.aspect is not None
    )


def _ends_in_noun(text: str) -> bool:
    from mtcom.segmentation import ends_in_noun  # jieba is slow to import, and few tags need it

    return ends_in_noun(text)


def _infer_aspect(taxonomy: Taxonomy, parts: list[_Part]) -> str:
    aspects = {part.aspect for part in parts if part.aspect}
    if len(aspects) > 1:
        aspects.discard(GENERAL)
    if len(aspects) != 1:
        # With no subject, as in 不满意, or two aspects, as in 牛肉贵, an opinion decides if it is
        # itself in the tag table. A noun among the fillers is a subject of unknown aspect.
        if not aspects and any(part.kind == FILLER and len(part.text) > 1 for part in parts):
            raise _AmbiguousTagError
        opinions = [taxonomy.tags.get(part.text) for part in parts if part.kind == OPINION]
        opinion_aspects = {meaning.aspect for meaning in opinions if meaning}
        if None in opinions:
            raise _AmbiguousTagError
        aspects = opinion_aspects & aspects if aspects else opinion_aspects
    if len(aspects) != 1:
        raise _AmbiguousTagError
    return aspects.pop()


def _infer_polarity(parts: list[_Part]) -> Opinion | None:
    signs: list[int] = []
    subject = next((part for part in parts if part.kind <= TOPIC), None)
    previous = None
    negated = softened = False
    for part in parts:
        if part.kind in (FILLER, DEGREE):
            continue
        if part.kind == NEGATION:
            if negated:
                raise _AmbiguousTagError
            negated = True
            continue
        if part.kind == SOFTENER:
            softened = True
            continue
        if part.kind == TOPIC and softened and not negated:  # 有点甜
            signs.append(-1)
        elif part.kind <= TOPIC:
            subject = part
            if negated and part.sign <= 0:
                raise _AmbiguousTagError
            if negated:  # 没有停车位
                signs.append(-1)
        else:
            sign = part.sign
            if part.kind == AMOUNT and previous == OPINION:  # 优惠少
                sign *= signs.pop()
            elif part.kind == AMOUNT:
                if subject is None or subject.kind == TOPIC:
                    raise _AmbiguousTagError
                sign *= subject.sign or 1
            if negated and not sign:
                raise _AmbiguousTagError
            signs.append(-sign if negated else sign)
        previous, negated, softened = part.kind, False, False
    if negated:  # 分量不够
        if subject is None or subject.sign < 0:
            raise _AmbiguousTagError
        signs.append(-1)
    if len(set(signs)) > 1:
        raise _AmbiguousTagError
    return _POLARITIES[signs[0]] if signs else None
