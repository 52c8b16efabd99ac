import signal
import subprocess
import sys
import threading
import time
from email.utils import formatdate

import pytest
from PIL import Image

from crawler.photos import download, fetch, hosts
from crawler.sample.server import SiteResponse
from mtcom.build.pipeline import build_dataset
from mtcom.errors import UserError
from mtcom.photos import MAX_BYTES
from mtcom.store.photos import PhotoFailure, add_failure
from testkit.photos import encode_image, make_image
from tests.conftest import MTCOM_EXECUTABLE

JPEG = encode_image(make_image())


def make_redirect(location):
    return SiteResponse(status=302, headers={"Location": location})


def make_reply_sequence(*replies):
    return iter(replies).__next__


def test_every_url_gets_a_status_and_rerun_retries_only_transient_failures(host, monkeypatch):
    monkeypatch.setattr(fetch, "TIMEOUT_SECONDS", 2)
    broken = SiteResponse(JPEG[:99], headers={"Content-Length": "5000", "Connection": "close"})
    cases = {
        "/good": (None, "stored", None),
        "/moved": (make_redirect("/elsewhere"), "stored", None),
        "/loop": (make_redirect("/loop"), "failed", "too many redirects"),
        "/gone": (SiteResponse(status=404), "failed", "HTTP 404"),
        "/page": (SiteResponse(b"<html>"), "failed", "a web page, not a photo"),
        "/half": (SiteResponse(JPEG[:-900]), "failed", "cut off or damaged"),
        "/huge": (SiteResponse(bytes(2 * MAX_BYTES)), "failed", "larger than 30 MB"),
        "/blocked": (SiteResponse(status=403), "retry", "HTTP 403"),
        "/busy": (SiteResponse(status=503), "retry", "HTTP 503"),
        "/broken": (broken, "retry", "connection broken"),
        "/silent": (lambda: time.sleep(3) or SiteResponse(), "retry", "timed out"),
    }
    host.replies |= {path: reply for path, (reply, *_) in cases.items()}
    host.add_review(*cases)
    summary = host.run_download(complete=False)
    assert host.statuses == {path: case[1:] for path, case in cases.items()}
    assert (summary.downloaded, summary.failed, summary.missing) == (2, 5, 4)

    host.replies.clear()
    summary = host.run_download()
    assert host.requested_paths == ["/blocked", "/broken", "/busy", "/silent"]
    assert (summary.downloaded, summary.stored, summary.failed_before) == (4, 6, 5)
    assert host.run_download().downloaded == 0
    assert not host.requests
    assert host.run_download(retry_failed=True).stored == len(host.files) == len(cases)


def test_duplicate_url_is_fetched_once_and_identical_photos_use_one_file(host):
    host.replies |= {"/a": SiteResponse(JPEG), "/b": SiteResponse(JPEG)}
    host.add_review("/a", "/b")
    host.add_review("/a")
    assert host.run_download(size=60).stored == 2
    assert host.requested_paths == ["/a", "/b"]
    (file,) = host.files
    with Image.open(file) as image:
        assert image.size == (80, 60)


def test_download_filters_by_shop(host):
    host.add_review("/a", shop_id="1")
    host.add_review("/b", shop_id="2")
    host.add_review("/c")
    assert host.run_download(shops=[]).downloaded == 0
    host.run_download(shops=["2"])
    assert host.requested_paths == ["/b"]


def test_all_photos_download_beyond_the_in_flight_limit(host, monkeypatch):
    monkeypatch.setattr("mtcom.store.photos._PAGE_SIZE", 70)
    paths = [f"/{index}" for index in range(300)]
    host.add_review(*paths)
    assert host.run_download().downloaded == len(host.files) == 300
    assert host.requested_paths == sorted(paths)


@pytest.mark.parametrize("content", [None, b"", b"other"])
def test_missing_or_corrupt_photo_is_fetched_again(host, content):
    host.add_review("/a", "/b")
    host.run_download()
    files = host.files
    original = files[0].read_bytes()
    files[0].unlink()
    if content is not None:
        files[0].write_bytes(content)
    assert host.run_download().downloaded == len(host.requested_paths) == 1
    assert (host.files, files[0].read_bytes()) == (files, original)


def test_failure_never_overwrites_a_stored_photo(host):
    host.add_review("/a")
    host.run_download()
    add_failure(host.store, host.url + "/a", PhotoFailure("timed out", is_transient=True))
    assert host.statuses == {"/a": ("stored", None)}


def test_transient_failure_is_retried(host):
    host.replies["/a"] = make_reply_sequence(SiteResponse(status=500), SiteResponse(JPEG))
    host.add_review("/a")
    assert host.run_download().downloaded == 1


def test_requests_send_user_agent_and_no_cookie(host):
    host.replies["/a"] = SiteResponse(status=302, headers={"Location": "/b", "Set-Cookie": "id=1"})
    host.add_review("/a")
    host.run_download()
    assert len(host.requests) == 3
    for _, request in host.requests:
        assert request.headers["User-Agent"].startswith("mtcom/")
        assert "Cookie" not in request.headers


def test_robots_txt_is_fetched_once_and_applies_to_redirects(host):
    rules = b"\xef\xbb\xbfUser-agent: mtcom\nDisallow: /private/"
    host.replies |= {"/robots.txt": SiteResponse(rules), "/moved": make_redirect("/private/b")}
    host.add_review("/private/a", "/moved", "/open")
    assert host.run_download().reasons == {"disallowed by robots.txt": 2}
    assert host.requested_paths == ["/moved", "/open"]
    assert len(host.requests) == 3


def test_robots_txt_500_disallows_all_and_403_allows_all(host):
    host.add_review("/a", "/b")
    host.replies["/robots.txt"] = SiteResponse(status=500)
    assert host.run_download(complete=False).missing == 2
    assert not host.requested_paths
    host.replies["/robots.txt"] = SiteResponse(status=403)
    assert host.run_download().downloaded == 2


@pytest.mark.parametrize(("delay", "rules"), [(0.1, b""), (0, b"User-agent: *\nCrawl-delay: 0.1")])
def test_requests_to_a_host_are_rate_limited(host, delay, rules):
    host.replies["/robots.txt"] = SiteResponse(rules)
    host.add_review("/a", "/b", "/c", "/d")
    start = time.monotonic()
    host.run_download(delay=delay)
    assert host.requests[-1][0] - start >= 0.4


def test_retry_after_delays_the_retry(host):
    host.replies["/a"] = make_reply_sequence(
        SiteResponse(status=429, headers={"Retry-After": "1"}), SiteResponse(JPEG)
    )
    host.add_review("/a")
    assert host.run_download().downloaded == 1
    assert host.requests[2][0] - host.requests[1][0] >= 1


@pytest.mark.parametrize("retry_after", ["3600", formatdate(4e9, usegmt=True)])
def test_long_retry_after_disables_the_host(host, retry_after):
    host.replies["/a"] = SiteResponse(status=429, headers={"Retry-After": retry_after})
    host.add_review("/a")
    assert host.run_download(complete=False).missing == 1
    assert host.requested_paths == ["/a"]


def test_consecutive_failures_disable_the_host(host, monkeypatch):
    monkeypatch.setattr(hosts, "MAX_CONSECUTIVE_FAILURES", 5)
    paths = [f"/{index}" for index in range(200)]
    host.replies |= dict.fromkeys(paths, SiteResponse(status=403))
    host.add_review(*paths)
    assert host.run_download(complete=False).missing == 200
    assert len(set(host.requested_paths)) < 30


def add_corpus(host):
    """Add 12 reviews per star rating, with 3 photos each."""
    for index in range(60):
        host.add_review(*(f"/{index}-{photo}" for photo in range(3)), rating=index % 5 + 1)


@pytest.mark.parametrize("recipe", [{}, {"seed": 7, "min_photos": 1}])
def test_balance_fetches_only_photos_selected_by_the_build(host, recipe):
    add_corpus(host)
    assert host.run_download(balance=2, **recipe).downloaded == len(host.requested_paths) == 30
    workspace_directory = host.store.workspace.root
    partial = build_dataset(balance=2, workspace=workspace_directory, **recipe).manifest
    host.run_download()
    assert (
        build_dataset(balance=2, workspace=workspace_directory, **recipe).manifest.files
        == partial.files
    )


@pytest.mark.parametrize("status", [404, 503])
def test_balance_backfills_after_failures(host, status):
    add_corpus(host)
    host.replies |= {f"/{index}-1": SiteResponse(status=status) for index in range(0, 60, 2)}
    summary = host.run_download(balance=3, complete=status == 404)
    assert summary.failed + summary.missing > 0
    assert summary.downloaded == 15 * 3 + 2 * (summary.failed + summary.missing)
    assert build_dataset(balance=3, workspace=host.store.workspace.root).reviews == 15


def test_backfill_stops_after_consecutive_failures(host, monkeypatch):
    monkeypatch.setattr(download, "MAX_BACKFILL_FAILURES", 20)
    host.replies["/robots.txt"] = SiteResponse(b"User-agent: *\nDisallow: /")
    add_corpus(host)
    assert host.run_download(balance=1, complete=False).failed == 30


@pytest.mark.parametrize(
    "option", [{"size": 0}, {"delay": -1}, {"delay": float("nan")}, {"balance": 0}]
)
def test_invalid_option_error_names_the_option(host, option):
    with pytest.raises(UserError, match=next(iter(option))):
        host.run_download(**option)


def test_command_reports_missing_photos(host, mtcom):
    host.replies["/busy"] = SiteResponse(status=503)
    host.add_review("/a", "/busy")
    result = mtcom("photos", "--allow-host", "127.0.0.1", "--json", status=1)
    assert result.json["reasons"] == {"HTTP 503": 1}
    host.replies.clear()
    assert "The store has 2." in mtcom("photos", "--allow-host", "127.0.0.1").stdout


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("signal_name", ["SIGINT", "SIGKILL"])
def test_interrupted_run_preserves_downloaded_photos(host, workspace, signal_name):
    release = threading.Event()
    host.replies["/silent"] = lambda: release.wait() and SiteResponse(JPEG)
    host.add_review("/a", "/b", "/silent")
    command = [MTCOM_EXECUTABLE, "photos", "-w", workspace.root, "--allow-host", "127.0.0.1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while (len(host.statuses) < 2 or len(host.requested_paths) < 3) and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.Signals[signal_name])
        assert b"Traceback" not in process.communicate()[1]
    release.set()
    assert process.returncode
    assert host.run_download().stored == 3
    assert host.requested_paths == ["/silent"]
