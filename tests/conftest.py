import json
import os
import shutil
import signal
import subprocess
import sysconfig
from pathlib import Path

import pytest
from hypothesis import settings

from mtcom.store.database import open_store
from mtcom.workspace import Workspace
from tests.offline import sitecustomize

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

# A background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["PYTHONPATH"] = str(Path(sitecustomize.__file__).parent)

ROOT = Path(__file__).parent.parent
MTCOM_EXECUTABLE = str(Path(sysconfig.get_path("scripts"), "mtcom"))


@pytest.fixture(scope="session")
def shared():
    """The directory of real data, which is not part of the project."""
    directory = ROOT.parent / "shared"
    if not (directory / "meituan").is_dir():
        pytest.skip("the real data in ../shared is absent")
    return directory


@pytest.fixture
def workspace(tmp_path):
    return Workspace(tmp_path / "workspace")


@pytest.fixture
def store(workspace):
    with open_store(workspace, create=True) as opened_store:
        yield opened_store


@pytest.fixture
def mtcom(workspace):
    """Run the installed command in the test's workspace, and check its exit status."""

    def run_command(*arguments, status=0):
        command = [MTCOM_EXECUTABLE, *map(str, arguments), "--workspace", str(workspace.root)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == status, result.stderr
        if "--json" in arguments and result.stdout:
            result.json = json.loads(result.stdout)
        return result

    return run_command


@pytest.fixture(scope="module")
def browser():
    """Chromium, restricted to loopback."""
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        yield playwright.chromium.launch(executable_path=chromium, args=offline)
