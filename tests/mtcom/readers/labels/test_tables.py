"""Wide, long and nested tables of labels."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.errors import UserError
from mtcom.taxonomy import load_builtin_taxonomy
from testkit.files import write_file
from tests.mtcom.readers.reading import count_notes, get_polarities, get_terms, read_reviews

HOTEL_TAXONOMY = '[[aspects]]\nid = "room"\nname = "房间"\n[[aspects]]\nid = "service"\n'
CODES = {"positive": 1, "neutral": 0, "negative": -1, "not_mentioned": -2}


@pytest.fixture
def hotel_taxonomy(tmp_path):
    return write_file(tmp_path / "hotel.toml", HOTEL_TAXONOMY)


def read_text(tmp_path, text, **options):
    return read_reviews(write_file(tmp_path / "a.csv", text), **options)


def get_labels(rows):
    return [[tuple(label.values()) for label in row["labels"]] for row in rows]


def test_wide_and_long_fixtures(fixtures):
    rows, _ = read_reviews(fixtures / "wide_aspect_table.csv")
    assert list(map(get_polarities, rows)) == [
        {"tastes": "positive", "service": "negative", "prices": "not_mentioned"},
        {"tastes": "neutral", "prices": "negative"},
    ]
    rows, _ = read_reviews(fixtures / "long_aspect_table.csv")
    assert get_labels(rows) == [
        [("tastes", None, "positive", "corpus"), ("service", None, "negative", "corpus")],
        [("environment", None, "positive", "corpus"), ("prices", None, "negative", "corpus")],
    ]


@pytest.mark.parametrize(
    "text",
    [
        "text,口味,服务\na,正面,负面\n",
        "text,口味,服务\na,1,-1\n",
        "text,food,staff\na,POS,NEG\n",
        "text,tastes_label,service_label\na,1.0,-1.0\n",
        "text,rating,tastes,service\na,3,5,2\n",
        "text,aspect,rating\na,口味,5\na,服务,2\n",
        "text,category,label\na,food,1\na,service,-1\n",
        "id,text,aspect,polarity\n1,a,tastes,positive\n1,,service,negative\n",
        '{"text": "a", "labels": {"tastes": "positive", "service": "negative"}}',
    ],
)
def test_spellings_of_the_same_labels(tmp_path, text):
    (row,), _ = read_text(tmp_path, text)
    assert get_polarities(row) == {"tastes": "positive", "service": "negative"}
    assert not row.get("scores")


@pytest.mark.parametrize(
    "text", ["text,口味,服务\na,5,2\nb,-1,-1\n", "text,environment,service\na,5,2\n"]
)
def test_numeric_sub_scores_stay_scores(tmp_path, text):
    rows, _ = read_text(tmp_path, text)
    assert ([score["rating"] for score in rows[0]["scores"]], rows[0].get("labels")) == (
        [5, 2],
        None,
    )


def test_label_option_reads_stars_and_omits_columns(tmp_path):
    text = "text,口味,q2,service\na,5,1,positive\n"
    rows, _ = read_text(
        tmp_path, text, label_columns={"tastes": "口味", "价格": "3", "service": ""}
    )
    assert get_labels(rows) == [
        [("tastes", 5, "positive", "corpus"), ("prices", 1, "negative", "corpus")]
    ]
    with pytest.raises(UserError, match=r"--label decor=q2 .*: decor\. It has general"):
        read_text(tmp_path, text, label_columns={"decor": "q2"})


@pytest.mark.parametrize(
    "text",
    ["text,tastes,service\na,1,0\nb,0,1\n", "text,aspect,polarity\na,tastes,0\nb,tastes,2\n"],
)
def test_ambiguous_codes_are_refused(tmp_path, text):
    with pytest.raises(UserError, match="Write the labels as words"):
        read_text(tmp_path, text)


def test_inverted_label_is_refused(fixtures):
    with pytest.raises(UserError, match="label contradicts the stars in 6 of 6 rows"):
        read_reviews(fixtures / "inverted_label.csv")
    assert len(read_reviews(fixtures / "inverted_label.csv", columns={"polarity": ""})[0]) == 6


def test_folded_aspects_are_listed_in_the_report(tmp_path):
    _, report = read_text(tmp_path, "text,aspect,polarity\na,food_safety,neg\nb,菜品,pos\n")
    assert report.columns["tastes"] == ["food_safety", "菜品"]


def test_product_category_is_no_aspect(tmp_path):
    rows, _ = read_text(tmp_path, "category,label,review\n书籍,1,a\n水果,0,b\n")
    assert list(map(get_polarities, rows)) == [{"general": "positive"}, {"general": "negative"}]


def test_unknown_aspects_are_reported(tmp_path, hotel_taxonomy):
    with pytest.raises(UserError, match=r"taxonomy: breakfast\. It has room, service"):
        read_text(tmp_path, "text,aspect,polarity\na,breakfast,pos\n", taxonomy_path=hotel_taxonomy)
    text = "text,房间,breakfast,sentiment\na,positive,negative,positive\n"
    (row,), report = read_text(tmp_path, text, taxonomy_path=hotel_taxonomy)
    assert get_polarities(row) == {"room": "positive"}
    assert (count_notes(report, "'breakfast'"), count_notes(report, "'general'")) == (1, 1)


@pytest.mark.parametrize("name", ["asap/dev_sample.csv", "aichallenger/test.csv"])
def test_fine_aspects_are_kept_where_the_taxonomy_has_them(shared, tmp_path, name):
    taxonomy = load_builtin_taxonomy("asap")
    path = write_file(tmp_path / "asap.toml", taxonomy.to_toml())
    rows, _ = read_reviews(shared / "data" / name, taxonomy_path=path)
    assert {tuple(get_polarities(row)) for row in rows} == {taxonomy.aspect_ids}


def test_asap_aspects_fold_into_their_declared_parents(tmp_path):
    aspects = load_builtin_taxonomy("asap").aspects
    for get_name in (
        lambda aspect: aspect.id,
        lambda aspect: aspect.id.title().replace("_", "#", 1),
    ):
        table = [[aspect.id, get_name(aspect), "positive"] for aspect in aspects]
        rows, _ = read_text(tmp_path, [["text", "aspect", "polarity"], *table])
        assert list(map(get_polarities, rows)) == [
            {aspect.parent: "positive"} for aspect in aspects
        ]


def test_long_table_of_terms_gives_spans(tmp_path):
    text = "Sentence,Aspect Term,polarity,from\nsoup ok soup bad,soup,negative,8\n"
    (row,), _ = read_text(tmp_path, text + "soup ok soup bad,soup,conflict,0\n")
    assert ([span["start"] for span in row["spans"]], row["labels"]) == ([8], [])


def test_quadruple_objects(fixtures, tmp_path):
    rows, _ = read_reviews(fixtures / "quad_labels.jsonl")
    assert list(map(get_terms, rows)) == [[("soup", "positive")], [("waiter", "negative")]]
    assert list(map(get_polarities, rows)) == [{"tastes": "positive"}, {"service": "negative"}]
    quadruples = [
        {"aspect": term, "opinion": "很 鲜", "polarity": "positive", "category": "NULL"}
        for term in ("鱼 汤", "NULL", "面")
    ]
    (row,), report = read_text(tmp_path, json.dumps({"text": "鱼 汤 很 鲜", "labels": quadruples}))
    assert (row["text"], get_terms(row)) == ("鱼汤很鲜", [("鱼汤", "positive")])
    assert (count_notes(report, "implicit"), count_notes(report, "not found")) == (1, 1)


@pytest.mark.parametrize(
    "text",
    [
        "text,aspect,polarity,source\na,tastes,positive,model\n",
        "text,tastes,source\na,positive,model\n",
        '{"text": "a", "labels": [{"aspect": "tastes", "polarity": "pos", "confidence": 0.9}]}',
    ],
)
def test_model_labels_do_not_become_gold(tmp_path, text):
    assert get_labels(read_text(tmp_path, text)[0]) == [[("tastes", None, "positive", "model")]]


def test_weak_label_does_not_vote_on_a_gold_one(tmp_path):
    text = "text,aspect,polarity,source\na,food,positive,human\na,drinks,negative,lexicon\n"
    assert get_labels(read_text(tmp_path, text)[0]) == [[("tastes", None, "positive", "human")]]


@given(
    st.lists(
        st.fixed_dictionaries(dict.fromkeys(["tastes", "prices"], st.sampled_from(list(CODES)))),
        max_size=5,
    ),
    st.randoms(use_true_random=False),
)
def test_wide_and_shuffled_long_tables_agree(reviews, random):
    reviews = [*reviews, {"tastes": "negative", "prices": "positive"}]
    wide = [
        [f"t{index}", *map(CODES.get, (labels["tastes"], labels["prices"]))]
        for index, labels in enumerate(reviews)
    ]
    long = [[f"t{index}", *pair] for index, labels in enumerate(reviews) for pair in labels.items()]
    random.shuffle(long)
    for table in ([["text", "tastes", "prices"], *wide], [["text", "aspect", "polarity"], *long]):
        with tempfile.TemporaryDirectory() as directory:
            rows, _ = read_text(Path(directory), table)
        assert [get_polarities(row) for row in sorted(rows, key=lambda row: row["text"])] == reviews
