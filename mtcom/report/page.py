"""`write_report`: compute the statistics and the gallery, and render the template."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from mtcom.dataset import EXCLUSION_REASONS, Dataset, open_dataset
from mtcom.labels.overview import StoredTag, map_tags
from mtcom.labels.tags import resolve_tag
from mtcom.progress import show_status
from mtcom.report.gallery import build_gallery_cards
from mtcom.report.language import Language, Translator, detect_language, validate_language
from mtcom.report.rendering import validate_page_path, write_page
from mtcom.report.statistics import compute_quantile, compute_statistics
from mtcom.taxonomy import load_taxonomy
from mtcom.workspace import StrPath, Workspace


@dataclass(frozen=True)
class ReportSummary:
    path: Path
    reviews: int
    gallery: int  # number of reviews in the gallery


def write_report(
    *,
    data: StrPath | None = None,
    out: StrPath | None = None,
    language: Language | None = None,
    workspace: StrPath | None = None,
) -> ReportSummary:
    """Write an HTML report on the dataset in `data` to `out`.

    `data` defaults to the workspace's dataset, and `out` to `<workspace>/report.html`.
    `language` defaults to that of the reviews.
    """
    validate_language(language)
    workspace_paths = Workspace.from_path(workspace)
    path = validate_page_path(workspace_paths.root / "report.html" if out is None else out, "--out")
    dataset = open_dataset(data or workspace_paths.dataset)
    taxonomy = load_taxonomy(dataset.taxonomy)
    with show_status("Reading the dataset"):
        statistics = compute_statistics(dataset)
        cards = build_gallery_cards(dataset, statistics)
        store_tags = _count_store_tags(workspace_paths, dataset)
    tags = dict.fromkeys(
        tag for tag, _ in (*store_tags.most_common(), *statistics.tags.most_common())
    )
    tag_mappings = {tag: resolve_tag(taxonomy, tag) for tag in tags}
    texts = ("".join(text for text, _ in card.segments) for card in cards)
    if "text" in dataset.manifest.withheld:
        texts = (aspect.name for aspect in taxonomy.aspects)
    translate = Translator(language or detect_language(texts))

    context = dict(
        dataset.manifest,
        aspect_names={aspect.id: translate.get_aspect_name(aspect) for aspect in taxonomy.aspects},
        fingerprint=dataset.fingerprint,
        reasons=EXCLUSION_REASONS,
        statistics=statistics,
        compute_quantile=compute_quantile,
        cards=cards,
        tag_mappings=tag_mappings,
        unknown_tags=[tag for tag, mapping in tag_mappings.items() if mapping is None],
        store_tags=store_tags,
    )
    write_page(path, "page.html.jinja", ["page.css"], "filter.js", translate, context)
    return ReportSummary(path, statistics.review_count, len(cards))


def _count_store_tags(workspace_paths: Workspace, dataset: Dataset) -> Counter[str]:
    """Count the store's tags, or none if `dataset` is outside the workspace.

    Such a dataset may have been built from another store.
    """
    if (
        not workspace_paths.store.exists()
        or workspace_paths.root.resolve() not in dataset.folder.resolve().parents
    ):
        return Counter()
    tags = map_tags(workspace=workspace_paths.root)
    return Counter({tag.tag: tag.count for tag in tags if isinstance(tag, StoredTag)})
