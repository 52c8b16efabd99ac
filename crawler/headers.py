"""HTTP header handling shared by the crawler and the photo downloader."""

import time
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from importlib.metadata import version

USER_AGENT = f"mtcom/{version('mtcom')}"


def parse_retry_after(value: str) -> float:
    """Return the delay in seconds for a Retry-After `value`, given as seconds or as a date."""
    with suppress(ValueError):
        return max(0, float(value))
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(value)  # an asctime date has no zone, and is in UTC
        return max(0, date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time())
    return 0
