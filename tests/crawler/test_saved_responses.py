import io
import json
import subprocess
import sys

import pytest
from PIL import Image

from crawler.sample.photos import draw_photo
from crawler.sample.protocol import REVIEWS_PATH
from crawler.saved_responses import contains_responses, import_responses
from mtcom.errors import UserError
from mtcom.import_removal import remove_imports
from testkit.sites import read_stored_reviews
from tests.crawler.har_entries import ORIGIN, SITE, make_entry, make_page_entry, render_body


@pytest.fixture
def write_file(tmp_path):
    def write_content(content, name="saved.json", encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return write_content


@pytest.fixture
def import_har(write_file, workspace):
    def import_entries(*entries):
        path = write_file({"log": {"version": "1.2", "entries": entries}}, "saved.har")
        return import_responses(path, workspace=workspace.root)

    return import_entries


def test_har_import_stores_reviews_tags_and_shop_names_idempotently(import_har, workspace):
    entries = [
        make_page_entry(id=1, tag="上菜慢", encoded=True),
        *(make_page_entry(id=1, offset=offset) for offset in (0, 10, 20)),
        make_entry(f"{ORIGIN}/meishi/pn1/", render_body("/meishi/pn1/")),
        make_entry(f"{ORIGIN}/app.js", b"var a"),
    ]
    assert (import_har(*entries).new, import_har(*entries).new) == (25, 0)
    assert {
        (review.review_id, review.shop_id, review.shop_name, review.tags)
        for review in read_stored_reviews(workspace)
    } == {
        (str(review.id), "1", "店1", ("上菜慢",) * ("上菜慢" in review.tags))
        for review in SITE.shops[0].reviews
    }
    stored = b"".join(path.read_bytes() for path in workspace.root.glob("store*"))
    assert b"secret" not in stored
    assert "合成用户".encode() not in stored


def test_ignored_tag_filter_assigns_no_tags(import_har, workspace):
    summary = import_har(make_page_entry(render_body(id=1), id=1, tag="上菜慢"))
    assert [review.tags for review in read_stored_reviews(workspace)] == [()] * 10
    assert sum(summary.skipped.values()) == 1


def test_largest_embedded_photo_is_imported_and_avatars_are_ignored(import_har, workspace):
    thumbnail = io.BytesIO()
    Image.new("RGB", (16, 16)).save(thumbnail, "JPEG")
    photo = draw_photo("synthetic-5-1-1.jpg")
    summary = import_har(
        make_page_entry(id=2),
        make_entry(f"{ORIGIN}/shaitu/a.jpg@16w_16h_1e_1c", thumbnail.getvalue(), encoded=True),
        make_entry("https://shop.test/shaitu/a.jpg@330w_330h_1e_1c", photo, encoded=True),
        make_entry(f"{ORIGIN}/shaitu/b.jpg", photo[:900], encoded=True),
        make_entry(f"{ORIGIN}/avatar/1.jpg", draw_photo("synthetic-1-1-1.jpg"), encoded=True),
    )
    assert (summary.photos, sum(summary.skipped.values())) == (1, 1)
    (stored,) = workspace.photos.glob("*/*.jpg")
    with Image.open(stored) as image:
        assert image.size == (192, 144)


def test_blocked_and_failed_responses_are_counted(import_har):
    url = f"{ORIGIN}{REVIEWS_PATH}?id=1"
    failed = [
        make_entry(url, b'{"code":406}'),
        make_entry(url, b"", status=0),
        make_entry(url, b'{"status'),
    ]
    assert list(import_har(make_page_entry(id=1), *failed).skipped.values()) == [1, 1, 1]
    with pytest.raises(UserError, match="captcha challenge"):
        import_har(*failed)
    with pytest.raises(UserError, match="no page of reviews"):
        import_har(make_entry(f"{ORIGIN}/", b"<html>"))


def test_schema_mismatch_aborts_entire_import(import_har, workspace):
    with pytest.raises(UserError, match="entry 2: the field `star` was not found"):
        import_har(
            make_page_entry(id=1),
            make_page_entry(render_body(id=2).replace(b'"star"', b'"stars"'), id=2),
        )
    assert not workspace.store.exists()


def test_shop_id_is_read_from_posted_delivery_request(import_har, workspace):
    rows = [{"content": "好吃", "score": 4, "commentTime": "2020-11-13"}]
    content = json.dumps({"code": 0, "data": {"list": rows, "recordCount": 1}}).encode()
    import_har(
        make_entry(
            f"{ORIGIN}/openh5/poi/comments?_=1", content, postData={"text": "mtWmPoiId=88&a=1"}
        )
    )
    assert [(review.shop_id, review.rating) for review in read_stored_reviews(workspace)] == [
        ("88", 4)
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
@pytest.mark.parametrize("layout", ["{}\n{}\n", "{}{}", "[{},\n{}]"])
def test_multiple_responses_in_one_file(write_file, workspace, layout, encoding):
    text = layout.format(render_body(id=1).decode(), render_body(id=1, offset=10).decode())
    path = write_file(text, encoding=encoding)
    assert contains_responses(path)
    assert import_responses(path, workspace=workspace.root).new == 20
    assert read_stored_reviews(workspace)[0].text == SITE.shops[0].reviews[0].text


@pytest.mark.parametrize(
    ("name", "review_count"),
    [("getMerchantComment", 10), ("ptapi-getcomment", 10), ("waimai-h5-comments", 20)],
)
def test_profile_is_detected_for_each_capture(shared, workspace, name, review_count):
    path = shared / "meituan" / "captures" / f"{name}.json"
    assert contains_responses(path)
    assert [import_responses(path, workspace=workspace.root).new for _ in "12"] == [review_count, 0]


@pytest.mark.parametrize(
    "content",
    [
        json.loads(render_body(id=1))["data"]["comments"],
        {"total": 1, "comments": [{"text": "好吃", "rating": 5}]},
        {"status": 0, "data": [{"comment": "好吃"}]},
        [],
        "[1],text\n好吃,5",
        "",
    ],
)
def test_tables_are_not_responses(write_file, content):
    assert not contains_responses(write_file(content))


def test_changed_schema_is_reported_and_custom_profile_parses_it(write_file, workspace):
    path = write_file(render_body(id=1).decode().replace('"comments"', '"items"'))
    assert contains_responses(path)
    with pytest.raises(UserError, match=r"`data\.comments` was not found"):
        import_responses(path, workspace=workspace.root)
    profile = write_file('extends = "meishi"\n[page]\nreviews = "data.items"', "site.toml")
    assert import_responses(path, site=profile, workspace=workspace.root).new == 10


@pytest.mark.parametrize("text", ['{"log": {"entries": [', "{}", '{"log": {"entries": [1]}}', ""])
def test_malformed_har_is_rejected(write_file, workspace, text):
    with pytest.raises(UserError, match=r"saved\.har"):
        import_responses(write_file(text, "saved.har"), workspace=workspace.root)


def test_response_import_does_not_load_scrapy():
    code = "import sys, crawler.saved_responses; sys.exit('scrapy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_response_import_is_previewed_and_removed(tmp_path, workspace):
    comment = {"reviewId": "1", "comment": "好吃", "star": 50, "commentTime": "1630763461703"}
    body = {"status": 0, "data": {"tags": [], "comments": [{**comment, "picUrls": []}], "total": 1}}
    (path := tmp_path / "page.json").write_text(json.dumps(body))
    summary = import_responses(path, dry_run=True, workspace=workspace.root)
    assert (summary.preview[0]["text"], workspace.root.exists()) == ("好吃", False)
    assert import_responses(path, workspace=workspace.root).new == 1
    assert remove_imports(path, workspace=workspace.root).removed == 1
