"""Fetch one URL, applying the host's robots.txt and rate limit to every redirect."""

import logging
import threading
import time
from collections import defaultdict
from contextlib import closing

import httpx

from crawler.headers import USER_AGENT, parse_retry_after
from crawler.photos.guard import PrivateAddressError
from crawler.photos.hosts import HostRateLimiter
from crawler.robots import MAX_ROBOTS_BYTES, RobotsTxt, RobotsUnreachableError
from mtcom.photos import MAX_BYTES

logger = logging.getLogger(__name__)

PRIVATE_ADDRESS = "private address at "
TIMEOUT_SECONDS = 20.0  # of inactivity
DEADLINE_SECONDS = 120.0  # for the entire body
RETRY_SECONDS = 0.5

# A compressed body could expand far beyond the byte limit.
_HEADERS = {"User-Agent": USER_AGENT, "Accept": "*/*", "Accept-Encoding": "identity"}
_MAX_REDIRECTS = 10
_TRANSIENT_STATUSES = (403, 408, 425, 429)  # and 5xx. The site returns 403 while blocking.


class FetchError(Exception):
    """A URL returned no body. If `transient` is true, a retry may succeed."""

    def __init__(self, reason: str, *, transient: bool = False, status: int | None = None) -> None:
        super().__init__(reason)
        self.transient = transient
        self.status = status


class Fetcher:
    """Per-host state shared by the threads of one run. Each thread passes its transport."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._limiters: dict[bytes, HostRateLimiter] = {}
        self._robots: dict[tuple[str, bytes], RobotsTxt | FetchError] = {}
        self._robots_locks: defaultdict[bytes, threading.Lock] = defaultdict(threading.Lock)
        self._stopped = threading.Event()

    def stop_requests(self) -> None:
        """Send no further request."""
        self._stopped.set()

    def fetch_url(self, transport: httpx.BaseTransport, address: str) -> bytes:
        """Return the body at `address`, following redirects; truncate just past the byte limit."""
        try:
            url = _validate_url(httpx.URL(address))
            for _ in range(_MAX_REDIRECTS + 1):
                self._enforce_robots(transport, url)
                result = self._request_with_retry(transport, url, MAX_BYTES)
                if isinstance(result, bytes):
                    return result
                url = _validate_url(url.join(result))
        except (httpx.InvalidURL, ValueError) as error:
            raise FetchError("not an http(s) URL") from error
        except PrivateAddressError as error:
            raise FetchError(f"{PRIVATE_ADDRESS}{error}") from error
        raise FetchError("too many redirects")

    def _get_limiter(self, url: httpx.URL) -> HostRateLimiter:
        name = url.netloc
        return self._limiters.get(name) or self._limiters.setdefault(
            name, HostRateLimiter(name.decode(), self._delay, self._stopped)
        )

    def _enforce_robots(self, transport: httpx.BaseTransport, url: httpx.URL) -> None:
        origin = (url.scheme, url.netloc)
        with self._robots_locks[url.netloc]:
            if origin not in self._robots:
                self._robots[origin] = self._read_robots(transport, url)
        rules = self._robots[origin]
        if isinstance(rules, FetchError):
            raise FetchError(str(rules), transient=rules.transient)
        if not rules.allows_url(str(url)):
            raise FetchError("disallowed by robots.txt")

    def _read_robots(
        self, transport: httpx.BaseTransport, url: httpx.URL
    ) -> RobotsTxt | FetchError:
        host = url.netloc.decode()
        robots = RobotsTxt(f"{url.scheme}://{host}")
        try:
            while robots.next_url:
                robots.add_response(*self._request_robots(transport, httpx.URL(robots.next_url)))
        except PrivateAddressError as error:
            return FetchError(f"{PRIVATE_ADDRESS}{error}")
        except (FetchError, RobotsUnreachableError, httpx.InvalidURL, ValueError) as error:
            return FetchError(f"{error} for robots.txt at {host}", transient=True)
        limiter, delay = self._get_limiter(url), robots.crawl_delay
        if delay > limiter.delay:
            logger.info("The robots.txt of %s requires %g s between requests", limiter.name, delay)
            limiter.delay = delay
        return robots

    def _request_robots(
        self, transport: httpx.BaseTransport, url: httpx.URL
    ) -> tuple[int, str, bytes]:
        """Return the status class, redirect location and body of one robots.txt response."""
        try:
            result = self._request_with_retry(transport, _validate_url(url), MAX_ROBOTS_BYTES)
        except FetchError as error:
            if error.status is None:
                raise
            return error.status, "", b""
        return (200, "", result) if isinstance(result, bytes) else (302, result, b"")

    def _request_with_retry(
        self, transport: httpx.BaseTransport, url: httpx.URL, max_bytes: int
    ) -> bytes | str:
        """Send a request and retry once: the host may have just closed a keep-alive connection."""
        limiter = self._get_limiter(url)
        retried = False
        while limiter.wait_for_slot():
            try:
                result = _send_request(transport, url, max_bytes, limiter)
            except FetchError as error:
                if not error.transient:
                    limiter.record_response()
                    raise
                if retried:
                    limiter.record_failure(str(error))
                    raise
                retried = True
                self._stopped.wait(RETRY_SECONDS)
            else:
                limiter.record_response()
                return result
        raise FetchError(f"gave up on {limiter.name}", transient=True)


def _validate_url(url: httpx.URL) -> httpx.URL:
    """Reject the schemes, ports and percent-escaped host names that httpx accepts unchecked."""
    has_host = url.host and "%" not in url.host and 0 <= (url.port or 0) < 2**16
    if url.scheme not in ("http", "https") or not has_host:
        raise httpx.InvalidURL(str(url))
    return url


def _send_request(
    transport: httpx.BaseTransport, url: httpx.URL, max_bytes: int, limiter: HostRateLimiter
) -> bytes | str:
    """Send one GET request; return the body, or the redirect location as a string."""
    timeout = {"timeout": httpx.Timeout(TIMEOUT_SECONDS).as_dict()}
    request = httpx.Request("GET", url, headers=_HEADERS, extensions=timeout)
    try:
        with closing(transport.handle_request(request)) as response:
            status = response.status_code
            if response.is_success:
                return _read_body(response, max_bytes)
            if response.has_redirect_location:
                return response.headers["Location"]
            if status in (429, 503):
                retry_delay = parse_retry_after(response.headers.get("Retry-After", ""))
                limiter.pause_requests(
                    max(retry_delay, RETRY_SECONDS) if status == 429 else retry_delay
                )
            transient = status in _TRANSIENT_STATUSES or status >= 500
            raise FetchError(f"HTTP {status}", transient=transient, status=status)
    except httpx.TimeoutException as error:
        raise FetchError("timed out", transient=True) from error
    except httpx.ConnectError as error:
        raise FetchError(f"no connection ({error})", transient=True) from error
    except httpx.TransportError as error:
        raise FetchError("connection broken", transient=True) from error


def _read_body(response: httpx.Response, max_bytes: int) -> bytes:
    deadline = time.monotonic() + DEADLINE_SECONDS
    chunks = []
    size = 0
    for chunk in response.iter_raw():
        chunks.append(chunk)
        size += len(chunk)
        if size > max_bytes:
            break
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout(f"Reading the body exceeded {DEADLINE_SECONDS:g} s")
    return b"".join(chunks)
