"""Export followed by import keeps everything that the format can hold."""

import tempfile
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mtcom import build_dataset, export_dataset, import_files
from mtcom.photos import prepare_photo
from mtcom.records import POLARITIES, SOURCES, Label, Review, Span, get_star_polarity
from mtcom.store.database import open_store
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from mtcom.taxonomy import load_taxonomy
from mtcom.workspace import Workspace
from testkit.files import read_stored_reviews
from testkit.photos import encode_image, make_image

ASPECTS = load_taxonomy().aspect_ids
PHOTOS = {f"photo-{seed}": prepare_photo(encode_image(make_image(seed))) for seed in range(2)}
FRAGMENTS = [*"好吃牛肉，。😀<>&\"',;=@\\[]\t\n ", "fish ", "\\n", "]]>", "&amp;", "007"]

texts = st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join)
sources = st.sampled_from(SOURCES)


@st.composite
def draw_label(draw, aspect):
    stars = draw(st.none() | st.integers(1, 5))
    polarity = get_star_polarity(stars) if stars else draw(st.sampled_from(POLARITIES))
    return Label(aspect, stars, polarity, draw(sources))


@st.composite
def draw_review(draw, index):
    """Return a review with its `index` in its text, and at least one label and one span."""
    text, spans = draw(texts), []
    for term in draw(
        st.lists(st.sampled_from(["虾", "服务员", "wine list"]), min_size=1, max_size=2)
    ):
        aspect, polarity = (
            draw(st.sampled_from([None, *ASPECTS])),
            draw(st.sampled_from(POLARITIES[:3])),
        )
        spans.append(Span(len(text), len(text + term), aspect, polarity, draw(sources)))
        text += term + draw(texts)
    labels = [draw(draw_label(aspect)) for aspect in ASPECTS[1:] if draw(st.booleans())]
    return Review(
        review_id=draw(st.sampled_from(["00{}", "r {}", "={}", "1234567890123456789{}"])).format(
            index
        ),
        shop_id=draw(st.sampled_from([None, "007"])),
        shop_name=draw(st.sampled_from([None, "青石面馆", "@Home, Inc"])),
        text=f"{text}第{index}条{draw(texts)}",
        rating=draw(st.sampled_from([None, 0.5, 3.0, 4.5])),
        posted_at=draw(st.sampled_from([None, datetime(2021, 9, 4 + index, 23, 5, 6, tzinfo=UTC)])),
        tags=draw(st.sampled_from([(), ("味道赞",), ("a, b", "服务差")])),
        photos=tuple(draw(st.lists(st.sampled_from(list(PHOTOS)), unique=True))),
        labels=(Label(ASPECTS[0], None, "neutral", draw(sources)), *labels),
        spans=tuple(spans),
        spans_complete=draw(st.booleans()),
        split="test",
    )


def project_pairs(review):
    return replace(review, photos=len(review.photos), spans=(), spans_complete=False)


def project_semeval(review):
    return review.review_id, review.text, set(review.labels), review.spans, review.spans_complete


def project_targets(review):
    spans = [
        (review.text[span.start : span.end], span.polarity, span.source) for span in review.spans
    ]
    offsets = [len(review.text[: span.start].lstrip()) for span in review.spans]
    return review.text.replace("\n", " ").strip(), spans, offsets


def project_multizol(review):
    labels = {
        (
            label.aspect,
            label.stars or POLARITIES.index(label.polarity) + 2,
            label.polarity,
            label.source,
        )
        for label in review.labels
        if label.polarity != "not_mentioned"
    }
    return "".join(review.text.split()), len(review.photos), labels


PROJECTIONS = {
    "csv": project_pairs,
    "jsonl": project_pairs,
    "semeval": project_semeval,
    "targets": project_targets,
    "multizol": project_multizol,
}


@pytest.mark.parametrize("export_format", PROJECTIONS)
@settings(max_examples=5)
@given(reviews=st.tuples(*map(draw_review, range(8))))
def test_import_restores_what_export_wrote(export_format, reviews):
    with tempfile.TemporaryDirectory() as directory:
        original, restored = (Workspace(Path(directory, name)) for name in ("original", "restored"))
        with open_store(original, create=True) as store, store.transaction():
            add_reviews(store, reviews)
            for key, photo in PHOTOS.items():
                add_photo(store, key, photo)
        build_dataset(workspace=original.root)
        summary = export_dataset(
            format=export_format, out=Path(directory, "out"), workspace=original.root
        )
        import_files(summary.files, split="test", workspace=restored.root)
        expected, actual = (
            sorted(
                read_stored_reviews(workspace), key=lambda review: review.text.partition("第")[2]
            )
            for workspace in (original, restored)
        )
    project = PROJECTIONS[export_format]
    assert list(map(project, actual)) == list(map(project, expected))
