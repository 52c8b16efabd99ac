"""Read the responses in a browser's HAR file."""

import base64
import binascii
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mtcom.errors import UserError


@dataclass(frozen=True)
class HarEntry:
    """One request and its response, without headers.

    `parameters` merges the query string and the posted form. `source` names the file and
    entry in error messages. `location` is the redirect target.
    """

    source: str
    url: str
    parameters: dict[str, str]
    status: int
    location: str
    text: str
    is_base64: bool

    @property
    def body(self) -> bytes:
        if not self.is_base64:
            return self.text.encode(errors="surrogatepass")
        try:
            return base64.b64decode(self.text)
        except (binascii.Error, ValueError) as error:
            raise UserError(f"{self.source}: the body is not base64. Save it again.") from error


def is_har(document: Any) -> bool:
    log = document.get("log") if isinstance(document, dict) else None
    return isinstance(log, dict) and bool(log.keys() & {"entries", "creator", "pages"})


def read_har(document: Any, path: Path) -> Iterator[HarEntry]:
    entries = document["log"].get("entries") if is_har(document) else None
    if not isinstance(entries, list):
        raise UserError(f"{path} is not a HAR file: it has no log.entries. Save it again.")
    for entry_number, entry in enumerate(entries, 1):
        source = f"{path}, entry {entry_number}"
        try:
            yield _parse_entry(entry["request"], entry.get("response") or {}, source)
        except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
            raise UserError(
                f"{source}: expected a request with its url, and a response with a numeric "
                "status. Save the HAR again."
            ) from error


def _parse_entry(request: Any, response: Any, source: str) -> HarEntry:
    post_data, content = request.get("postData") or {}, response.get("content") or {}
    # The lists have the lowest precedence: some browsers leave their values percent-encoded.
    parameter_list = (request.get("queryString") or []) + (post_data.get("params") or [])
    parameters = {
        parameter["name"]: str(parameter.get("value", "")) for parameter in parameter_list
    }
    parameters.update(parse_qsl(post_data.get("text") or ""))
    parameters.update(parse_qsl(urlsplit(request["url"].strip()).query))
    return HarEntry(
        source=source,
        url=request["url"],
        parameters=parameters,
        status=int(response.get("status", 200) or 0),
        location=str(response.get("redirectURL") or ""),
        text=str(content.get("text") or ""),
        is_base64=content.get("encoding") == "base64",
    )
