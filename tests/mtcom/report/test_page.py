import re
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.build import shards
from mtcom.build.pipeline import build_dataset
from mtcom.errors import UserError
from mtcom.photos import prepare_photo
from mtcom.records import Consensus, Label, Review, Span
from mtcom.report.page import write_report
from mtcom.report.statistics import MAX_GALLERY_REVIEWS, compute_quantile
from mtcom.store.consensus import write_consensus
from mtcom.store.model_labels import Labeler, ModelLabels, write_model_labels
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from mtcom.store.tasks import write_pushed_reviews
from mtcom.taxonomy.loading import read_builtin_toml
from testkit.payloads import MARKUP
from testkit.photos import encode_image, make_image

LABELER = Labeler("mine", "llm", "tiny-1")


@pytest.fixture
def open_report(browser, workspace):
    """Return a function that builds the dataset and opens its report.

    The test fails if the page logs an error or requests another resource.
    """
    page = browser.new_page()
    errors = []
    page.on("console", errors.append)
    page.on("pageerror", errors.append)
    page.on("request", lambda request: request.url.endswith(".html") or errors.append(request.url))

    def build_and_open(language="en", **recipe):
        build_dataset(workspace=workspace.root, **recipe)
        page.goto(write_report(language=language, workspace=workspace.root).path.as_uri())
        return page

    yield build_and_open
    page.close()
    assert not errors


def add_corpus(store):
    """Add 6 * stars reviews for each of 1 to 5 stars, and three reviews that a build excludes."""
    reviews = [Review(text="", rating=5), Review(text="没图", rating=1, tags=("zzz",))]
    reviews.append(Review(text="也没图", rating=1, tags=("zzz",)))
    for stars in range(1, 6):
        for index in range(6 * stars):
            keys = tuple(
                f"file:{stars}-{index}-{photo_index}" for photo_index in range(1 + index % 4)
            )
            for key in keys:
                add_photo(store, key, prepare_photo(encode_image(make_image(key, (48, 36)))))
            text = f"{stars}-{index}" + ("，服务态度很差", "，环境很好", "")[index % 3]
            tags = (("味道赞",), ("服务热情", "zzz"))[index % 2]
            reviews.append(Review(text=text, rating=stars, tags=tags, photos=keys))
    add_reviews(store, reviews)


def get_table_rows(page, section):
    rows = page.locator(f"#{section} tr:has(td)").all()
    return [row.locator("td:not(.bar)").all_inner_texts() for row in rows]


def read_dataset_rows(workspace):
    return pq.read_table(workspace.dataset / "data").to_pylist()


def test_statistics_match_the_dataset_files(store, workspace, open_report, monkeypatch):
    monkeypatch.setattr(shards, "ROW_GROUP_ROWS", 7)
    add_corpus(store)
    page = open_report(balance=15, min_photos=1)
    rows = read_dataset_rows(workspace)

    funnel = [row[1:] for row in get_table_rows(page, "funnel")]
    assert funnel == [["", "93"], ["1", "92"], ["2", "90"], ["0", "90"], ["27", "63"]]
    assert get_table_rows(page, "stars")[::4] == [
        ["5 ★", "30", "15", "23.8%"],
        ["1 ★", "6", "6", "9.5%"],
    ]
    labels = [(row["stars"], label) for row in rows for label in row["labels"]]
    by_aspect = Counter((label["aspect"], stars) for stars, label in labels)
    assert len(get_table_rows(page, "aspects")) == 6
    for aspect, *counts in get_table_rows(page, "aspects"):
        assert counts == [str(by_aspect[aspect, stars]) for stars in range(1, 6)]
    sources = Counter(label["source"] for _, label in labels)
    assert {row[0]: int(row[2]) for row in get_table_rows(page, "sources")} == sources
    tags = Counter(tag for row in rows for tag in row["tags"])
    assert {row[0]: int(row[2]) for row in get_table_rows(page, "tags")} == tags
    assert get_table_rows(page, "unknown-tags") == [["zzz", "47", str(tags["zzz"])]]
    sizes = [(len(row["text"]), len(row["photos"])) for row in rows]
    for percent, *values, _ in get_table_rows(page, "quantiles"):
        expected = np.percentile(sizes, int(percent[:-1]), axis=0, method="inverted_cdf")
        assert values == [str(value) for value in expected]


def test_the_gallery_filters_by_aspect_star_and_source(store, workspace, open_report, monkeypatch):
    monkeypatch.setattr(shards, "ROW_GROUP_ROWS", 7)
    add_corpus(store)
    page = open_report(min_photos=1)
    rows = read_dataset_rows(workspace)
    assert set(page.evaluate("[...document.images].map(image => image.naturalWidth)")) == {160}
    for aspect, stars, source in [
        ("service", "", ""),
        ("service", "", "lexicon"),
        ("", "2", ""),
        ("tastes", "4", "tag"),
        ("location", "", ""),
        ("", "", ""),
    ]:
        for name, value in {"aspect": aspect, "stars": stars, "source": source}.items():
            page.select_option(f"[name={name}]", value=value)
        expected = [
            row["text"]
            for row in rows
            if stars in ("", str(row["stars"]))
            and any(
                aspect in ("", label["aspect"]) and source in ("", label["source"])
                for label in row["labels"]
            )
        ]
        assert bool(expected) == (aspect != "location") != page.is_visible("#no-match")
        assert sorted(page.locator("blockquote:visible").all_text_contents()) == sorted(expected)
        assert page.inner_text("output") == f"{len(expected)} of 90 shown"


def test_chinese_report_names_the_labeler_and_asap_aspects(store, workspace, open_report):
    workspace.taxonomy.write_text(read_builtin_toml("asap"), "utf-8")
    add_reviews(store, [Review(text=f"第{index}次排队很久") for index in range(3)])
    output = ModelLabels("mine", (Label("service_queue", None, "negative", "model"),))
    write_model_labels(store, LABELER, "v1", dict.fromkeys(range(1, 3), output))
    page = open_report(None, min_photos=0)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.inner_text(".labeler") == "标注模型：mine (tiny-1)，标注了 2 条评论。"
    assert ["model", "标注模型的预测", "2", "0"] in get_table_rows(page, "sources")
    assert "排队" in [row[0] for row in get_table_rows(page, "aspects")]
    assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("withheld", ["[]", '["text"]'])
def test_english_hotel_taxonomy_without_general(withheld, store, workspace, open_report):
    workspace.taxonomy.write_text('[[aspects]]\nid = "room"\nname = "Rooms"', "utf-8")
    (workspace.root / "dataset.toml").write_text(f'name = "Hotels"\nwithhold = {withheld}', "utf-8")
    label = Label("room", None, "negative", "corpus")
    add_reviews(store, [Review(text="The room was dirty", rating=2, labels=(label,))])
    page = open_report(None, min_photos=0)
    assert page.inner_text("h1") == "Hotels"
    assert get_table_rows(page, "aspects") == [["Rooms", *"01000"]]
    assert page.inner_text("output") == "1 of 1 shown"


def test_weak_sources_are_compared_with_human_labels(store, open_report):
    add_reviews(store, [Review(text=f"{index}", rating=5, tags=("味道赞",)) for index in range(4)])
    assert not open_report(min_photos=0).locator("#agreement").count()
    for row_id, polarity in enumerate(["positive", "positive", "negative"], 1):
        write_consensus(
            store, row_id, Consensus(labels=(Label("tastes", None, polarity, "human"),))
        )
    write_pushed_reviews(store, dict.fromkeys(range(1, 4), True))
    ((*cells, interval),) = get_table_rows(open_report(min_photos=0), "agreement")
    assert cells == ["tag", "3", "66.7%"]
    assert re.fullmatch(r"\d+%–\d+%", interval)


def test_markup_in_reviews_is_escaped(store, open_report):
    spans = (Span(1, 4, None, "neutral", "corpus"), Span(2, 6, None, "positive", "corpus"))
    fields = dict.fromkeys(("review_id", "shop_name"), MARKUP[:58])
    review = Review(**fields, text="😀" + MARKUP, tags=(MARKUP[:39],), spans=spans, split="test")
    add_reviews(store, [review])
    page = open_report()
    assert page.text_content("blockquote") == "😀" + MARKUP
    assert page.text_content("mark") == MARKUP[:3]
    assert get_table_rows(page, "unknown-tags")[0][0] == MARKUP[:39]
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 1)


def test_gallery_is_bounded_and_includes_rare_strata(store, open_report):
    rare = Label("location", None, "negative", "corpus")
    absent = Label("prices", None, "not_mentioned", "corpus")
    reviews = [Review(text=f"{index}", rating=5, labels=(absent,)) for index in range(2000)]
    add_reviews(store, [*reviews, Review(text="远" * 5000, labels=(rare,))])
    page = open_report(min_photos=0)
    assert page.locator(".card").count() == MAX_GALLERY_REVIEWS
    assert ["prices", *"000000"] in get_table_rows(page, "aspects")
    page.select_option("[name=stars]", "none")
    assert page.locator("blockquote:visible").all_text_contents() == ["远" * 1000 + "…"]


def test_command_needs_only_the_dataset_and_never_overwrites_it(store, tmp_path, mtcom):
    add_reviews(store, [Review(text="好吃", rating=5, tags=("zzz",))])
    directory = build_dataset(
        min_photos=0, out=tmp_path / "out", workspace=store.workspace.root
    ).folder
    page = tmp_path / "new/page.html"
    assert mtcom("report", "--data", directory, "--out", page, "--json").json["reviews"] == 1
    second_page = write_report(data=directory, workspace=tmp_path / "elsewhere").path
    assert second_page.read_bytes() == page.read_bytes()
    for out in (directory, directory / "manifest.json", directory / "README.md"):
        with pytest.raises(UserError, match=r"ends in \.html"):
            write_report(data=directory, out=out)


def test_missing_or_corrupt_dataset_raises_user_error(store, workspace):
    with pytest.raises(UserError, match="mtcom build"):
        write_report(workspace=workspace.root)
    add_reviews(store, [Review(text="好吃", rating=5)])
    build_dataset(min_photos=0, workspace=workspace.root)
    next(workspace.dataset.glob("data/*")).write_bytes(b"corrupt")
    with pytest.raises(UserError, match="mtcom build"):
        write_report(workspace=workspace.root)


@given(st.lists(st.integers(0, 30), min_size=1), st.sampled_from([25, 50, 75, 100]))
def test_quantiles_match_numpy(values, percent):
    expected = np.percentile(values, percent, method="inverted_cdf")
    assert compute_quantile(Counter(values), percent) == expected
