import time

import pytest

from crawler.photos import fetch
from crawler.photos.download import download_photos
from crawler.sample.server import SiteResponse, serve_http
from mtcom.errors import IncompleteError
from mtcom.records import Review
from mtcom.store.reviews import add_reviews
from testkit.photos import encode_image, make_image


class PhotoHost:
    """Serves a distinct photo at every path, unless `replies` maps it to a reply or callable."""

    def __init__(self, store):
        self.store = store
        self.replies = {"/robots.txt": SiteResponse(status=404)}
        self.requests = []

    def handle_request(self, request):
        self.requests.append((time.monotonic(), request))
        reply = self.replies.get(request.path) or SiteResponse(
            encode_image(make_image(request.path))
        )
        return reply() if callable(reply) else reply

    def add_review(self, *photos, **fields):
        keys = tuple(self.url + photo if photo.startswith("/") else photo for photo in photos)
        add_reviews(self.store, [Review(text=f"好吃{photos}", photos=keys, **fields)])

    def run_download(self, *, complete=True, **options):
        self.requests.clear()
        defaults = {"delay": 0, "allow_hosts": ["127.0.0.1"]}
        options = defaults | options | {"workspace": self.store.workspace.root}
        if complete:
            return download_photos(**options)
        with pytest.raises(IncompleteError, match="mtcom photos") as exc_info:
            download_photos(**options)
        return exc_info.value.summary

    @property
    def requested_paths(self):
        """The sorted photo paths that the last run requested."""
        return sorted(request.path for _, request in self.requests if request.path != "/robots.txt")

    @property
    def statuses(self):
        rows = self.store.connection.execute("SELECT key, status, error FROM photos")
        return {key.removeprefix(self.url): (status, error) for key, status, error in rows}

    @property
    def files(self):
        return sorted(self.store.workspace.photos.rglob("*.jpg"))


@pytest.fixture
def host(store, monkeypatch):
    monkeypatch.setattr(fetch, "RETRY_SECONDS", 0)
    photo_host = PhotoHost(store)
    with serve_http(photo_host.handle_request) as photo_host.url:
        yield photo_host
