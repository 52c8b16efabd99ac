import ast
from collections import Counter

import pytest

from mtcom.errors import UserError
from mtcom.taxonomy import load_workspace_taxonomy
from testkit.files import import_file, read_stored_reviews, write_file, write_photo

ASAP_COLUMN_COUNTS = {"Location": 3, "Service": 4, "Price": 3, "Ambience": 4, "Food": 4}
MULTIZOL_TEXT = """手感 很 好 ， iPhone 6 不如 它
['1.jpg']
外观 手感
9.0
电池 不行
[]
电池续航
1.0
手感 很 好 ， iPhone 6 不如 它
['1.jpg']
性价比
6.0
"""
SEMEVAL_XML = """<?xml version="1.0"?><Reviews><Review><sentences>
<sentence id="1:0"><text>Pricey but fine fish &amp; rude staff</text><Opinions>
<Opinion target="fish" category="FOOD#QUALITY" polarity="positive" from="16" to="20"/>
<Opinion target="fish" category="FOOD#PRICES" polarity="negative" from="16" to="20"/>
<Opinion target="staff" category="SERVICE#GENERAL" polarity="conflict" from="28" to="33"/>
</Opinions></sentence>
<sentence id="1:1"><text>Yum!</text><Opinions>
<Opinion target="NULL" category="FOOD#QUALITY" polarity="positive" from="0" to="0"/>
</Opinions></sentence></sentences></Review></Reviews>"""


def get_terms(review):
    return [(review.text[span.start : span.end], span.polarity) for span in review.spans]


def get_polarities(review):
    return {label.aspect: label.polarity for label in review.labels}


def test_asap_full_header_merges_into_five_aspects(tmp_path, workspace):
    names = [
        f"{group}#{index}" for group, count in ASAP_COLUMN_COUNTS.items() for index in range(count)
    ]
    values = [-2, -2, -2, 1, -1, -2, 0, -1, -2, 0, -2, -2, 0, -2, 1, 1, -1, -2]
    rows = [["id", "review", "star", *names], [7, r"好吃\n便宜", "4.0", *values]]
    import_file(workspace, write_file(tmp_path / "a.csv", rows))
    (review,) = read_stored_reviews(workspace)
    assert (review.review_id, review.text, review.rating) == ("7", "好吃\n便宜", 4)
    assert get_polarities(review) == {
        "location": "not_mentioned",
        "service": "neutral",
        "prices": "negative",
        "environment": "neutral",
        "tastes": "positive",
    }


def test_semeval_merges_duplicate_spans_and_counts_skipped_annotations(tmp_path, workspace):
    result = import_file(workspace, write_file(tmp_path / "a.xml.gold", SEMEVAL_XML))
    first, second = read_stored_reviews(workspace)
    assert (get_terms(first), get_terms(second)) == ([("fish", "neutral")], [])
    assert get_polarities(first) == {"tastes": "positive", "prices": "negative"}
    assert get_polarities(second)["service"] == "not_mentioned"
    assert list(result.notes.values()) == [1, 1, 1]


def test_tweet_samples_merge_into_one_review_with_photo(tmp_path, workspace):
    text = "$T$ , meet Bo\nAl Di\n1\n17.jpg\nAl Di, meet $T$\nBo\n-1\n17.jpg\n"
    write_photo(tmp_path / "twitter2017_images" / "17.jpg")
    import_file(workspace, write_file(tmp_path / "twitter2017" / "train.txt", text))
    (review,) = read_stored_reviews(workspace)
    assert get_terms(review) == [("Al Di", "positive"), ("Bo", "negative")]
    assert (review.review_id, len(review.photos), review.spans_complete) == ("17", 1, True)


def test_triplets_parse_in_chinese_and_english(tmp_path, workspace):
    text = """burger king 的 薯 条 好####[((3, 4), (5, 5), 'POS'), ((-1, -1), (5, 5), 'Negative')]
The fish soup is bad .####[([1, 2], [4], 'NEG')]"""
    import_file(workspace, write_file(tmp_path / "a.txt", text))
    assert [(review.text, get_terms(review)) for review in read_stored_reviews(workspace)] == [
        ("burger king的薯条好", [("薯条", "positive")]),
        ("The fish soup is bad .", [("fish soup", "negative")]),
    ]


def test_multizol_writes_its_taxonomy_to_an_empty_workspace(tmp_path, workspace):
    write_photo(tmp_path / "img" / "1.jpg")
    for _ in range(2):
        import_file(workspace, write_file(tmp_path / "train.txt", MULTIZOL_TEXT), split="train")
    first, second = read_stored_reviews(workspace)
    assert (first.text, len(first.photos)) == ("手感很好，iPhone 6不如它", 1)
    labels = [(label.aspect, label.stars) for label in first.labels + second.labels]
    assert labels == [("appearance", 5), ("value", 3), ("battery", 1)]
    assert len(load_workspace_taxonomy(workspace).aspects) == 6


def test_multizol_is_rejected_in_a_restaurant_workspace(tmp_path, workspace):
    import_file(workspace, write_file(tmp_path / "a.csv", "评论\n好吃\n"))
    with pytest.raises(UserError, match=r"电池续航.*new --workspace"):
        import_file(workspace, write_file(tmp_path / "train.txt", MULTIZOL_TEXT))
    assert not workspace.taxonomy.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("good $T$\nfish\n1\nbad $T$\nsoup\n", "line 4: expected a sentence"),
        ("好 吃####[((0, 1), (0, 1), 'POS')]\n好####[((0, 5), (0, 1), 'POS')]", "line 2"),
        (MULTIZOL_TEXT + "差\n[]\n性价比\n11.0", "line 13"),
        (SEMEVAL_XML[:-20], "malformed XML or uses forbidden entities"),
        (
            '<!DOCTYPE a [<!ENTITY b "c">]><a><sentence id="1"/></a>',
            "malformed XML or uses forbidden entities",
        ),
    ],
)
def test_malformed_corpus_raises_user_error(tmp_path, workspace, text, message):
    with pytest.raises(UserError, match=message):
        import_file(workspace, write_file(tmp_path / "a.txt", text))


@pytest.mark.parametrize(
    ("pattern", "lines_per_sample", "expected_counts"),
    [
        ("semeval/raw/semeval14/laptop_*", 3, {"test": 638, "train": 2328}),
        ("semeval/raw/semeval14/restaurant_*", 3, {"test": 1120, "train": 3608}),
        ("semeval/raw/semeval15/*", 3, {"test": 542, "train": 1204}),
        ("semeval/raw/semeval16/*", 3, {"test": 616, "train": 1748}),
        ("twitter2015/*.txt", 4, {"validation": 1122, "test": 1037, "train": 3179}),
    ],
)
def test_every_published_sample_is_a_span(
    shared, workspace, pattern, lines_per_sample, expected_counts
):
    paths = dict(zip(expected_counts, sorted((shared / "data").glob(pattern)), strict=True))
    for split, path in paths.items():
        import_file(workspace, path, split=split)
    for split, path in paths.items():
        lines = ["".join(line.split()) for line in path.read_text("utf-8").splitlines()]
        names = {"-1": "negative", "0": "neutral", "1": "positive"}
        expected = Counter(
            zip(lines[1::lines_per_sample], map(names.get, lines[2::lines_per_sample]), strict=True)
        )
        actual_terms = [
            term
            for review in read_stored_reviews(workspace)
            if review.split == split
            for term in get_terms(review)
        ]
        assert (
            Counter(("".join(term.split()), polarity) for term, polarity in actual_terms)
            == expected
        )
        assert len(actual_terms) == expected_counts[split]


def test_twitter_txt_and_tsv_import_identically(shared, workspace):
    import_file(workspace, shared / "data/twitter2015/test.txt")
    original_reviews = read_stored_reviews(workspace)
    result = import_file(workspace, shared / "data/twitter2015/test.tsv")
    assert (result.new, result.spans, read_stored_reviews(workspace)) == (0, 1037, original_reviews)


def test_semeval_xml_matches_published_term_counts(shared, workspace):
    result = import_file(workspace, shared / "data/semeval/xml/semeval14/Restaurants_Test_Gold.xml")
    counts = Counter(
        span.polarity for review in read_stored_reviews(workspace) for span in review.spans
    )
    assert (result.new, counts) == (800, {"positive": 728, "neutral": 196, "negative": 196})


def test_every_real_triplet_span_matches_its_term(shared, workspace):
    path = shared / "data/zh-triplets/dev.txt"
    assert import_file(workspace, path).new == 2783
    for line, review in zip(
        path.read_text("utf-8-sig").splitlines(), read_stored_reviews(workspace), strict=True
    ):
        sentence, triplets = line.split("####")
        term_ranges = sorted({term for term, _, _ in ast.literal_eval(triplets)} - {(-1, -1)})
        expected = ["".join(sentence.split()[first : last + 1]) for first, last in term_ranges]
        assert [term.replace(" ", "") for term, _ in get_terms(review)] == expected


@pytest.mark.parametrize(
    ("name", "review_count", "aspect_count"),
    [("asap/dev_sample.csv", 100, 5), ("aichallenger/test.csv", 600, 6)],
)
def test_real_aspect_tables_import_all_labels(shared, workspace, name, review_count, aspect_count):
    result = import_file(workspace, shared / "data" / name)
    assert (result.new, result.labels) == (review_count, review_count * aspect_count)
    assert not any(
        "\\n" in review.text or review.text[0] == '"' == review.text[-1]
        for review in read_stored_reviews(workspace)
    )
