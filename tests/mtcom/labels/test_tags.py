import pytest
from hypothesis import given
from hypothesis import strategies as st

from mtcom.labels.tags import resolve_tag
from mtcom.taxonomy import TagMeaning, load_taxonomy

TAXONOMY = load_taxonomy()

# Model-labelled.
MEANINGS = {
    "general -": "商务宴请 车友会聚餐 适合约会 有下午茶 老字号 亲子餐厅",
    "general positive": "非常满意 还会再来 人气高 强烈推荐",
    "general negative": "体验差 不推荐 不满意 不会再来",
    "location positive": "位置好找 离地铁近 交通方便 餐厅位置好",
    "location negative": "位置偏 交通不便利 不好找 距离远",
    "environment -": "有露台 有WiFi 日式风格 花园餐厅",
    "environment positive": "空间大 不吵 餐具干净 没有异味 很卫生",
    "environment negative": "卫生差 不卫生 油烟大 座位少 店面不大 无包间",
    "environment neutral": "装修一般",
    "prices positive": "价格低 价格不贵 优惠多 折扣力度大 性价比超高",
    "prices negative": "价格偏高 菜品价格高 性价比不高 有点贵 牛肉贵 不划算 没有优惠",
    "tastes -": "潮汕牛肉丸 老鸭汤 大盘鸡 章鱼小丸子 美式咖啡 松鼠桂鱼 口味重 清蒸鲥鱼",
    "tastes positive": "羊肉赞 份量足 不油腻 很新鲜 潮汕牛肉丸不错 馓子好吃",
    "tastes negative": "牛肉差 量少 分量不够 刺多 有点甜 不够新鲜 没味道",
    "tastes neutral": "口味一般",
    "service -": "可预订 排队",
    "service positive": "车位充足 等位时间短 无需等位 没有推销 推销少 送餐快 服务体验好",
    "service negative": "排队久 停车难 没有停车位 有办卡 不够热情 上菜不及时 服务冷淡 服务👎",
}


@pytest.mark.parametrize("meaning", MEANINGS)
def test_unseen_tag_is_parsed_from_subject_and_opinion(meaning):
    aspect, polarity = meaning.split()
    expected = TagMeaning(aspect, None if polarity == "-" else polarity)
    tags = MEANINGS[meaning].split()
    assert TAXONOMY.tags.keys().isdisjoint(tags)
    assert {tag: resolve_tag(TAXONOMY, tag) for tag in tags} == dict.fromkeys(tags, expected)


@pytest.mark.parametrize(
    "tag",
    [
        *("", " ", "123", "xyz", "天气好", "屏幕清晰", "质量好", "宝贝不错", "床硬", "人多"),
        *(
            "喝酒",
            "钓鱼",
            "好吃不贵",
            "肉少菜多",
            "希望服务好",
            "不是不好吃",
            "沙发硬",
            "牛肉赞" * 50,
        ),
    ],
)
def test_out_of_domain_or_ambiguous_tag_is_unknown(tag):
    assert resolve_tag(TAXONOMY, tag) is None


@pytest.mark.parametrize(
    "tag",
    ["味道讚", "味道赞(100)", "味道赞（１００）", " 味道赞 (1.2万) ", "味道赞300", "#味道 赞!"],
)
def test_spelling_variants_resolve_identically(tag):
    assert resolve_tag(TAXONOMY, tag) == TagMeaning("tastes", "positive")


def test_every_real_tag_is_in_the_table(shared):
    lines = (shared / "meituan" / "tags.tsv").read_text("utf-8").splitlines()[1:]
    tags = [line.split("\t")[0].lower() for line in lines]
    assert len(tags) > 100
    assert [tag for tag in tags if not TAXONOMY.tags.get(tag)] == []


def test_every_term_resolves_with_a_simple_opinion():
    opinions = {"赞": "positive", "很差": "negative", "不好": "negative", "一般": "neutral"}
    for text, (role, aspect) in TAXONOMY.words.items():
        if role in ("terms", "more_is_better", "more_is_worse"):
            for opinion, polarity in opinions.items():
                assert resolve_tag(TAXONOMY, text + opinion) == TagMeaning(aspect, polarity), text


def test_negated_positive_word_is_never_positive():
    for text, (role, _) in TAXONOMY.words.items():
        if role == "positive" and len(text) <= 2 and text != "不错":
            for negation in ("不", "不太", "不够"):
                meaning = resolve_tag(TAXONOMY, negation + text)
                assert not meaning or meaning.polarity != "positive", negation + text


@given(st.lists(st.sampled_from(sorted(TAXONOMY.words)) | st.text(max_size=2), max_size=4))
def test_any_string_resolves_to_a_known_aspect_or_none(words):
    meaning = resolve_tag(TAXONOMY, "".join(words))
    assert meaning is None or meaning.aspect in TAXONOMY.aspect_ids
