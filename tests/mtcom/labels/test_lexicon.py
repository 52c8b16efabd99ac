import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.labels.lexicon import extract_labels
from mtcom.taxonomy import load_taxonomy

TAXONOMY = load_taxonomy()


def get_polarities(text, stars=3):
    result = extract_labels(TAXONOMY, text, stars).labels
    return {label.aspect: label.polarity for label in result if label.aspect != "general"}


def get_spans(text, stars=3):
    result = extract_labels(TAXONOMY, text, stars).spans
    return [(text[span.start : span.end], span.polarity) for span in result]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("牛肉很嫩，但是服务太差了", {"tastes": "positive", "service": "negative"}),
        ("环境好服务差", {"environment": "positive", "service": "negative"}),
        ("价格高", {"prices": "negative"}),
        ("性价比高", {"prices": "positive"}),
        ("性价比不高", {"prices": "negative"}),
        ("菜不是很新鲜", {"tastes": "negative"}),
        ("分量不够", {"tastes": "negative"}),
        ("汤有点甜", {"tastes": "negative"}),
        ("没有停车位", {"service": "negative"}),
        ("排队很久", {"service": "negative"}),
        ("烤鸭太贵", {"prices": "negative"}),
        ("说到装修，真的很不错", {"environment": "positive"}),
        ("環境很乾淨，服務不好", {"environment": "positive", "service": "negative"}),
        ("服务很NICE", {"service": "positive"}),
        ("服务员在看book", {}),
        ("希望服务能好一点", {}),
        ("点了牛肉。天气不错", {}),
        ("服务员大概来自大理", {}),
    ],
)
def test_opinion_labels_its_target_aspect(text, expected):
    assert get_polarities(text) == expected


@pytest.mark.parametrize("stars", [None, 1, 2, 3, 4, 5])
def test_stars_never_reverse_a_clear_opinion(stars):
    assert get_polarities("味道很好，环境一般，服务很差", stars) == {
        "tastes": "positive",
        "environment": "neutral",
        "service": "negative",
    }


def test_stars_decide_a_weak_opinion():
    assert get_polarities("价格不贵", 5) == {"prices": "positive"}
    assert get_polarities("价格不贵", 1) == {}
    assert get_polarities("店面不大", 5) == {"environment": "neutral"}


def test_mixed_opinions_give_spans_and_no_label():
    text = "牛肉很嫩，汤太咸"
    assert get_polarities(text) == {}
    assert get_spans(text) == [("牛肉", "positive"), ("汤", "negative")]
    assert get_polarities("牛肉很嫩，虾很新鲜，米饭好吃，汤太咸", 5) == {"tastes": "positive"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("😋 麻辣牛肉面很好吃", [("麻辣牛肉面", "positive")]),
        ("烤鸭的味道一般", [("烤鸭", "neutral")]),
        ("强烈推荐烤鸭", [("烤鸭", "positive")]),
        ("环境和服务都很差", [("环境", "negative"), ("服务", "negative")]),
        ("满意的有：口味、环境", [("口味", "positive"), ("环境", "positive")]),
        ("清江鱼很好吃", []),
        ("点了烤鸭", []),
        ("\ud83d服务好", [("服务", "positive")]),
    ],
)
def test_span_covers_a_complete_term_with_an_opinion(text, expected):
    assert get_spans(text) == expected


@pytest.mark.parametrize("form", ["【{}】", "[{}]", "#{}#", "{}：", "\n【{}】\n", "【{}】："])
def test_heading_receives_the_opinions_in_its_section(form):
    sections = {
        "口味": "没得说",
        "环境": "怎么说呢，只能讲是比较一般",
        "等位": "久",
        "性价比": "低",
    }
    text = "".join(form.format(name) + body for name, body in sections.items())
    result = extract_labels(TAXONOMY, text, 5).labels
    assert {(label.source, label.stars) for label in result} == {("heading", None)}
    assert get_polarities(text, 5) == {
        "tastes": "positive",
        "environment": "neutral",
        "service": "negative",
        "prices": "negative",
    }


def test_heading_without_opinion_uses_star_polarity():
    assert get_polarities("【位置】二楼", 1) == {"location": "negative"}
    assert get_polarities("【位置】二楼", None) == {}


def test_section_ends_at_newline():
    assert get_polarities("【服务】不错\n下雨天真讨厌") == {"service": "positive"}


@given(
    st.lists(
        st.sampled_from(sorted(TAXONOMY.words))
        | st.sampled_from(["，", "。", "、", "【服务】", "很", "不", "好", "牛肉", "味道"])
        | st.text(max_size=2),
        max_size=30,
    ),
    st.none() | st.integers(1, 5),
)
def test_spans_are_ordered_and_in_bounds_and_labels_are_unique_per_aspect(words, stars):
    text = "".join(words)
    result = extract_labels(TAXONOMY, text, stars)
    position = 0
    for span in result.spans:
        assert position <= span.start < span.end <= len(text)
        position = span.end
    assert len({label.aspect for label in result.labels}) == len(result.labels)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("「#套餐：豪华版双人餐」还行", {}),
        ("「#套餐：超值实惠 2-3 人餐」服务很差", {"service": "negative"}),
        ("「#豪华鲜嫩牛肉」很难吃", {"tastes": "negative"}),
        ("#新鲜牛肉#", {}),
        ("#新鲜牛肉#太老了", {"tastes": "negative"}),
        ("#太难吃了#", {"tastes": "negative"}),
        ("#服务#很差#环境#很好", {"service": "negative", "environment": "positive"}),
        ("价格真的不要太划算", {"prices": "positive"}),
        ("东西不要太差", {"tastes": "negative"}),
    ],
)
def test_inserted_names_give_no_opinion_and_emphasis_is_no_negation(text, expected):
    assert get_polarities(text) == expected
