"""The two exception types that commands report without a traceback."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class UserError(Exception):
    """Invalid input or options. The message gives the cause and the fix."""


class IncompleteError(Exception):
    """An operation stopped early and saved its partial results. The message says how to resume.

    `summary` is the function's return value for the completed part, or None if it has none yet.
    """

    def __init__(self, message: str, summary: object = None) -> None:
        super().__init__(message)
        self.summary = summary


def format_validation_error(error: "ValidationError") -> str:
    """Format the first three validation errors on one line, each prefixed with its key."""
    details = [(".".join(map(str, detail["loc"])), detail["msg"]) for detail in error.errors()[:3]]
    return "; ".join(f"{key}: {message}" if key else message for key, message in details)
