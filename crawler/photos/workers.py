"""Fetch and preprocess photos concurrently, with a bounded number in memory."""

import os
import threading
import time
from collections.abc import Iterable, Iterator, Set
from itertools import islice
from queue import SimpleQueue

import httpx

from crawler.photos.fetch import Fetcher, FetchError
from crawler.photos.guard import AllowedHost, GuardedTransport
from mtcom.photos import BadPhotoError, prepare_photo
from mtcom.records import Photo
from mtcom.store.photos import PhotoFailure

Outcome = tuple[str, Photo | PhotoFailure]

_THREAD_COUNT = 16
_MAX_IN_FLIGHT = 256
_BATCH_SECONDS = 0.05


class DownloadPool:
    """Worker threads that live for a `with` block. Pillow releases the GIL while decoding.

    They are daemon threads, unlike an executor's, so Ctrl-C does not wait for an unresponsive host.
    """

    def __init__(self, size: int, delay: float, allowed_hosts: Set[AllowedHost]) -> None:
        self._size = size
        self._allowed_hosts = allowed_hosts
        self._fetcher = Fetcher(delay)
        self._ssl_context = httpx.create_ssl_context()
        self._decode_slots = threading.Semaphore(2 * (os.cpu_count() or 1))  # limits memory use
        self._urls: SimpleQueue[str | None] = SimpleQueue()
        self._outcomes: SimpleQueue[Outcome | Exception] = SimpleQueue()

    def __enter__(self) -> "DownloadPool":
        # Once glibc has freed a block this large, it keeps smaller ones for reuse. Until then it
        # returns each photo's pixels to the system, and faults them in again for the next.
        bytes(16_000_000)
        for _ in range(_THREAD_COUNT):
            threading.Thread(target=self._run_worker, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._fetcher.stop_requests()
        for _thread in range(_THREAD_COUNT):
            self._urls.put(None)

    def download_urls(self, urls: Iterable[str]) -> Iterator[list[Outcome]]:
        """Yield each URL's outcome, in batches large enough for one transaction."""
        remaining = iter(urls)
        in_flight = 0
        while True:
            for url in islice(remaining, _MAX_IN_FLIGHT - in_flight):
                self._urls.put(url)
                in_flight += 1
            if not in_flight:
                return
            if self._outcomes.empty():
                time.sleep(_BATCH_SECONDS)
            if batch := [self._get_outcome() for _ in range(self._outcomes.qsize())]:
                in_flight -= len(batch)
                yield batch

    def _get_outcome(self) -> Outcome:
        outcome = self._outcomes.get()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _run_worker(self) -> None:
        try:
            # One transport per thread: a shared pool polls all its connections on every request.
            with GuardedTransport(self._allowed_hosts, self._ssl_context) as transport:
                while (url := self._urls.get()) is not None:
                    self._outcomes.put((url, self._download_photo(transport, url)))
        except Exception as error:
            self._outcomes.put(error)

    def _download_photo(self, transport: httpx.BaseTransport, url: str) -> Photo | PhotoFailure:
        try:
            data = self._fetcher.fetch_url(transport, url)
            with self._decode_slots:
                return prepare_photo(data, self._size)
        except FetchError as error:
            return PhotoFailure(str(error), error.transient)
        except BadPhotoError as error:
            return PhotoFailure(str(error), is_transient=False)
