import pytest

from mtcom.errors import UserError
from testkit.files import write_file
from tests.mtcom.readers.reading import read_field


@pytest.mark.parametrize(
    ("name", "encoding", "text"),
    [
        ("big5.csv", "cp950", "這家餐廳上菜太慢"),
        ("windows_1252.csv", "cp1252", "The crème brûlée was perfect"),
    ],
)
def test_other_encodings_need_the_option(fixtures, name, encoding, text):
    with pytest.raises(UserError, match=f"--encoding {encoding}"):
        read_field(fixtures / name, "text")
    assert read_field(fixtures / name, "text", encoding=encoding)[1] == text


def test_one_windows_1252_apostrophe_among_ascii_is_refused(tmp_path):
    text = "text\n" + "Good soup\n" * 500 + "It isn’t cheap\n" + "Good soup\n" * 500
    with pytest.raises(UserError, match="--encoding cp1252"):
        read_field(write_file(tmp_path / "a.csv", text, "cp1252"), "text")


@pytest.mark.parametrize("text", ["評論\n好吃\n", '[{"評論": "好吃"}]', "好 吃####[]"])
def test_encoding_option_applies_to_every_text_format(tmp_path, text):
    assert read_field(write_file(tmp_path / "a", text, "big5"), "text", encoding="big5") == ["好吃"]


@pytest.mark.parametrize("encoding", ["klingon", "base64"])
def test_unknown_encoding_is_refused(fixtures, encoding):
    with pytest.raises(UserError, match="no such text encoding"):
        read_field(fixtures / "big5.csv", "text", encoding=encoding)
