"""Render the dataset card (README.md), and preserve a card that was edited by hand."""

import logging
import re
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from jinja2 import Environment, StrictUndefined

from mtcom.atomic import atomic_write
from mtcom.build.publication import FILE_NAME, Publication
from mtcom.dataset import CARD, EXCLUSION_REASONS, MANIFEST, Manifest, read_manifest
from mtcom.file_hashes import hash_file
from mtcom.records import SOURCES, SPLITS
from mtcom.taxonomy import Taxonomy
from mtcom.workspace import Workspace

logger = logging.getLogger(__name__)

_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|#&~$]|(?<![^\W_])_|_(?![^\W_])")
# The Hub's size categories are the decades from 1K to 1B.
_SIZE_BOUNDS = ("1K", "10K", "100K", "1M", "10M", "100M", "1B")


def render_card(manifest: Manifest, publication: Publication, taxonomy: Taxonomy) -> str:
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters |= {"text": _escape_markdown, "format_as": format}
    source = files("mtcom.build").joinpath("card.md.jinja").read_text(encoding="utf-8")
    metadata = _build_metadata(manifest, publication)
    longest_run = max(map(len, re.findall("`*", publication.citation)))
    return environment.from_string(source).render(
        dict(manifest),
        front_matter=yaml.safe_dump(metadata, allow_unicode=True, sort_keys=False, width=1000),
        publication=publication,
        taxonomy=taxonomy,
        reasons=EXCLUSION_REASONS,
        used_sources=[
            name for name in SOURCES if name in manifest.counts.labels | manifest.counts.spans
        ],
        fence="`" * max(3, longest_run + 1),
    )


def back_up_edited_card(directory: Path, workspace: Workspace) -> None:
    """Copy the card of the dataset in `directory` into `workspace` if it was edited."""
    path = directory / CARD
    if not (path.is_file() and (directory / MANIFEST).exists()):
        return
    sha256, built_sha256 = hash_file(path), read_manifest(directory).card_sha256
    if sha256 == built_sha256:
        return
    backup_path = workspace.root / "edited-cards" / f"README-{sha256[:8]}.md"
    with atomic_write(backup_path) as temporary_path:
        temporary_path.write_bytes(path.read_bytes())
    logger.warning(
        "%s %s edited, and this build replaces it. The old card is saved as %s. To keep your text "
        "in every build, put it under `description` in %s.",
        path,
        "was" if built_sha256 else "may have been",
        backup_path,
        workspace.root / FILE_NAME,
    )


def _build_metadata(manifest: Manifest, publication: Publication) -> dict[str, Any]:
    decade = max(0, len(str(manifest.counts.reviews)) - 3)
    lower_bound = f"{_SIZE_BOUNDS[decade - 1]}<" if decade else ""
    data_files = [
        {"split": split, "path": paths}
        for split in SPLITS
        if (paths := [shard.path for shard in manifest.files if shard.split == split])
    ]
    tasks = ["text-classification", *(["token-classification"] if manifest.counts.spans else [])]
    return {
        "pretty_name": manifest.name,
        **publication.to_hub_metadata(),
        "task_categories": tasks,
        "task_ids": ["sentiment-classification"],
        "tags": ["aspect-based-sentiment-analysis"],
        "size_categories": [f"{lower_bound}n<{_SIZE_BOUNDS[decade]}"],
        "configs": [{"config_name": "default", "data_files": data_files}],
    }


def _escape_markdown(text: str) -> str:
    """Return `text` on one line, with Markdown and HTML syntax escaped."""
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", " ".join(text.split()))
