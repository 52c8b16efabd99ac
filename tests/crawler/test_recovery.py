"""Recovery from SIGKILL, SIGINT and a full disk, and concurrent use of a workspace."""

import multiprocessing
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from dataclasses import replace

import pytest

import crawler
from crawler.sample.photos import draw_photo
from mtcom.store.database import open_store
from mtcom.workspace import Workspace
from testkit.sites import is_page_request, make_shop, make_site, read_stored_reviews, serve_site
from tests.conftest import MTCOM_EXECUTABLE

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


def snapshot_workspace(workspace):
    """Return the stored reviews, photo rows and photo files, independent of insertion order."""
    with open_store(workspace) as store:
        assert store.connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        photos = store.connection.execute("SELECT * FROM photos ORDER BY key").fetchall()
    files = sorted(path.name for path in workspace.photos.glob("*/*.jpg"))
    return (
        sorted(read_stored_reviews(workspace), key=lambda review: review.review_id),
        photos,
        files,
    )


def build_command(site, *extra_options):
    options = ["--base-url", site.url, "--delay", "0", "--workspace", str(site.workspace.root)]
    return [MTCOM_EXECUTABLE, "crawl", "--city", "wh", *options, *extra_options]


@pytest.fixture(scope="module")
def reference_crawl(tmp_path_factory):
    """A site, with the request count and store contents of one uninterrupted crawl."""
    shops = [make_shop(shop_id, size) for shop_id, size in enumerate((25, 0, 12, 31, 7), 1)]
    for index, review in enumerate(shops[0].reviews[:4]):
        shops[0].reviews[index] = replace(review, photos=(f"synthetic-5-{index}-0.jpg",))
    workspace = Workspace(tmp_path_factory.mktemp("reference_crawl"))
    with serve_site(replace(make_site(*shops), get_photo=draw_photo), workspace) as site:
        site.crawl(city="wh", photos=True)
        yield site, len(site.requests), snapshot_workspace(workspace)


@posix_only
@pytest.mark.parametrize("seed", range(50))
def test_crawl_resumed_after_sigkill_matches_reference(reference_crawl, workspace, seed):
    """SIGKILL arrives up to 3 ms after a seeded request: during a download, parse or commit."""
    site, request_count, expected = reference_crawl
    rng = random.Random(seed)
    kill_request_count, kill_delay = 1 + seed * request_count // 50, rng.uniform(0, 0.003)
    options = {"city": "wh", "base_url": site.url, "delay": 0, "workspace": workspace.root}
    # A fork server with preloaded imports starts a process about 100 times faster.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["crawler.run", "crawler.photos.download"])
    process = context.Process(target=crawler.crawl, kwargs=options)
    kill_timer = threading.Timer(kill_delay, process.kill)
    kill_lock = threading.Lock()

    def intercept(request):
        if len(site.requests) >= kill_request_count and kill_lock.acquire(blocking=False):
            kill_timer.start()
            if len(site.requests) > request_count - 5:  # near the end, the crawl could finish first
                kill_timer.join()

    site.requests, site.interceptor = [], intercept
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    crawler.crawl(**options)
    assert snapshot_workspace(workspace) == expected
    page_requests = [request for request in site.requests if request.path.startswith("/meishi")]
    counts = Counter((request.path, *request.query.items()) for request in page_requests)
    refetched_shop_ids = [
        dict(query).get("id") for (_, *query), count in counts.items() if count > 1
    ]
    assert max(counts.values()) <= 2
    assert (
        len(refetched_shop_ids) == len(set(refetched_shop_ids)) <= 4
    )  # one page of each shop in flight


@posix_only
def test_sigint_aborts_hanging_request_and_next_run_resumes(workspace):
    def interrupt_and_hang(request):
        if is_page_request(request, 10):
            process.send_signal(signal.SIGINT)
            process.wait()

    with serve_site(make_site(make_shop(1)), workspace, interrupt_and_hang) as site:
        process = subprocess.Popen(build_command(site, "--timeout", "600"), stderr=subprocess.PIPE)
        _, stderr = process.communicate(timeout=120)
        assert process.returncode != 0
        assert b"Traceback" not in stderr
        assert b"again to continue" in stderr
        assert len(site.get_stored_reviews()) == 10
        site.interceptor = None
        site.crawl(city="wh")
    assert site.get_stored_reviews() == site.get_expected_reviews()


@posix_only
def test_full_disk_stops_crawl_without_data_loss(workspace):
    with serve_site(
        make_site(*(make_shop(shop_id, 100) for shop_id in range(1, 6))), workspace
    ) as site:
        limited_command = ["sh", "-c", 'ulimit -f 2000; exec "$@"', "sh", *build_command(site)]
        result = subprocess.run(limited_command, capture_output=True, encoding="utf-8", check=False)
        assert result.returncode == 1
        assert "Free some disk space" in result.stderr
        assert "Traceback" not in result.stderr
        assert 0 < len(site.get_stored_reviews()) < 500
        site.crawl(city="wh")
    assert site.get_stored_reviews() == site.get_expected_reviews()


def test_second_crawl_waits_while_import_and_build_succeed(workspace, mtcom, tmp_path):
    reached, resume = threading.Event(), threading.Event()

    def pause_request(request):
        if is_page_request(request, 20):
            reached.set()
            resume.wait()

    table = tmp_path / "more.csv"
    table.write_text("id,text,rating\nx1,另外导入的一条,4\n", encoding="utf-8")
    with serve_site(make_site(make_shop(1)), workspace, pause_request) as site:
        first = threading.Thread(target=site.crawl, kwargs={"city": "wh", "timeout": 600})
        first.start()
        try:
            assert reached.wait(60)
            second = subprocess.Popen(build_command(site), stderr=subprocess.PIPE)
            assert b"Waiting for another crawl" in second.stderr.readline()
            mtcom("import", table)
            mtcom("build", "--min-photos", 0)
        finally:
            resume.set()
            first.join()
        second.communicate()
    assert second.returncode == 0
    assert list(workspace.dataset.glob("data/*.parquet"))
    assert site.get_stored_reviews() == site.get_expected_reviews() | {
        "x1": (None, "另外导入的一条", 4, [])
    }
    assert len(site.review_requests) == 6
