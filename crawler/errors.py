"""Crawl errors, by scope: one page or the entire crawl."""


class PageError(Exception):
    """A page is unusable. The crawl continues with the next shop."""


class TransientError(PageError):
    """Transient error; the request can be retried."""


class SchemaMismatchError(PageError):
    """The page does not match the schema in the site profile."""


class NotFoundError(PageError):
    """The page does not exist (HTTP 404 or 410)."""


class StoppedError(Exception):
    """No further request may be sent."""


class BlockedError(StoppedError):
    """The site blocked the request. The message names the block signal."""
