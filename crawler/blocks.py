"""Detect responses that block the crawler. Every check raises `BlockedError`."""

from typing import Any

from crawler.errors import BlockedError
from crawler.json_paths import find_value
from crawler.profile import BlockSignals


def check_status_block(status: int, location: str, signals: BlockSignals) -> None:
    if status in signals.statuses:
        raise BlockedError(f"HTTP {status}")
    for target in signals.redirects:
        if target in location:
            raise BlockedError(f"a redirect to {target}")


def check_json_block(document: Any, signals: BlockSignals) -> None:
    code = str(find_value(document, signals.code))
    if code in map(str, signals.codes):
        raise BlockedError(f"a captcha challenge, code {code}")


def check_text_block(body: bytes, signals: BlockSignals) -> None:
    """Check a body that is not page data; a review or a shop name may contain `signals.words`."""
    if not body.strip():
        raise BlockedError("an empty response")
    for word in signals.words:
        if any(word.encode(encoding) in body for encoding in ("utf-8", "gb18030")):
            raise BlockedError(f"a captcha page, {word}")
