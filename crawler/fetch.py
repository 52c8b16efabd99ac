"""Fetch pages with rate limiting. Transient errors are retried; blocks never are."""

import asyncio
import logging
import re
import socket
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from urllib.parse import urljoin, urlsplit

from scrapy import Request
from scrapy.http import Response

from crawler.blocks import check_status_block
from crawler.cookies import Cookie, build_cookie_header
from crawler.errors import BlockedError, NotFoundError, PageError, StoppedError, TransientError
from crawler.headers import USER_AGENT, parse_retry_after
from crawler.pages import decode_response
from crawler.robots import RobotsTxt, RobotsUnreachableError
from crawler.site import Site, get_origin

logger = logging.getLogger(__name__)


MAX_ATTEMPTS = 5
MIN_BACKOFF_SECONDS = 0.25
MAX_RETRY_AFTER_SECONDS = 300
_MAX_REDIRECTS = 5
_ESCAPED_URL_PATTERN = re.compile(r"[\w:/?&=%.+-]+", re.ASCII)


class Fetcher:
    """Apply the retry, redirect and rate-limit policies around Scrapy's downloader.

    Scrapy's retry and redirect middlewares cannot detect a block in a response body, or delay all
    requests for a Retry-After header.
    """

    def __init__(self, site: Site, delay: float, cookies: list[Cookie]) -> None:
        self._site = site
        self._origins = site.origins
        self._delay = delay
        self._cookies = cookies
        self._robots: dict[str, RobotsTxt] = {}
        self._robots_lock = asyncio.Lock()
        self._next_request_time = 0.0
        self._stop_error: StoppedError | None = None

    async def fetch_page[Page](self, url: str, parse: Callable[[bytes], Page]) -> Page:
        """Fetch `url` and return `parse(body)`. `parse` may raise `TransientError` to retry."""
        try:
            async with self._robots_lock:
                if self._stop_error:
                    raise self._stop_error
                if not self._robots:
                    await self._read_robots()
            return await self._fetch_with_retry(
                url, lambda response: parse(self._get_body(response)), self._follow_redirects
            )
        except StoppedError as error:
            self._stop_error = error
            raise

    async def _read_robots(self) -> None:
        for origin in sorted(self._origins):
            robots = self._robots[origin] = RobotsTxt(origin)
            try:
                while url := robots.next_url:
                    await asyncio.to_thread(_check_redirect_host, origin, url)
                    response = await self._fetch_with_retry(
                        url, _check_transient_status, self._send_request
                    )
                    location = _get_header(response, "Location")
                    robots.add_response(response.status, location, response.body)
            except (PageError, RobotsUnreachableError) as error:
                raise StoppedError(f"Could not read {origin}/robots.txt: {error}.") from error
            if robots.crawl_delay > self._delay:
                logger.info("robots.txt requires %g seconds between requests", robots.crawl_delay)
                self._delay = robots.crawl_delay
                self._delay_requests(robots.crawl_delay)

    async def _fetch_with_retry[Page](
        self,
        url: str,
        parse: Callable[[Response], Page],
        send: Callable[[str], Awaitable[Response]],
    ) -> Page:
        attempt = 1
        while True:
            response = None
            try:
                return parse(response := await send(url))
            except TransientError as error:
                backoff = max(self._delay, MIN_BACKOFF_SECONDS) * 2 ** (attempt - 1)
                retry_after_delay = (
                    parse_retry_after(_get_header(response, "Retry-After")) if response else 0
                )
                is_rate_limited = bool(retry_after_delay) or (
                    response is not None and response.status == 429
                )
                if is_rate_limited and (
                    attempt == MAX_ATTEMPTS or retry_after_delay > MAX_RETRY_AFTER_SECONDS
                ):
                    detail = (
                        f", Retry-After {retry_after_delay:.0f} seconds"
                        if retry_after_delay
                        else ""
                    )
                    raise StoppedError(
                        f"The site is rate limiting requests ({error}{detail}). "
                        "Wait, and raise --delay."
                    ) from error
                if attempt == MAX_ATTEMPTS:
                    raise PageError(f"{error}, {MAX_ATTEMPTS} times") from error
                backoff = max(backoff, retry_after_delay)
                logger.info("%s: %s. Retrying in %.3g s", urlsplit(url).path, error, backoff)
                if is_rate_limited:
                    self._delay_requests(backoff)
            await asyncio.sleep(backoff)
            attempt += 1

    async def _follow_redirects(self, url: str) -> Response:
        """Fetch `url`, following only redirects that stay on the site and are not blocks."""
        for _ in range(_MAX_REDIRECTS):
            if not self._robots[get_origin(url)].allows_url(url):
                raise PageError(f"the site's robots.txt forbids {urlsplit(url).path}")
            response = await self._send_request(url)
            if not (location := _get_redirect_url(response)):
                break
            url = location
            is_blocked = any(target in url for target in self._site.profile.blocks.redirects)
            if is_blocked or get_origin(url) not in self._origins:
                break
        return response

    async def _send_request(self, url: str) -> Response:
        while (remaining_seconds := self._next_request_time - time.monotonic()) > 0:
            await asyncio.sleep(remaining_seconds)
        if self._stop_error:
            raise self._stop_error
        self._delay_requests(self._delay)
        headers = {"User-Agent": USER_AGENT, "Accept": "*/*"}
        may_send_cookies = self._cookies and get_origin(url) in self._origins
        if may_send_cookies and (cookies := build_cookie_header(self._cookies, url)):
            headers["Cookie"] = cookies
        is_escaped = bool(_ESCAPED_URL_PATTERN.fullmatch(url))  # lets Scrapy skip a slow check
        try:
            return await Request(url, headers=headers, meta={"verbatim_url": is_escaped})
        except Exception as error:  # Scrapy's download errors share no base class
            raise TransientError(_describe_error(error)) from error

    def _delay_requests(self, seconds: float) -> None:
        self._next_request_time = max(self._next_request_time, time.monotonic() + seconds)

    def _get_body(self, response: Response) -> bytes:
        if response.status == 200:
            return response.body
        location = _get_redirect_url(response)
        check_status_block(response.status, location, self._site.profile.blocks)
        if location:
            raise BlockedError(f"a redirect to {urlsplit(location).hostname}, not followed")
        if response.body.strip():
            with suppress(TransientError):
                decode_response(response.body, self._site.profile)  # detects blocks at any status
        _check_transient_status(response)
        raise (NotFoundError if response.status in (404, 410) else PageError)(
            f"HTTP {response.status}"
        )


def _check_redirect_host(origin: str, url: str) -> None:
    """Refuse a redirect from a public `origin` to a `url` at a private address."""
    origin_host, host = urlsplit(origin).hostname, urlsplit(url).hostname
    if host != origin_host and _is_private_host(host) and not _is_private_host(origin_host):
        raise PageError(f"a redirect to the private host {host}")


def _is_private_host(host: str | None) -> bool:
    from crawler.photos.guard import is_public  # slow: imports httpx

    with suppress(OSError, UnicodeError):  # a proxy may still resolve the name
        return not all(is_public(str(info[4][0])) for info in socket.getaddrinfo(host, None))
    return False


def _check_transient_status(response: Response) -> Response:
    if response.status >= 500 or response.status in (408, 429):
        raise TransientError(f"HTTP {response.status}")
    return response


def _get_header(response: Response, name: str) -> str:
    return (response.headers.get(name) or b"").decode(errors="replace").strip()


def _get_redirect_url(response: Response) -> str:
    if not 300 <= response.status < 400 or not (target := _get_header(response, "Location")):
        return ""
    try:
        return urljoin(response.url, target)
    except ValueError as error:
        raise PageError("a redirect to an invalid URL") from error


def _describe_error(error: Exception) -> str:
    """Describe `error` by its type only, since its message can contain request headers."""
    name = type(error).__name__
    return {
        "DownloadTimeoutError": "the request timed out",
        "DownloadConnectionRefusedError": "could not connect",
        "CannotResolveHostError": "the host name could not be resolved",
        "DownloadCancelledError": "the response is too large",
    }.get(name, f"the connection failed ({name})")
