import pytest

from mtcom.errors import UserError
from mtcom.readers.headers import resolve_field
from testkit.files import import_file, read_rows, read_stored_reviews, write_file

COLUMN_NAMES_BY_FIELD = {
    "text": "comment Review_Text 评论内容 评价详情 用户评论 cus_comment 评论用户内容",
    "rating": "star 星级 评分(1-5) comment_star 用户总分 totalScore 评论用户星级 ＳＴＡＲＳ",
    "id": "reviewId 评论id comment_id ID",
    "shop": "shopID poiId 店铺id 美团门店ID restId",
    "shop_name": "shopName 店名 商家名称",
    "time": "commentTime 发布时间 评价日期 created_at user-comment-time date",
    "photos": "picUrls 评论图片 图片链接 commentPics image_2",
    "tags": "tags 标签 评论标签",
    "author": "userName 用户ID 评论用户姓名 评论用户id 用户昵称 cus_id",
    "": "merchantComment 商家回复 回复内容 reply_content 回复时间 消费时间 user-icon 用户头像 "
    "userLevel 用户等级 店铺评分 avgScore 店铺标签 图片数 评价正文字数 name 序号 价格 reply_id",
}


@pytest.mark.parametrize(("field", "names"), COLUMN_NAMES_BY_FIELD.items())
def test_column_names_map_to_fields(field, names):
    assert {name: resolve_field(name, {}) for name in names.split()} == dict.fromkeys(
        names.split(), field
    )


def test_merchant_export_layout(tmp_path, workspace):
    header = "评价时间 城市 评价门店 点评门店ID 美团门店ID 用户昵称 星级 评分 评价内容 评价正文字数"
    header += " 图片数 商家首次回复时间 消费时间"
    row = "2023-05-01 武汉 老王火锅 k9x 1587 小明 4.5星 口味:5.0,环境:3.5 好吃 2"
    row += " 3 2023-05-03 2023-04-30"
    file = import_file(workspace, write_file(tmp_path / "a.csv", [header.split(), row.split()]))
    assert file.columns == {
        "time": ["评价时间"],
        "shop_name": ["评价门店"],
        "shop": ["美团门店ID"],
        "rating": ["星级"],
        "scores": ["评分"],
        "text": ["评价内容"],
    }
    assert file.unread[:3] == ["城市", "点评门店ID", "用户昵称"]
    (review,) = read_stored_reviews(workspace)
    assert review.rating == 4.5
    assert [(score.name, score.rating) for score in review.scores] == [("口味", 5), ("环境", 3.5)]
    assert "小明".encode() not in workspace.store.read_bytes()


def test_values_resolve_ambiguous_column_names(tmp_path, workspace):
    rows = [["id", "店铺", "评价", "内容", "comments", "图片", "口味", "标签"]]
    rows += [["77", "老王", "5星", text, "120", "3", "4.7", "好评"] for text in ("一", "二", "三")]
    assert import_file(workspace, write_file(tmp_path / "a.csv", rows)).columns == {
        "shop_name": ["店铺"],
        "rating": ["评价"],
        "text": ["内容"],
        "polarity": ["标签"],
    }


def test_two_candidate_columns_require_column_option(tmp_path):
    path = write_file(tmp_path / "a.csv", "comment,content,star\n好吃,谢谢,5\n")
    with pytest.raises(UserError, match="--column text=comment or --column text=content"):
        read_rows(path)
    (row,) = read_rows(path, text="Comment", rating="")
    assert (row["text"], row["rating"]) == ("好吃", None)


def test_headerless_file_accepts_column_positions(tmp_path):
    path = write_file(tmp_path / "a.csv", "小明\t50\t好吃, 真的\n小红\t5\t难吃\n")
    with pytest.raises(UserError, match=r"3 '好吃, 真的'.*no header.*--column text=3"):
        read_rows(path)
    rows = read_rows(path, text="3", rating="2")
    assert [(row["text"], row["rating"]) for row in rows] == [("好吃, 真的", 5), ("难吃", 0.5)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, "no header names a column of review texts"),
        ({"text": "x"}, "text=x names no column. It has 1 '用户名', 2 '商家回复', 3 '说'"),
        ({"text": "说", "stars": "1"}, "no such field"),
    ],
)
def test_unresolved_text_column_raises(tmp_path, columns, message):
    with pytest.raises(UserError, match=message):
        read_rows(write_file(tmp_path / "a.csv", "用户名,商家回复,说\n小明,谢谢,好吃\n"), **columns)
