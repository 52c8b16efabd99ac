"""Category-only XML, quadruples, token tags, and the files that `mtcom export` writes."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.errors import UserError
from testkit.files import write_file
from tests.mtcom.readers.reading import count_notes, get_polarities, get_terms, read_reviews

TERMS = [("fish soup", "positive"), ("waiter", "negative")]
TOKENS = ["fish", "soup", "good", "waiter", "rude"]


def read_text(tmp_path, text, **options):
    return read_reviews(write_file(tmp_path / "a.txt", text), **options)


def format_columns(*sentences):
    """Format each of `sentences`, the comma-separated tag cells of `TOKENS`."""
    return "\n".join(
        "".join(f"{token} {tag}\n" for token, tag in zip(TOKENS, tags.split(","), strict=True))
        for tags in sentences
    )


def test_category_only_xml_gives_labels_and_no_complete_spans(fixtures):
    rows, report = read_reviews(fixtures / "category_only.xml")
    assert list(map(get_polarities, rows)) == [
        {"tastes": "positive", "service": "negative"},
        {"environment": "positive", "prices": "negative"},
    ]
    assert ([row["spans_complete"] for row in rows], count_notes(report, "merged")) == (
        [False] * 2,
        1,
    )


def test_categories_fold_only_where_the_taxonomy_lacks_them(fixtures, tmp_path):
    aspects = "".join(f'[[aspects]]\nid = "{name}"\n' for name in ("place", "environment", "food"))
    path = write_file(tmp_path / "taxonomy.toml", aspects)
    rows, report = read_reviews(fixtures / "category_only.xml", taxonomy_path=path)
    assert [list(get_polarities(row)) for row in rows] == [["food"], ["environment", "place"]]
    assert (count_notes(report, "'staff'"), count_notes(report, "'price'")) == (1, 1)


def test_review_level_opinions_label_the_whole_review(tmp_path):
    text = """<Reviews><Review rid="7"><sentences><sentence id="7:0"><text>Hi.</text></sentence>
    <sentence id="7:1"><text>Yum.</text></sentence></sentences>
    <Opinions><Opinion category="FOOD#QUALITY" polarity="positive"/></Opinions>
    </Review></Reviews>"""
    (row,), _ = read_text(tmp_path, text)
    assert (row["review_id"], row["text"], get_polarities(row)) == (
        "7",
        "Hi. Yum.",
        {"tastes": "positive"},
    )


def test_spaces_beside_chinese_are_removed_from_target_samples(fixtures):
    rows, _ = read_reviews(fixtures / "spaced_chinese.txt")
    assert (rows[0]["text"], get_terms(rows[0])) == ("桌子擦得很干净", [("桌子", "positive")])


def test_quadruple_lines_fixture(fixtures):
    rows, _ = read_reviews(fixtures / "quad_lines.txt")
    assert list(map(get_terms, rows)) == [[("soup", "positive")], [("waiter", "negative")]]
    assert list(map(get_polarities, rows)) == [{"tastes": "positive"}, {"service": "negative"}]


@pytest.mark.parametrize(
    "annotations",
    [
        "\t0,2 FOOD#QUALITY 2 2,3\t3,4 SERVICE#GENERAL 0 4,5\t-1,-1 LAPTOP#PRICE 1 -1,-1",
        "####[['fish soup', 'food quality', 'positive', 'good'], "
        "['waiter', 'service general', 'negative', 'NULL'], "
        "['NULL', 'laptop price', 'neutral', 'rude']]",
        "####[('fish soup', 'food quality', 'positive'), "
        "('waiter', 'service general', 'negative'), "
        "('NULL', 'laptop price', 'neutral')]",
    ],
)
def test_every_quadruple_is_stored_or_counted(tmp_path, annotations):
    (row,), report = read_text(tmp_path, " ".join(TOKENS) + annotations)
    assert (get_terms(row), get_polarities(row)) == (
        TERMS,
        {"tastes": "positive", "service": "negative"},
    )
    assert list(report.notes.values()) == [1, 1]  # the unknown category and the implicit term


def test_repeated_term_is_the_whole_word_nearest_its_opinion(tmp_path):
    text = "rice was dry , the price fair , fried rice tasty"
    text += "####[['rice', 'food quality', 'positive', 'tasty']]"
    (row,), _ = read_text(tmp_path, text)
    assert row["spans"][0]["start"] == text.index("rice tasty")


@pytest.mark.parametrize(
    "text",
    [
        format_columns("B-POS,I-POS,O,B-NEG,O"),
        format_columns("T-POS,T-POS,O,T-NEG,O"),
        format_columns("NN B-positive,NN E-positive,JJ O,NN S-negative,JJ O"),
        format_columns(
            "B-ASP Positive,I-ASP Positive,O -100,B-ASP -100,O -100",
            "B-ASP -100,I-ASP -100,O -100,B-ASP Negative,O -100",
        ),
        format_columns("B-ASP 2,I-ASP 2,O -1,B-ASP -1,O -1", "B-ASP -1,I-ASP -1,O -1,B-ASP 0,O -1"),
        format_columns("B-ASP 1,I-ASP 1,O -999,B-ASP -1,O -999"),
        "fish soup good waiter rude####fish=T-POS soup=T-POS good=O waiter=T-NEG rude=O",
    ],
)
def test_token_tags(tmp_path, text):
    (row,), _ = read_text(tmp_path, text)
    assert (row["text"], get_terms(row), row["spans_complete"]) == (" ".join(TOKENS), TERMS, True)


def test_terms_without_polarity_are_counted(tmp_path):
    (row,), report = read_text(tmp_path, format_columns("B-ASP,I-ASP,O,B-ASP,O"))
    assert (row["spans"], row["spans_complete"], count_notes(report, "no polarity")) == (
        [],
        False,
        2,
    )


def test_ambiguous_numeric_token_polarities_are_refused(tmp_path):
    with pytest.raises(UserError, match="0, 1 could have several meanings"):
        read_text(tmp_path, format_columns("B-ASP 1,I-ASP 1,O -1,B-ASP 0,O -1"))


@given(st.lists(st.sampled_from(["O", "B-POS", "I-POS", "E-POS", "S-NEG", "I-NEG"]), max_size=8))
def test_any_tag_sequence_covers_exactly_the_tagged_tokens(tags):
    tags = ["B-NEU", "O", *tags]
    with tempfile.TemporaryDirectory() as directory:
        (row,), _ = read_text(Path(directory), "".join(f"汤 {tag}\n" for tag in tags))
    covered = [index for span in row["spans"] for index in range(span["start"], span["end"])]
    assert covered == [index for index, tag in enumerate(tags) if tag != "O"]


def test_sources_file_keeps_weak_samples_weak(tmp_path):
    text = "$T$ 很鲜 面 一般\n汤\n1\n汤 很鲜 $T$ 一般\n面\n0\n"
    write_file(tmp_path / "a.txt.sources", "human\nlexicon\n")
    (row,), _ = read_text(tmp_path, text)
    assert [span["source"] for span in row["spans"]] == ["human", "lexicon"]
    assert (row["text"], row["spans_complete"]) == ("汤 很鲜 面 一般", False)
    write_file(tmp_path / "a.txt.sources", "human\n")
    with pytest.raises(UserError, match="one line for each sample"):
        read_text(tmp_path, text)
