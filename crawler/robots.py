"""robots.txt as in RFC 9309, for pages and photos. The caller sends the requests."""

import zlib
from urllib.parse import urljoin, urlsplit

from protego import Protego

from crawler.headers import USER_AGENT

MAX_ROBOTS_BYTES = 512_000  # section 2.5
MAX_ROBOTS_REDIRECTS = 10  # section 2.3.1.2 requires at least 5

_GZIP_MAGIC = b"\x1f\x8b"
_TRANSIENT_STATUSES = (408, 425, 429)


class RobotsUnreachableError(Exception):
    """The rules are unknown, so no URL of the origin may be requested."""


class RobotsTxt:
    """One origin's rules. Request `next_url` and call `add_response` until `next_url` is None."""

    def __init__(self, origin: str) -> None:
        self.next_url: str | None = f"{origin}/robots.txt"
        self._redirect_count = 0
        self._rules = Protego.parse("User-agent: *\nDisallow: /")

    def add_response(self, status: int, location: str = "", body: bytes = b"") -> None:
        """Follow a redirect to any origin, parse a 2xx `body`, or allow every URL after a 4xx."""
        if 300 <= status < 400 and location:
            self._follow_redirect(location)
        elif 200 <= status < 300:
            self._rules, self.next_url = Protego.parse(_decode_body(body)), None
        elif 400 <= status < 500 and status not in _TRANSIENT_STATUSES:
            self._rules, self.next_url = Protego.parse(""), None
        else:
            raise RobotsUnreachableError(f"HTTP {status}")

    def allows_url(self, url: str) -> bool:
        return self._rules.can_fetch(url, USER_AGENT)

    @property
    def crawl_delay(self) -> float:
        return self._rules.crawl_delay(USER_AGENT) or 0

    def _follow_redirect(self, location: str) -> None:
        self._redirect_count += 1
        if self._redirect_count > MAX_ROBOTS_REDIRECTS:
            raise RobotsUnreachableError("too many redirects")
        try:
            url = urlsplit(urljoin(self.next_url or "", location))
            is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise RobotsUnreachableError("a redirect to an invalid URL")
        self.next_url = url.geturl()


def _decode_body(body: bytes) -> str:
    if body.startswith(_GZIP_MAGIC):
        try:
            body = zlib.decompressobj(wbits=31).decompress(body, MAX_ROBOTS_BYTES)
        except zlib.error as error:
            raise RobotsUnreachableError("corrupt gzip data") from error
    return body[:MAX_ROBOTS_BYTES].decode("utf-8-sig", "replace")
