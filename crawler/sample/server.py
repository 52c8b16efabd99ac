"""An HTTP server on a loopback port that delegates each request to a function."""

import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from mtcom.errors import UserError


@dataclass(frozen=True)
class SiteRequest:
    origin: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]


@dataclass(frozen=True)
class SiteResponse:
    body: bytes = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class _Server(ThreadingTCPServer):
    """`HTTPServer` would resolve the hostname, which fails on Windows for a Chinese name."""

    allow_reuse_address = sys.platform != "win32"  # on Windows it would bind a port in use
    daemon_threads = True
    request_queue_size = 128
    respond: Callable[[SiteRequest], SiteResponse]
    origin: str

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # a client may disconnect at any time
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        response = self.server.respond(
            SiteRequest(self.server.origin, url.path, query, dict(self.headers))
        )
        self.send_response(response.status)
        for name, value in {"Content-Length": str(len(response.body)), **response.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(response.body)

    def log_message(self, format: str, *args: Any) -> None:
        pass


@contextmanager
def serve_http(respond: Callable[[SiteRequest], SiteResponse], port: int = 0) -> Iterator[str]:
    """Serve `respond` and yield the base URL. With `port=0`, the OS chooses the port."""
    try:
        server = _Server(("127.0.0.1", port), _Handler)
    except (OSError, OverflowError) as error:
        raise UserError(f"Cannot listen on port {port}: {error}. Choose another.") from error
    with server:
        server.respond, server.origin = respond, f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.origin
        finally:
            server.shutdown()
