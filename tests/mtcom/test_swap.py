import subprocess
import sys

import pytest

from mtcom import UserError
from mtcom.swap import atomic_swap, finish_swap

OLD = {"list": "old", "data/a": "old", "data/stale": "old"}
NEW = {"list": "new", "data/a": "new", "data/b": "new"}

# Exits without cleanup just before the file-system operation with index `argv[2]`.
KILLED_SWAP = f"""
import os, sys
from pathlib import Path
import mtcom.swap

steps = iter(range(int(sys.argv[2])))
def exit_at_step(event, _):
    if event in ("os.rename", "os.remove", "os.rmdir") and next(steps, None) is None:
        os._exit(9)
sys.addaudithook(exit_at_step)
with mtcom.swap.{atomic_swap.__name__}(Path(sys.argv[1]), lambda: {list(OLD)}) as staging:
    (staging / "data").mkdir()
    for name, text in {NEW}.items():
        (staging / name).write_text(text)
"""


def read_visible_files(directory):
    paths = {path.relative_to(directory).as_posix(): path for path in directory.rglob("*")}
    return {
        name: path.read_text() for name, path in paths.items() if path.is_file() and name[0] != "."
    }


def test_kill_at_any_step_leaves_all_old_or_all_new_files(tmp_path):
    outcomes = []
    for step in range(100):
        directory = tmp_path / str(step)
        (directory / "data").mkdir(parents=True)
        for name, text in (OLD | {"data/unmanaged": "unmanaged"}).items():
            (directory / name).write_text(text)
        command = [sys.executable, "-c", KILLED_SWAP, directory, str(step)]
        exit_code = subprocess.run(command, check=False).returncode
        finish_swap(directory)
        files = read_visible_files(directory)
        assert files.pop("data/unmanaged") == "unmanaged"
        outcomes.append([OLD, NEW].index(files))
        if exit_code != 9:
            break
    assert exit_code == 0
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_concurrent_writer_is_rejected(tmp_path):
    with (
        atomic_swap(tmp_path, list),
        pytest.raises(UserError, match="Another command"),
        atomic_swap(tmp_path, list),
    ):
        pass
