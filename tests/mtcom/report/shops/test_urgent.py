import pytest

from mtcom.report.shops.urgent import UrgentMatcher
from mtcom.taxonomy import load_taxonomy


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("服务很好，就是拉肚子十次", [("拉肚子", "illness")]),
        ("不新鲜，拉了3天肚子去了医院", [("拉了3天肚子", "illness"), ("去了医院", "hospital")]),
        ("菜不新鲜拉肚子", [("拉肚子", "illness")]),
        ("湯裡有頭髮和蒼蠅", [("頭髮", "foreign_object"), ("蒼蠅", "pest")]),
        ("肉馊了，已打12315", [("馊", "spoiled_food"), ("12315", "report_threat")]),
        ("没有拉肚子，但是有蟑螂", [("蟑螂", "pest")]),
        ("Nice pool. BED BUGS, though!", [("BED BUGS", "pest")]),
        ("吃完没有拉肚子", []),
        ("肚子一点也不疼", []),
        ("没发现苍蝇和蟑螂", []),
        ("地道的苍蝇馆子，虫草汤和蚂蚁上树都好", []),
        ("服务员送了皮筋扎头发", []),
        ("订单号8812315002", []),
        ("No sign of cockroaches or rats, and great rates", []),
    ],
)
def test_built_in_phrases(text, expected):
    matches = UrgentMatcher(load_taxonomy().urgent).find_matches(text)
    assert [(text[start:end], kind) for start, end, kind in matches] == expected


def test_phrases_are_literal_and_may_be_absent():
    assert not UrgentMatcher({}).find_matches("拉肚子")
    matcher = UrgentMatcher({"fire": ["(a+", "*"], "empty": []})
    assert matcher.find_matches("aaa (a+") == [(4, 7, "fire")]
