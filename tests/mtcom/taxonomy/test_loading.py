import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.errors import UserError
from mtcom.labels.rules import label_review
from mtcom.labels.tags import resolve_tag
from mtcom.records import Label, Review, Span
from mtcom.taxonomy import TagMeaning, load_builtin_taxonomy, load_taxonomy, load_workspace_taxonomy
from mtcom.taxonomy.normalization import normalize_tag, normalize_text

PHONE_TAXONOMY_TOML = """
rating_scale = 10
aspects = [{ id = "battery", name = "电池续航" }, { id = "screen" }]

[words]
positive = "好 great"
negations = ["不", "not"]

[lexicon.battery]
terms = ["电池", "battery life"]
negative = "耗电"
"""


@pytest.fixture
def toml_loader(tmp_path):
    def write_and_load(text, encoding="utf-8"):
        path = tmp_path / "custom.toml"
        path.write_bytes(text.encode(encoding))
        return load_taxonomy(path)

    return write_and_load


def test_builtin_taxonomy_has_six_described_aspects():
    taxonomy = load_taxonomy()
    assert taxonomy.aspect_ids == (
        *("general", "location", "environment", "prices", "tastes", "service"),
    )
    assert all(aspect.name and aspect.phrase and aspect.description for aspect in taxonomy.aspects)
    assert taxonomy.rating_scale is None


@pytest.mark.parametrize(
    "text", ["", PHONE_TAXONOMY_TOML, '[tags]\n"回头客" = {}\n"a.\\"b" = {aspect="tastes"}']
)
def test_taxonomy_round_trips_through_toml_and_pickle(toml_loader, text):
    taxonomy = toml_loader(text)
    reloaded = toml_loader(taxonomy.to_toml())
    assert reloaded == taxonomy
    assert hash(reloaded) == hash(taxonomy)
    for field in ("aspects", "rating_scale", "tags", "headings", "words"):
        assert getattr(reloaded, field) == getattr(taxonomy, field)
    assert pickle.loads(pickle.dumps(taxonomy)) == taxonomy


def test_equality_is_independent_of_entry_order(toml_loader):
    assert toml_loader('words.positive = "甲 乙"') == toml_loader('words.positive = ["乙", "甲"]')
    assert toml_loader('words.positive = "甲 乙"') != load_taxonomy()


def test_user_file_overrides_tags_words_and_headings(toml_loader):
    taxonomy = toml_loader("""
        [tags]
        "停車方便(12)" = { aspect = "location", polarity = "positive" }
        "回头客" = {}
        [words]
        ignored = "牛肉"
        [lexicon.location]
        terms = "停车"
        headings = "食材"
    """)
    assert resolve_tag(taxonomy, "停车方便") == TagMeaning("location", "positive")
    assert resolve_tag(taxonomy, "停车一般") == TagMeaning("location", "neutral")
    assert resolve_tag(taxonomy, "回头客") is None
    assert resolve_tag(taxonomy, "牛肉差") is None
    assert resolve_tag(taxonomy, "味道赞") == TagMeaning("tastes", "positive")
    assert taxonomy.headings["食材"] == "location"
    assert resolve_tag(load_taxonomy(), "停车方便") == TagMeaning("service", "positive")


def test_file_with_aspects_replaces_the_builtin_taxonomy(toml_loader):
    taxonomy = toml_loader(PHONE_TAXONOMY_TOML)
    assert taxonomy.rating_scale == 10
    assert [(aspect.name, aspect.phrase) for aspect in taxonomy.aspects] == [
        ("电池续航", "电池续航"),
        ("screen", "screen"),
    ]
    assert resolve_tag(taxonomy, "味道赞") is None
    assert resolve_tag(taxonomy, "电池不好") == TagMeaning("battery", "negative")
    review = Review(text="Battery life is not great. 好", rating=3)
    labelled = label_review(taxonomy, review, "evidence")
    assert labelled.labels == (Label("battery", None, "negative", "lexicon"),)
    assert labelled.spans == (Span(0, 12, "battery", "negative", "lexicon"),)


def test_workspace_file_is_used_if_present(workspace):
    assert load_workspace_taxonomy(workspace) == load_taxonomy()
    workspace.root.mkdir()
    workspace.taxonomy.write_bytes("rating_scale = 10\r\n".encode("utf-8-sig"))
    assert load_workspace_taxonomy(workspace).rating_scale == 10
    assert load_workspace_taxonomy(workspace).tags == load_taxonomy().tags


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[tags]\n味道 = { aspect = "tastes" }', "line 2.*double quotes"),
        ('[tag]\n"好" = {}', "tag: Extra inputs"),
        ('tags."好" = "tastes"', r'tags\.好: .*\{ aspect = "tastes"'),
        ('tags."好" = { aspect = "taste" }', "'taste'. Use one of general, location"),
        ('tags."好" = { aspect = "tastes", polarity = "good" }', "'negative', 'neutral'"),
        ('tags."好" = { polarity = "positive" }', "no aspect"),
        ('lexicon.food.terms = "饭"', r"\[lexicon.food\]"),
        ('lexicon.tastes.term = "饭"', "'terms'"),
        ('words.positive = "讚"\nwords.negative = "赞"', "words.positive and words.negative"),
        ('words.positive = [" "]', "empty entry"),
        ('aspects = [{ id = "a" }, { id = "a" }]', "defined twice"),
        ("aspects = []", "at least 1"),
        ("rating_scale = 0", "greater than 0"),
        ("a = " + "[" * 5000, "nested too deeply"),
    ],
)
def test_validation_error_names_the_file_and_the_cause(toml_loader, text, cause):
    with pytest.raises(UserError, match=rf"custom\.toml.*{cause}"):
        toml_loader(text)


def test_unreadable_file_error_names_the_cause(toml_loader, tmp_path):
    with pytest.raises(UserError, match="Save it as UTF-8"):
        toml_loader(PHONE_TAXONOMY_TOML, "gbk")
    with pytest.raises(UserError, match=r"absent\.toml"):
        load_taxonomy(tmp_path / "absent.toml")


@given(st.text(st.sampled_from("味道讚乾淨ＷiFi（）(12) 👍#，~"), max_size=10))
def test_normalization_is_idempotent(text):
    assert normalize_text(normalize_text(text)) == normalize_text(text)
    assert normalize_tag(normalize_tag(text)) == normalize_tag(text)


@pytest.mark.parametrize(
    "words",
    [
        '"得劲,好正"',
        '"得劲，好正，"',
        '"得劲、好正"',
        '"得劲 、 好正"',
        '"得劲, 好正"',
        '["得劲，好正"]',
        '"""\n得劲，\n好正\n"""',
    ],
)
@pytest.mark.parametrize("key", ["words.positive", "lexicon.tastes.headings", "urgent.other"])
def test_commas_separate_words(toml_loader, key, words):
    assert toml_loader(f"{key} = {words}") == toml_loader(f'{key} = ["得劲", "好正"]')


def test_latin_phrases_between_commas_keep_their_spaces(toml_loader):
    expected = toml_loader('words.positive = ["top notch", "fab", "得劲", "好正"]')
    assert toml_loader('words.positive = "top notch, fab，得劲 好正"') == expected


def test_comma_may_be_a_conjunction():
    assert load_taxonomy().words["、"].role == "conjunctions"


def test_stored_taxonomy_with_an_unsplit_item_still_loads(toml_loader):
    taxonomy = toml_loader('words.positive = ["得劲,好吃"]\nlexicon.tastes.positive = ["好吃"]')
    assert (taxonomy.words["得劲"].aspect, taxonomy.words["好吃"].aspect) == (None, "tastes")


def test_urgent_phrases_are_replaced_by_kind(toml_loader):
    builtin = load_taxonomy().urgent
    taxonomy = toml_loader('urgent.pests = ""\nurgent.fire = "起火 冒煙"')
    assert taxonomy.urgent == {**builtin, "pests": (), "fire": ("起火", "冒烟")}
    assert toml_loader(taxonomy.to_toml()).urgent == taxonomy.urgent
    assert toml_loader(PHONE_TAXONOMY_TOML).urgent == {}


def test_asap_taxonomy_refines_the_five_specific_aspects(toml_loader):
    asap = load_builtin_taxonomy("asap")
    assert len({aspect.name for aspect in asap.aspects}) == len(asap.aspects) == 18
    assert {aspect.parent for aspect in asap.aspects} == set(load_taxonomy().aspect_ids[1:])
    assert toml_loader(asap.to_toml()).aspects == asap.aspects
