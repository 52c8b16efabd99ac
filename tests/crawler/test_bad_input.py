"""HAR files, profiles and cookie files that are mistyped, truncated or oversized."""

import json
import tomllib
from contextlib import suppress

import pytest
import tomli_w

from crawler.cookies import build_cookie_header, read_cookies
from crawler.profile import PROFILE_DIRECTORY, load_profile
from crawler.saved_responses import import_responses
from crawler.site import Site
from mtcom import UserError
from testkit.mutations import generate_corruptions, generate_mutations
from testkit.sites import read_stored_reviews
from tests.crawler.har_entries import make_page_entry

COOKIE = ".shop.test\tTRUE\t/\tFALSE\t0\ttoken\tabc\r\n"


def test_mutated_har_is_imported_or_rejected(tmp_path, workspace):
    har, path = {"log": {"entries": [make_page_entry(id=2)]}}, tmp_path / "saved.har"
    contents = [json.dumps(mutation).encode() for mutation in generate_mutations(har)]
    for content in [*contents, *generate_corruptions(json.dumps(har).encode()), b"[" * 100_000]:
        path.write_bytes(content)
        with suppress(UserError):
            import_responses(path, workspace=workspace.root)
    assert "1" in {review.review_id for review in read_stored_reviews(workspace)}


def test_mutated_profile_builds_urls_or_is_rejected(tmp_path):
    profile = tomllib.loads((PROFILE_DIRECTORY / "meishi.toml").read_text(encoding="utf-8"))
    invalid_values = (-1, float("inf"), "http://[/a", "(" * 499, "a{99999999999999}", [[1]])
    for section in ("request", "listing"):
        for keys in generate_mutations(profile[section], invalid_values):
            (tmp_path / "site.toml").write_bytes(tomli_w.dumps(profile | {section: keys}).encode())
            with suppress(UserError):
                assert Site(load_profile(tmp_path / "site.toml"), "wh", None).origins


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_cookies_are_read_in_common_encodings(tmp_path, encoding):
    (tmp_path / "cookies.txt").write_bytes(f"# 导出\r\n{COOKIE}".encode(encoding))
    assert (
        build_cookie_header(read_cookies(tmp_path / "cookies.txt"), "http://shop.test/")
        == "token=abc"
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [(COOKIE[:20], "line 1"), (COOKIE.replace("to", "\0"), "line 1"), ("#" * 21_000_000, "20 MB")],
    ids=range(3),
)
def test_invalid_cookie_file_is_rejected(tmp_path, content, message):
    (tmp_path / "cookies.txt").write_bytes(content.encode())
    with pytest.raises(UserError, match=message):
        read_cookies(tmp_path / "cookies.txt")
