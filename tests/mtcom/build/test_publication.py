import json
import logging

import pytest
from huggingface_hub import DatasetCard
from hypothesis import given
from hypothesis import strategies as st

from mtcom import UserError, build_dataset, import_files, open_dataset
from mtcom.build.card import render_card
from mtcom.build.publication import Publication
from mtcom.records import Answer, Consensus, Label, Task
from mtcom.store.consensus import write_consensus
from mtcom.store.database import open_store
from mtcom.store.rows import EPOCH
from mtcom.store.tasks import write_pushed_reviews, write_tasks
from mtcom.taxonomy import load_taxonomy
from mtcom.workspace import Workspace
from testkit.stores import make_review, make_text, populate_store, read_files, read_rows

DATASET_TOML = """
name = "火锅: Hotpot #1"
license = "CC BY-NC 4.0"
language = ["zh-CN", "no"]
version = "1.10"
description = "Reviews from **Wuhan**."
citation = '''@misc{hotpot,
  author = {M{\\"u}ller}}'''
"""


@pytest.fixture
def root(tmp_path):
    fields = {"shop_id": "7788", "shop_name": "青石面馆", "posted_at": EPOCH, "tags": ("服务差",)}
    reviews = [make_review(index, photos=(f"photo-{index}",), **fields) for index in range(30)]
    return populate_store(tmp_path, reviews)


def build_with_settings(root, settings=""):
    (root / "dataset.toml").write_text(settings, encoding="utf-8")
    return build_dataset(min_photos=0, workspace=root)


def read_card(root):
    return DatasetCard.load(root / "dataset/README.md")


def test_hub_parser_reads_the_settings_from_the_card(root):
    manifest = build_with_settings(root, DATASET_TOML).manifest
    card = read_card(root)
    expected = {
        "pretty_name": "火锅: Hotpot #1",
        "license": "cc-by-nc-4.0",
        "language": ["zh", "no"],
        "language_bcp47": ["zh-CN"],
        "version": "1.10",
        "size_categories": ["n<1K"],
    }
    assert expected.items() <= card.data.to_dict().items()
    assert "Reviews from **Wuhan**." in card.text
    assert '```bibtex\n@misc{hotpot,\n  author = {M{\\"u}ller}}\n```' in card.text
    assert "grants no licence" not in card.text
    assert (manifest.name, manifest.version) == ("火锅: Hotpot #1", "1.10")


def test_default_card_has_no_borrowed_name_and_no_licence(root):
    build_dataset(min_photos=0, workspace=root)
    card = read_card(root)
    assert (card.data.pretty_name, card.data.license) == (
        "Restaurant reviews with aspect sentiment",
        None,
    )
    assert "MTCom" not in card.content


def test_any_name_and_licence_give_valid_front_matter(root):
    manifest = build_with_settings(root).manifest

    @given(st.text(st.sampled_from("a 中:#-'\"\n\x85\x7f<|`[{"), min_size=1).filter(str.strip))
    def check_card(text):
        publication = Publication(name=text, license=f"own {text}", citation=text)
        named = manifest.model_copy(update={"name": publication.name})
        card = DatasetCard(render_card(named, publication, load_taxonomy()))
        assert card.data.pretty_name == " ".join(text.split())
        assert (card.data.license, card.data["license_name"][:3]) == ("other", "own")

    check_card()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ('title = "a"', "title: Extra.*Its keys are name, license"),
        ("version = 1.10", "version: .*Quote it"),
        ('language = "Chinese"', "such as zh"),
        ('withhold = ["shop"]', "'shop_name', 'shop_id'"),
        ('citation = "\\k"', "not valid TOML"),
    ],
)
def test_invalid_setting_is_named(root, settings, cause):
    with pytest.raises(UserError, match=rf"dataset\.toml.*{cause}"):
        build_with_settings(root, settings)


@pytest.mark.parametrize("column", ["shop_name", "shop_id", "posted_at", "photos", "text", "tags"])
def test_withheld_column_is_empty_and_others_are_unchanged(root, column):
    complete_rows = read_rows(build_with_settings(root).folder)
    summary = build_with_settings(root, f'withhold = ["{column}"]')
    for review_id, row in read_rows(summary.folder).items():
        assert complete_rows[review_id].pop(column)
        assert not row.pop(column)
        assert row == complete_rows[review_id]
    assert summary.manifest.counts.photos == (0 if column == "photos" else 30)
    assert f"null or empty: `{column}`" in read_card(root).text


def test_reading_withheld_texts_is_refused(root):
    dataset = open_dataset(build_with_settings(root, 'withhold = "text"').folder)
    with pytest.raises(UserError, match="without its texts"):
        next(dataset.batches("train", ["text"]))
    assert next(dataset.batches("train", ["labels"])).num_rows


def test_sources_have_names_and_hashes_but_no_paths(tmp_path):
    path, root = tmp_path / "private/青石面馆.csv", tmp_path / "workspace"
    path.parent.mkdir()
    path.write_text(f"评分,评论内容\n5,{make_text(0)}\n1,{make_text(1)}\n", encoding="utf-8")
    import_files([path], workspace=root)
    (source,) = build_with_settings(root).manifest.sources
    assert (source.name, source.reviews) == (path.name, 2)
    assert f"| 青石面馆.csv | {source.format} | 2 | `{source.sha256}` |" in read_card(root).text
    assert b"private" not in b"".join(read_files(root / "dataset").values())
    build_with_settings(root, 'withhold = ["shop_name"]')
    assert "青石面馆".encode() not in b"".join(read_files(root / "dataset").values())


def test_weak_accuracy_uses_only_random_tasks(root):
    with open_store(Workspace(root)) as store:
        for row_id in range(1, 31):
            polarity = "negative" if row_id <= 8 else "positive"  # the tag says negative
            labels = (Label("service", None, polarity, "human"),)
            answers = tuple(Answer(annotator, 5, labels, None) for annotator in "ab")
            write_tasks(store, [Task(str(row_id), row_id, None, row_id, "2027-01-01", answers)])
            write_consensus(store, row_id, Consensus(labels))
            write_pushed_reviews(store, {row_id: row_id <= 10})
    manifest = build_with_settings(root).manifest
    assert (manifest.annotation.annotators, manifest.annotation.alpha) == (2, 1)
    text = read_card(root).text
    assert "| `tag` | 10 | 80.0% | 49.0% to 94.3% |" in text  # Wilson's interval for 8 of 10
    assert "| Annotators | 2 |" in text
    assert "| Krippendorff's alpha on polarity | 1.00 |" in text


@pytest.mark.parametrize("has_recorded_hash", [True, False])
def test_edited_card_is_saved_with_a_warning(root, caplog, has_recorded_hash):
    directory = build_with_settings(root).folder
    build_with_settings(root, 'name = "Other"')
    assert not (root / "edited-cards").exists()

    (directory / "README.md").write_text("My own words")
    if not has_recorded_hash:
        manifest = json.loads((directory / "manifest.json").read_bytes()) | {"card_sha256": None}
        (directory / "manifest.json").write_text(json.dumps(manifest))
    with caplog.at_level(logging.WARNING):
        build_with_settings(root)
    (backup_path,) = (root / "edited-cards").iterdir()
    assert backup_path.read_text() == "My own words"
    assert str(backup_path) in caplog.text
