"""Completion, the version and Ctrl-C, through the installed command."""

import os
import signal
import subprocess
import time
from importlib.metadata import version

import pytest

import mtcom
from testkit.files import write_file
from testkit.stores import make_text
from tests.conftest import MTCOM_EXECUTABLE


def test_the_version_is_printed():
    assert subprocess.check_output([MTCOM_EXECUTABLE, "--version"]).decode().split()[1] == version(
        "mtcom"
    )


@pytest.mark.parametrize(
    ("command_line", "expected"),
    [("annotate p", ["push"]), ("build --labels ", ["evidence", "paper"])],
)
def test_bash_completes_commands_and_choices(command_line, expected):
    completion_variables = {
        "COMP_WORDS": f"mtcom {command_line}",
        "COMP_CWORD": str(command_line.count(" ") + 1),
    }
    environment = os.environ | completion_variables | {"_MTCOM_COMPLETE": "complete_bash"}
    assert subprocess.check_output([MTCOM_EXECUTABLE], env=environment).decode().split() == expected


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_interrupted_build_preserves_the_previous_dataset(workspace, tmp_path):
    rows = [["评论"], *([f"{make_text(index % 50, 150)}{index}"] for index in range(20_000))]
    mtcom.import_files(write_file(tmp_path / "reviews.csv", rows), workspace=workspace.root)
    previous_manifest = mtcom.build_dataset(
        balance=20, min_photos=0, workspace=workspace.root
    ).manifest
    previous_paths = sorted(workspace.dataset.rglob("*"))
    command = [MTCOM_EXECUTABLE, "build", "--min-photos", "0", "--workspace", workspace.root]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not any(workspace.dataset.glob(".*/new/data")):
            time.sleep(0.002)
        process.send_signal(signal.SIGINT)
        assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert mtcom.open_dataset(workspace.dataset).manifest == previous_manifest
    assert sorted(workspace.dataset.rglob("*")) == previous_paths
