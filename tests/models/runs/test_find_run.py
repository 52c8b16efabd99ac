import json
import shutil

import pytest

from models.builtin import BUILTIN_DIRECTORY
from models.runs.storage import RECORD, WEIGHTS, find_run
from mtcom import UserError


def create_run(workspace, name, started_at):
    directory = workspace.runs / name
    directory.mkdir(parents=True)
    record = json.loads((BUILTIN_DIRECTORY / RECORD).read_bytes()) | {"started_at": started_at}
    (directory / RECORD).write_text(json.dumps(record), "utf-8")
    (directory / WEIGHTS).touch()
    return directory


def test_name_of_an_older_run_warns_about_the_newest(workspace, caplog):
    for name, started_at in (("aesal-2", 3), ("aesal-3", 2), ("aesal", 1), ("damaged", 4)):
        create_run(workspace, name, started_at)
    (workspace.runs / "damaged" / RECORD).write_bytes(b"{")
    find_run("aesal-2", workspace)
    find_run(workspace.runs / "aesal", workspace)
    find_run("aesal", workspace, warn_if_outdated=False)
    assert not caplog.messages
    assert find_run("aesal", workspace) == workspace.runs / "aesal"
    assert caplog.messages == ["Using the run aesal, but aesal-2 is a newer run of aesal."]


def test_builtin_is_the_bundled_model_unless_a_run_has_that_name(workspace, caplog):
    directory = create_run(workspace, "builtin", 1)
    assert find_run("builtin", workspace) == directory
    assert "not the bundled model" in caplog.text
    shutil.rmtree(workspace.root)
    assert find_run("builtin", workspace) == BUILTIN_DIRECTORY
    with pytest.raises(UserError, match="The bundled model is `builtin`"):
        find_run("bundled", workspace)
