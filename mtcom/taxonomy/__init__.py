"""The aspects, the tag table, the lexicon and the rating scale, all read from one editable file."""

from mtcom.taxonomy.loading import load_builtin_taxonomy, load_taxonomy, load_workspace_taxonomy
from mtcom.taxonomy.model import Aspect, TagMeaning, Taxonomy

__all__ = [
    "Aspect",
    "TagMeaning",
    "Taxonomy",
    "load_builtin_taxonomy",
    "load_taxonomy",
    "load_workspace_taxonomy",
]
