"""Parse a browser's Netscape cookies.txt file.

The standard library's parser includes an invalid line, with the cookie value, in its error, and
treats session cookies as expired.
"""

import re
import time
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from mtcom.errors import UserError
from mtcom.limits import check_file
from mtcom.readers.text import iter_numbered_lines

_MAX_FILE_MEGABYTES = 20
_COOKIE_PATTERN = re.compile(
    r"(?:#HttpOnly_)?([^\t]+)\t(TRUE|FALSE)\t([^\t]*)\t(TRUE|FALSE)\t(-?\d+(?:\.\d+)?|)"
    r"\t([^\t]*)\t?(.*)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Cookie:
    domain: str
    include_subdomains: bool
    path: str
    secure: bool
    pair: str = field(repr=False)


def read_cookies(path: Path) -> list[Cookie]:
    """Return the unexpired cookies in `path`."""
    cookies = []
    check_file(path, _MAX_FILE_MEGABYTES, "Export only this site's cookies.")
    for line_number, line in iter_numbered_lines(path):
        if line.startswith("#") and not line.startswith("#HttpOnly_"):
            continue
        if (
            not (match := _COOKIE_PATTERN.fullmatch(line))
            or not (match[6] + match[7]).isprintable()
        ):
            raise UserError(
                f"{path}, line {line_number}: expected a cookie as seven tab-separated fields: "
                "domain, TRUE or FALSE, path, TRUE or FALSE, expiry in seconds, name and value. "
                "Export the cookies from the browser in the Netscape cookies.txt format, as UTF-8."
            )
        domain, include_subdomains, cookie_path, secure, expiry, name, value = match.groups()
        if not 0 < float(expiry or 0) < time.time():
            cookies.append(
                Cookie(
                    domain.lower().lstrip("."),
                    include_subdomains.upper() == "TRUE" or domain.startswith("."),
                    cookie_path.rstrip("/") + "/",
                    secure.upper() == "TRUE",
                    f"{name}={value}",
                )
            )
    return cookies


def build_cookie_header(cookies: list[Cookie], url: str) -> str:
    """Return the `Cookie` header value that a browser with `cookies` would send to `url`."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    return "; ".join(
        cookie.pair
        for cookie in cookies
        if (
            host == cookie.domain
            or (cookie.include_subdomains and host.endswith("." + cookie.domain))
        )
        and (parts.path + "/").startswith(cookie.path)
        and (parts.scheme == "https" or not cookie.secure)
    )
