"""Connect to Label Studio, and translate its failures into user-facing errors."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
import orjson

from annotation.studio.server import ServerDirectory
from mtcom.errors import IncompleteError, UserError
from mtcom.workspace import Workspace

if TYPE_CHECKING:
    from label_studio_sdk import LabelStudio

TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Client:
    """`served_directory` is the embedded server's document root, or None for an external one."""

    url: str
    sdk: "LabelStudio"
    http: httpx.Client
    served_directory: Path | None

    def request(self, method: str, path: str, **options: Any) -> Any:
        """Send a request with the SDK's credentials but not its models, which are slow in bulk."""
        headers = self.sdk.get_auth_headers() | options.pop("headers", {})
        response = self.http.request(method, self.url + path, headers=headers, **options)
        return orjson.loads(response.raise_for_status().content or b"null")


def has_server(workspace: Workspace) -> bool:
    return bool(
        os.environ.get("LABEL_STUDIO_URL")
        or ServerDirectory.from_workspace(workspace).get_active_credentials()
    )


@contextmanager
def open_client(workspace: Workspace, command: str) -> Iterator[Client]:
    """Connect to the server at LABEL_STUDIO_URL if set, else to the workspace's embedded server.

    `command` is the command that the user should rerun after a transient failure.
    """
    from label_studio_sdk import LabelStudio
    from label_studio_sdk.core.api_error import ApiError

    url, token, served_directory = _resolve_server(workspace)
    try:
        timeout = httpx.Timeout(TIMEOUT_SECONDS, connect=15)
        with httpx.Client(timeout=timeout, trust_env=served_directory is None) as http:
            # The SDK's retries would repeat calls that the server had already executed.
            sdk = LabelStudio(base_url=url, api_key=token, httpx_client=http, max_retries=0)
            yield Client(url, sdk, http, served_directory)
    except ApiError as error:
        raise _create_http_error(url, error.status_code or 500, error.body, command) from error
    except httpx.HTTPStatusError as error:
        raise _create_http_error(
            url, error.response.status_code, error.response.text, command
        ) from error
    except httpx.TransportError as error:
        raise IncompleteError(
            f"No response from Label Studio at {url} ({error!r}). Run `{command}` again."
        ) from error
    except (httpx.InvalidURL, json.JSONDecodeError) as error:
        raise UserError(
            f"{url} does not respond like a Label Studio server. Check the URL."
        ) from error


def _resolve_server(workspace: Workspace) -> tuple[str, str, Path | None]:
    url = os.environ.get("LABEL_STUDIO_URL", "").strip().rstrip("/")
    token = os.environ.get("LABEL_STUDIO_API_KEY", "").strip()
    if url:
        if not url.startswith(("http://", "https://")):
            raise UserError(f"LABEL_STUDIO_URL is {url!r}. It must start with http:// or https://.")
        if not (token and token.isascii() and token.isprintable()):
            raise UserError("Set LABEL_STUDIO_API_KEY to a token from Label Studio's account page.")
        return url, token, None
    server_directory = ServerDirectory.from_workspace(workspace)
    if credentials := server_directory.get_active_credentials():
        return credentials.url, credentials.token, server_directory.served_directory
    raise UserError(
        "No Label Studio is running for this workspace. Start one in another terminal with "
        "`mtcom annotate serve`, or set LABEL_STUDIO_URL and LABEL_STUDIO_API_KEY."
    )


def _create_http_error(url: str, status_code: int, body: object, command: str) -> Exception:
    if status_code >= 500 or status_code in (408, 429):
        return IncompleteError(
            f"Label Studio at {url} returned HTTP {status_code}. Run `{command}` again."
        )
    hint = "Check LABEL_STUDIO_API_KEY." if status_code in (401, 403) else "Check LABEL_STUDIO_URL."
    body_excerpt = " ".join(str(body).split())[:300]
    return UserError(
        f"Label Studio at {url} returned HTTP {status_code}: {body_excerpt} "
        f"{hint * (status_code != 400)}"
    )
