"""Map column names to review fields.

Patterns must match the full name, so 评论用户id, merchantComment and 回复时间 do not match
the id, text and time fields.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache

FIELDS = (
    "id",
    "shop",
    "shop_name",
    "text",
    "rating",
    "tags",
    "photos",
    "time",
    "polarity",
    "scores",
    "aspect",
    "term",
)
WEAK_RANK = 20  # of a header that needs confirmation by its column's values

_MAX_HEADER_SEARCH_ROWS = 30
_REVIEW = "(?:评论|评价|点评|評論|評價|留言|reviews?|comments?|comm|cmt|rate|feedback|pinglun|pl)"
_USER = "(?:用户|用戶|顾客|客户|客人|买家|评论者|评论人|user|cus|customer|reviewer|author)"
_QUALIFIER = f"(?:(?:{_REVIEW}|{_USER})的?){{0,2}}"
_SHOP = (
    "(?:店铺|店鋪|门店|商家|商户|商铺|餐厅|餐馆|饭店|酒店|店家|店"
    "|shop|store|poi|restaurant|rest|merchant|business|seller|hotel)"
)
_ID = "(?:id|uuid|编号|号|no)"
_TIME = "(?:时间|時間|日期)+戳?|time|date|datetime|timestamp"
_SCORE = "(?:评分|評分|打分|得分|分数|分|scores?|ratings?|rate|grades?)"
_STARS = "(?:星级|星級|星数|星星数?|星评|评星|stars?(?:rating|level|num)?|starrank)"
_PHOTO = "(?:图片|圖片|照片|配图|晒图|图|photo|pic|picture|image|img)s?"
_POSTED = (
    "(?:发布|发表|创建|提交|(?:publish|post|add)(?:ed)?|pub|created?|creation|written|submit(?:ted)?"
    "|submission|reviewed|rated|ratings?)"
)
# A sub-score's name on the site, mapped to a regex of its aliases.
_SUBJECTS = {
    "口味": "味道|kouwei|tastes?|flavou?r",
    "环境": "huanjing|environment|env|ambience",
    "服务": "fuwu|service",
    "食材": "shicai",
    "性价比": "xingjiabi",
    "卫生": "weisheng",
}
# These need an affix such as 评分. Alone, they name a column of dishes, prices or addresses.
_SUBJECTS_IF_RATED = {"菜品": "food", "价格": "price", "位置": "location"}
_SUBJECT, _SUBJECT_IF_RATED = (
    "|".join([*aliases, *aliases.values()]) for aliases in (_SUBJECTS, _SUBJECTS_IF_RATED)
)

# Each field's patterns, most specific first.
_PATTERNS = {
    "id": (f"{_REVIEW}{_ID}|id{_REVIEW}|commentidstr", "id"),
    "shop": (f"(?:美团|mt)?{_SHOP}{_ID}", f"(?:{_REVIEW}|所属|dp){_SHOP}{_ID}|id{_SHOP}|placeid"),
    "shop_name": (f"(?:{_REVIEW}|所属)?{_SHOP}(?:名称|名稱|名字|名|name|title)", "placename"),
    "either_shop": (f"(?:{_REVIEW}|所属)?{_SHOP}",),
    "text": (
        f"{_REVIEW}{_USER}?(?:内容|內容|正文|文本|详情|文字|content|text|body|words|detail|desc|txt)",
        f"{_QUALIFIER}(?:{_REVIEW}|评语|内容|內容|正文|文本|contents?|texts?|body|sentence|tweet)(?:内容)?",
        f"(?:全部|所有|原始|详细|raw|full|original|clean)(?:{_REVIEW}|text|content)(?:内容)?|texta"
        f"|{_REVIEW}(?:信息|info|msg|message)",
    ),
    "rating": (
        f"{_QUALIFIER}(?:总体?|综合|整体|overall|total)?(?:{_STARS}{_SCORE}?|{_SCORE}{_STARS})",
        f"{_QUALIFIER}(?:总体?|综合|整体|overall|total)(?:{_SCORE}|评价?)",
        f"{_QUALIFIER}{_SCORE}|{_REVIEW}(?:等级|级别|rank)|overall|ordercommentscore|rankscore",
    ),
    "tags": (f"{_QUALIFIER}(?:标签|標籤|印象|tags?|labels|taglist|labellist)(?:列表)?",),
    "photos": (
        f"(?:{_REVIEW}的?|{_USER}{_REVIEW}|(?:用户|买家|顾客)(?=晒图))?{_PHOTO}"
        "(?:链接|地址|网址|列表|路径|urls?|links?|paths?|files?|filenames?|src)?(?:列表|list)?[0-9]*",
    ),
    "time": (
        f"{_USER}?{_REVIEW}{_USER}?(?:发布|发表)?的?(?:{_TIME})",
        f"{_QUALIFIER}(?:发布|发表|创建|提交|publish|published|pub|post|posted|create|created|creation|add|c)"
        f"(?:{_TIME}|at|on)",
        _TIME,
    ),
    "polarity": (
        "(?:aspect)?(?:polarity|sentiment(?:label|value|polarity)?)|情感(?:倾向|极性|标签|类别|分类|值)?|极性|好评差评",
        "label",
    ),
    "scores": (
        f"{_QUALIFIER}(?:(?:详细|具体|分项|各项|单项|细分|子|sub|detail){_SCORE}|{_SCORE}(?:详情|明细|details?|list))",
    ),
    "score": (
        f"{_REVIEW}?(?:{_SUBJECT})",
        f"{_SCORE}(?:{_SUBJECT}|{_SUBJECT_IF_RATED})",
        f"{_REVIEW}?(?:{_SUBJECT}|{_SUBJECT_IF_RATED})(?:{_SCORE}|{_STARS})",
    ),
    "author": (
        f"{_REVIEW}?{_USER}{_ID}",
        f"{_REVIEW}?{_USER}(?:名|姓名|名称|昵称|name)?|昵称|nickname",
    ),
}
# Weak headers: each field's required word, and the only other words that may accompany it.
_WEAK_WORDS = {
    "text": (
        f"{_REVIEW}|text|content|caption|snippet|opinion|内容|短评|口碑",
        f"{_USER}|full|raw|original|written|body|description|message|str|的|详细|具体|文字",
    ),
    "rating": (f"{_SCORE}|{_STARS}", f"{_REVIEW}|{_USER}|overall|given|value|class|的|值|等级"),
    "time": (
        f"{_TIME}|at|on",
        f"{_REVIEW}|{_POSTED}|gmt|utc|unix|iso|local|ms|str|stamp|formatted|的",
    ),
    "photos": (
        _PHOTO,
        f"{_REVIEW}|origin(?:al)?|orig|big|large|full|hd|all|feed|upload(?:ed)?|attached|urls?|links?"
        "|paths?|list|(?:用户)?上传|用户(?=图片)|的|原始?|大|高清|所有|链接|地址|列表|[0-9]",
    ),
}
_PREDICTION = re.compile(r"predict|(?<![a-z])pred(?![a-z])|预测", re.IGNORECASE)
_MERGE_SUFFIX = re.compile(r"(?i)[_ ][xy]$|\.\d$")  # pandas adds these to a repeated name


def normalize_name(name: str) -> str:
    """Casefold `name`, and remove its punctuation and any parenthesized suffix."""
    name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"(?<=\w)\s*\(.*\)|[\W_]", "", name)


@lru_cache(maxsize=4096)
def match_field(name: str) -> tuple[str, int] | None:
    """Return the field that `name` matches and the pattern's rank (0 is the most specific)."""
    if len(name) >= 60 or is_prediction_header(name):
        return None
    name = normalize_name(_MERGE_SUFFIX.sub("", name))
    for field, patterns in _PATTERNS.items():
        for rank, pattern in enumerate(patterns):
            if re.fullmatch(pattern, name):
                return field, rank
    for field, (word, others) in _WEAK_WORDS.items():
        if re.search(word, name) and re.fullmatch(f"(?:{word}|{others}){{1,6}}", name):
            return field, WEAK_RANK
    return None


def is_prediction_header(name: str) -> bool:
    """Whether `name` marks its column as a model's output, which is never read."""
    return _PREDICTION.search(name) is not None


def is_review_header(name: str) -> bool:
    """Whether `name` says that its column is the review's, as in `review_photos`."""
    pattern = r"评论|评价|点评|評論|評價|晒图|review(?!er)|comment|(?:rate|rating)(?:time|date)"
    return re.search(pattern, normalize_name(name)) is not None


def is_publication_header(name: str) -> bool:
    """Whether `name` says that its times are when the reviews were posted."""
    return is_review_header(name) or bool(re.search("发布|发表|publish|post", normalize_name(name)))


def resolve_field(name: str, columns: Mapping[str, str]) -> str:
    """Return the field that `columns` maps to `name`, else the field it matches, else ""."""
    for field, column_name in columns.items():
        if (
            column_name
            and not column_name.isdecimal()
            and (column_name == name or normalize_name(column_name) == normalize_name(name) != "")
        ):
            return field
    return (match_field(name) or ("",))[0]


def is_shop_header(name: str) -> bool:
    return "shop" in resolve_field(name, {})


def get_score_name(name: str) -> str:
    """Return the site's name for a sub-score column: 口味 for 口味评分 and for rating_flavor."""
    subjects = (_SUBJECTS | _SUBJECTS_IF_RATED).items()
    return next(
        (
            subject
            for subject, aliases in subjects
            if re.search(f"{subject}|{aliases}", normalize_name(name))
        ),
        name,
    )


def find_header(rows: Sequence[Sequence[str]], columns: Mapping[str, str]) -> int | None:
    """Return the index of the leading row that names the most fields; the first wins a tie.

    A header must name the text field or at least two fields. Return None if no row does.
    """
    best_index, best_score = None, (0, False)
    for index, row in enumerate(rows[:_MAX_HEADER_SEARCH_ROWS]):
        fields = {resolve_field(name, columns) for name in row} - {""}
        score = (len(fields), sum(map(bool, row)) > 1)  # a title row has only one cell
        if ("text" in fields or len(fields) > 1) and score > best_score:
            best_index, best_score = index, score
    return best_index
