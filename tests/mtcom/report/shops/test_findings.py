import pytest

from mtcom.report.shops.findings import analyze_review
from mtcom.report.shops.urgent import UrgentMatcher
from mtcom.taxonomy import load_taxonomy


def find_phrases(text, polarities, terms=()):
    """Return each phrase with its sign. `terms` are the run's (term, polarity, confidence)."""
    labels = [
        {"aspect": aspect, "polarity": polarity, "confidence": 0.9}
        for aspect, polarity in polarities.items()
    ]
    spans = [
        {"start": text.index(term), "end": text.index(term) + len(term), "aspect": None}
        | {"polarity": polarity, "confidence": confidence}
        for term, polarity, confidence in terms
    ]
    row = {"text": text, "labels": labels, "spans": spans}
    findings = analyze_review(row, load_taxonomy(), UrgentMatcher({}))
    return ["+-"[term.polarity == "negative"] + term.phrase for term in findings.terms]


@pytest.mark.parametrize(
    ("text", "polarities", "expected"),
    [
        ("上菜实在太慢了", {"service": "negative"}, ["-上菜 慢"]),
        ("不好吃，不好吃", {"tastes": "negative"}, ["-不好吃"]),
        ("味道一般，以前锅底不错", {"tastes": "negative"}, ["-味道 一般"]),
        ("锅底很香，毛肚不是很新鲜", {"tastes": "positive"}, ["+锅底 香", "-毛肚 不新鲜"]),
        ("汤有点甜。分量不够", {"tastes": "negative"}, ["-汤 有点甜", "-分量 不够"]),
        ("没有停车位", {"service": "negative"}, ["-停车位 没有"]),
        ("很棒的烤鸭", {"tastes": "positive"}, ["+烤鸭 棒"]),
        ("环境和服务都差", {"general": "negative"}, ["-环境 差", "-服务 差"]),
        ("服务很差", {"tastes": "negative", "service": "not_mentioned"}, []),
    ],
)
def test_lexicon_terms_are_paired_with_opinions(text, polarities, expected):
    assert find_phrases(text, polarities) == expected


@pytest.mark.parametrize(
    ("text", "term", "expected"),
    [
        ("花千骨也太咸了", "花千骨", "-花千骨 咸"),
        ("毛肚像橡皮，服务很好", "毛肚", "-毛肚 像橡皮"),
        ("服务可真好啊", "服务", "-服务"),
        ("The Room was really dirty but cheap", "Room", "-room dirty"),
        ("Very noisy room. Never again", "room", "-room noisy"),
        ("The bed was not good", "bed", "-bed not good"),
    ],
)
def test_predicted_terms_are_paired_with_opinions(text, term, expected):
    assert find_phrases(text, {}, [(term, "negative", 0.9)]) == [expected]


def test_unconfident_span_falls_back_to_lexicon():
    phrases = find_phrases("啊，服务很差", {"service": "negative"}, [("啊", "positive", 0.1)])
    assert phrases == ["-服务 差"]
