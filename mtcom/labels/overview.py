"""List tag-to-aspect mappings, and export the taxonomy file that defines them."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mtcom.atomic import atomic_write
from mtcom.errors import UserError
from mtcom.labels.tags import resolve_tag
from mtcom.progress import show_status
from mtcom.store.database import open_store
from mtcom.taxonomy.loading import BuiltinName, load_workspace_taxonomy, read_builtin_toml
from mtcom.taxonomy.model import Opinion, Taxonomy
from mtcom.workspace import StrPath, Workspace


@dataclass(frozen=True)
class MappedTag:
    """A tag's mapping. Unknown tags have no `aspect`; `polarity` is None unless the tag has one."""

    tag: str
    aspect: str | None
    polarity: Opinion | None


@dataclass(frozen=True)
class StoredTag(MappedTag):
    count: int  # number of stored reviews with this tag


def map_tags(
    tags: Iterable[str] = (), *, workspace: StrPath | None = None
) -> tuple[MappedTag, ...]:
    """Return the mapping of each of `tags`, in order.

    If `tags` is empty, return the store's tags with their counts, most frequent first.
    """
    resolved_workspace = Workspace.from_path(workspace)
    taxonomy = load_workspace_taxonomy(resolved_workspace)
    if requested_tags := [tags] if isinstance(tags, str) else list(tags):
        return tuple(
            MappedTag(tag, *_resolve_aspect_and_polarity(taxonomy, tag)) for tag in requested_tags
        )
    with open_store(resolved_workspace) as store, show_status("Counting tags"):
        counts = store.connection.execute(
            """SELECT value, count(*) FROM reviews, json_each(tags) WHERE tags IS NOT NULL
            GROUP BY value ORDER BY count(*) DESC, value"""
        ).fetchall()
    return tuple(
        StoredTag(tag, *_resolve_aspect_and_polarity(taxonomy, tag), count) for tag, count in counts
    )


def export_taxonomy(path: StrPath, *, taxonomy: BuiltinName = "restaurant") -> Path:
    """Write the built-in `taxonomy`, with its comments, to a new file."""
    target = Path(path).expanduser()
    if target.exists():
        raise UserError(f"{target} exists and may contain your edits. Use a new path, or move it.")
    with atomic_write(target) as temporary_path:
        temporary_path.write_bytes(read_builtin_toml(taxonomy).encode())
    return target


def _resolve_aspect_and_polarity(taxonomy: Taxonomy, tag: str) -> tuple[str | None, Opinion | None]:
    meaning = resolve_tag(taxonomy, tag)
    return (meaning.aspect, meaning.polarity) if meaning else (None, None)
