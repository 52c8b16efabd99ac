"""The embedded Label Studio: a private server on loopback, with its data in the workspace."""

import logging
import os
import secrets
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import httpx
import orjson
from filelock import FileLock, Timeout
from pydantic import TypeAdapter, ValidationError

from annotation.studio.install import install_label_studio
from mtcom.atomic import atomic_write
from mtcom.errors import IncompleteError, UserError, format_validation_error
from mtcom.progress import show_status
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)

_LAUNCHER_PATH = Path(__file__).with_name("launcher.py")
_DEFAULT_PORT = 8080
_STARTUP_TIMEOUT_SECONDS = 600
_SETTINGS = {
    "DISABLE_SIGNUP_WITHOUT_LINK": "true",
    "COLLECT_ANALYTICS": "false",
    "LATEST_VERSION_CHECK": "false",
    "FEATURE_FLAGS_OFFLINE": "true",
    "SENTRY_DSN": "",
    "FRONTEND_SENTRY_DSN": "",
    "LOCAL_FILES_SERVING_ENABLED": "true",
    # Label Studio would otherwise read these from unprefixed variables meant for other programs.
    "DEBUG": "false",
    "HOST": "",
    "DJANGO_DB": "sqlite",
}


@dataclass(frozen=True)
class Credentials:
    url: str
    email: str
    password: str
    token: str


@dataclass(frozen=True)
class ServerHandle:
    """`credentials` is the path of the password file. `invite_url` is the sign-up link."""

    url: str
    email: str
    credentials: Path
    invite_url: str
    log: Path
    _process: subprocess.Popen[bytes] = field(repr=False)

    def wait(self) -> None:
        """Block until the server stops."""
        self._process.wait()


@dataclass(frozen=True)
class ServerDirectory:
    """The embedded server's directory, readable only by its owner."""

    root: Path

    @classmethod
    def from_workspace(cls, workspace: Workspace) -> "ServerDirectory":
        return cls(workspace.root.absolute() / "label-studio")

    @property
    def credentials_path(self) -> Path:
        return self.root / "credentials.json"

    @property
    def snapshot_directory(self) -> Path:
        """Holds the files of export snapshots, in a subdirectory per project id."""
        return self.root / "data" / "media" / "export"

    @property
    def served_directory(self) -> Path:
        """The document root of the files that signed-in annotators can access."""
        return self.root / "served"

    def create_lock(self) -> FileLock:
        """Return the file lock that `serve` holds while the server runs."""
        return FileLock(self.root / "serve.lock")

    def get_active_credentials(self) -> Credentials | None:
        """Return None if the server is not running, since another program may have its port."""
        if not self.credentials_path.exists():
            return None
        with suppress(Timeout), self.create_lock().acquire(timeout=0):
            return None
        return self.read_credentials()

    def read_credentials(self) -> Credentials:
        try:
            return TypeAdapter(Credentials).validate_json(self.credentials_path.read_bytes())
        except ValidationError as error:
            raise UserError(
                f"{self.credentials_path} is invalid ({format_validation_error(error)}). Fix it."
            ) from None


@contextmanager
def serve(*, port: int | None = None, workspace: StrPath | None = None) -> Iterator[ServerHandle]:
    """Run Label Studio until the context exits, on `port`, or else on 8080 or any free port."""
    server_directory = ServerDirectory.from_workspace(Workspace.from_path(workspace))
    server_directory.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        lock = server_directory.create_lock().acquire(timeout=1)
    except Timeout:
        active_credentials = server_directory.get_active_credentials()
        url_suffix = f" at {active_credentials.url}" if active_credentials else ""
        raise UserError(f"This workspace's Label Studio is already running{url_suffix}.") from None
    with lock:
        python = install_label_studio()
        port = _find_free_port(port)
        credentials = _save_credentials(server_directory, f"http://127.0.0.1:{port}")
        log_path = server_directory.root / "server.log"
        logger.info("Starting Label Studio, which takes half a minute the first time")
        command = [
            python,
            "-P",
            _LAUNCHER_PATH,
            "start",
            "--no-browser",
            "--enable-legacy-api-token",
        ]
        with (
            log_path.open("wb") as log_file,
            subprocess.Popen(
                [*map(str, command), "--internal-host", "127.0.0.1", "--port", str(port)],
                env=_build_environment(server_directory, credentials),
                cwd=server_directory.root,
                stdin=subprocess.PIPE,
                stdout=log_file,
                stderr=subprocess.STDOUT,
            ) as process,
        ):
            try:
                with show_status("Starting Label Studio"):
                    invite_url = credentials.url + _wait_for_invite_path(
                        process, credentials, log_path
                    )
                yield ServerHandle(
                    credentials.url,
                    credentials.email,
                    server_directory.credentials_path,
                    invite_url,
                    log_path,
                    process,
                )
            finally:
                process.terminate()
                process.wait()


def _find_free_port(requested_port: int | None) -> int:
    """Probe for a free port, since Label Studio switches from a busy one and only logs it."""
    for port in (_DEFAULT_PORT, 0) if requested_port is None else (requested_port,):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    raise UserError(f"Port {requested_port} is in use. Choose another with --port, or omit --port.")


def _save_credentials(server_directory: ServerDirectory, url: str) -> Credentials:
    if server_directory.credentials_path.exists():
        credentials = replace(server_directory.read_credentials(), url=url)
    else:
        password, token = secrets.token_urlsafe(12), secrets.token_hex(20)
        credentials = Credentials(url, "admin@example.com", password, token)
    with atomic_write(server_directory.credentials_path) as path:
        path.touch(mode=0o600)
        path.write_bytes(orjson.dumps(asdict(credentials), option=orjson.OPT_INDENT_2))
    return credentials


def _build_environment(
    server_directory: ServerDirectory, credentials: Credentials
) -> dict[str, str]:
    """Build the server's environment, which carries the secrets: other users can read argv."""
    for directory in (server_directory.root / "data", server_directory.served_directory):
        directory.mkdir(exist_ok=True)
    settings = _SETTINGS | {
        "BASE_DATA_DIR": str(server_directory.root / "data"),
        "LOCAL_FILES_DOCUMENT_ROOT": str(server_directory.served_directory),
        "USERNAME": credentials.email,
        "PASSWORD": credentials.password,
        "USER_TOKEN": credentials.token,
    }
    excluded_prefixes = ("LABEL_STUDIO_", "PYTHONPATH")
    return (
        {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(excluded_prefixes)
        }
        | {f"LABEL_STUDIO_{name}": value for name, value in settings.items()}
        | {
            f"XDG_{kind}_HOME": str(server_directory.root / "data")
            for kind in ("CONFIG", "DATA", "CACHE")
        }
        | {"PYTHONUTF8": "1"}
    )


def _wait_for_invite_path(
    process: subprocess.Popen[bytes], credentials: Credentials, log_path: Path
) -> str:
    """Poll until the server accepts `credentials.token`, and return its sign-up path."""
    deadline = time.monotonic() + _STARTUP_TIMEOUT_SECONDS
    headers = {"Authorization": f"Token {credentials.token}"}
    with httpx.Client(base_url=credentials.url, headers=headers, trust_env=False) as http:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                response = http.get("/api/invite", timeout=60)
            except httpx.TransportError:
                time.sleep(0.25)
                continue
            if response.is_success:
                return str(response.json()["invite_url"])
            raise UserError(
                f"Label Studio returned HTTP {response.status_code} for the token in "
                f"credentials.json in {log_path.parent}. Put the token from its account page there."
            )
    raise IncompleteError(
        f"Label Studio did not start. See {log_path}, then run `mtcom annotate serve` again."
    )
