"""Detect the aspects that a review mentions."""

from collections.abc import Iterable

from mtcom.labels.lexicon import find_text_aspects
from mtcom.labels.tags import resolve_tag
from mtcom.taxonomy.model import Taxonomy


def find_mentioned_aspects(
    taxonomy: Taxonomy, text: str, tags: Iterable[str] = ()
) -> tuple[str, ...]:
    """Return the aspects in `text` or `tags`, with or without an opinion, in taxonomy order."""
    mentioned = find_text_aspects(taxonomy, text)
    mentioned.update(meaning.aspect for tag in tags if (meaning := resolve_tag(taxonomy, tag)))
    return tuple(aspect for aspect in taxonomy.aspect_ids if aspect in mentioned)
