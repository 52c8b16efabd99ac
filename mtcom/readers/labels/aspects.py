"""Map a file's aspect names to the aspect ids of the workspace's taxonomy."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from mtcom.errors import UserError
from mtcom.readers.options import ReadOptions
from mtcom.readers.sheet import ReadReport
from mtcom.records import GENERAL

if TYPE_CHECKING:
    from mtcom.taxonomy import Taxonomy

_MAX_LISTED_ASPECTS = 10
# The entities of the public restaurant corpora, under the built-in aspect that they fold into.
_ENTITIES_BY_PARENT = {
    GENERAL: "general restaurant overall others miscellaneous anecdotes 总体",
    "location": "location 位置",
    "environment": "environment ambience ambiance atmosphere place 环境",
    "prices": "prices price 价格",
    "tastes": "tastes taste food dish drinks menu 口味 味道",
    "service": "service staff 服务",
}
_PARENT_BY_ENTITY = {
    entity: parent
    for parent, entities in _ENTITIES_BY_PARENT.items()
    for entity in entities.split()
}
# The headers of AI Challenger and of ASAP's samples, mapped to the ids of the `asap` taxonomy.
_ASAP_ID_BY_ALIAS = {
    "location_traffic": "location_transportation",
    "location_traffic_convenience": "location_transportation",
    "location_distance_from_business_district": "location_downtown",
    "service_wait_time": "service_queue",
    "service_waiters_attitude": "service_hospitality",
    "service_parking_convenience": "service_parking",
    "service_serving_speed": "service_timely",
    "environment_decoration": "ambience_decoration",
    "environment_noise": "ambience_noise",
    "environment_space": "ambience_space",
    "environment_cleaness": "ambience_sanitary",
    "dish_portion": "food_portion",
    "dish_taste": "food_taste",
    "dish_look": "food_appearance",
    "dish_recommendation": "food_recommend",
}


def split_category(name: str) -> list[str]:
    """Split `name` into casefolded words, so that `FOOD#QUALITY` equals `food quality`."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", name).casefold()) or [name]


def get_parent_aspect(name: str) -> str | None:
    """Return the built-in aspect that the category `name` folds into, or None."""
    entity, *attributes = split_category(name)
    parent = _PARENT_BY_ENTITY.get(entity)
    return "prices" if parent and attributes == ["prices"] else parent


class AspectResolver:
    """Resolves aspect names. The taxonomy is loaded on first use, which plain imports avoid."""

    def __init__(self, options: ReadOptions, report: ReadReport) -> None:
        self._options, self._report = options, report
        self._reported_names: set[str] = set()
        self.resolve = lru_cache(maxsize=4096)(self._resolve)

    @property
    def taxonomy_path(self) -> Path | None:
        return self._report.adopted_taxonomy or self._options.taxonomy_path

    def adopt_taxonomy(self, path: Path, names: Iterable[str] = ()) -> None:
        """Use the taxonomy at `path` in a new workspace, if it defines all the aspects `names`.

        Must be called before any name is resolved.
        """
        if not self._options.may_adopt_taxonomy or self.taxonomy_path:
            return
        from mtcom.taxonomy import load_taxonomy

        taxonomy = load_taxonomy(path)
        defined_names = {*taxonomy.aspect_ids, *(aspect.name for aspect in taxonomy.aspects)}
        if taxonomy.aspect_ids != load_taxonomy().aspect_ids and defined_names.issuperset(names):
            self._report.adopted_taxonomy = path

    def find_exact_aspect(self, name: str) -> str | None:
        """Return the aspect whose id or name is `name`, without folding."""
        key = _get_key(name)
        aspects = self._aspect_by_key
        return aspects.get(name) or aspects.get(key) or aspects.get(_ASAP_ID_BY_ALIAS.get(key, ""))

    def require_aspects(self, names: Iterable[str], location: str, fix: str = "") -> None:
        """Raise `UserError` unless all `names` resolve. `fix` is appended to the message."""
        if unknown_names := sorted(name for name in set(names) if not self.resolve(name)):
            known_ids = list(dict.fromkeys(self._aspect_by_key.values()))
            raise UserError(
                f"{location} labels aspects that are not in this workspace's taxonomy: "
                f"{_format_names(unknown_names)}. It has {_format_names(known_ids)}. Define them "
                f"as [[aspects]] in {self.taxonomy_path or 'taxonomy.toml'}, here or in a new "
                f"--workspace.{fix}"
            )

    def resolve_label(self, name: str) -> str | None:
        """Resolve the aspect `name` of a label, and report it if it is unknown or is renamed."""
        aspect = self.resolve(name)
        if not aspect:
            self._count_unknown_label(name)
        elif aspect != name:
            names = self._report.columns.setdefault(aspect, [])
            if len(names) < _MAX_LISTED_ASPECTS and name not in names:
                names.append(name)
        return aspect

    def _count_unknown_label(self, name: str) -> None:
        if len(self._reported_names) < _MAX_LISTED_ASPECTS:
            self._reported_names.add(name)
        subject = repr(name[:40]) if name in self._reported_names else "other aspects"
        self._report.notes[f"labels skipped on {subject}, which the taxonomy lacks"] += 1

    def _resolve(self, name: str) -> str | None:
        """Return the aspect `name` itself, else its entity, else the aspect that it folds into."""
        entity, separator, _ = name.partition("#")
        parent = get_parent_aspect(name)
        candidates = [name, entity if separator and parent != "prices" else None, parent]
        aspects = filter(None, map(self.find_exact_aspect, filter(None, candidates)))
        return next(aspects, None) or self._taxonomy.headings.get(_get_key(name))

    @cached_property
    def _taxonomy(self) -> "Taxonomy":
        from mtcom.taxonomy import load_taxonomy

        return load_taxonomy(self.taxonomy_path)

    @cached_property
    def _aspect_by_key(self) -> dict[str, str]:
        aspects = self._taxonomy.aspects
        return (
            {_get_key(aspect.name): aspect.id for aspect in aspects}
            | {_get_key(aspect.id): aspect.id for aspect in aspects}
            | {aspect.id: aspect.id for aspect in aspects}
        )


def _get_key(name: str) -> str:
    return "_".join(split_category(name))


def _format_names(names: list[str]) -> str:
    listed = ", ".join(name[:40] for name in names[:_MAX_LISTED_ASPECTS])
    return listed + ", …" * (len(names) > _MAX_LISTED_ASPECTS)
