import os
import subprocess
import sys

from tests.conftest import ROOT


def test_server_exits_when_parent_process_exits(tmp_path):
    """Uses a stub server. Closing stdin simulates a killed parent, whose pipe is also closed."""
    (tmp_path / "stub.py").write_bytes(b"import time\ndef main(): print('up'); time.sleep(60)")
    (metadata := tmp_path / "stub-1.dist-info").mkdir()
    (metadata / "METADATA").write_bytes(b"Name: stub")
    (metadata / "entry_points.txt").write_bytes(b"[console_scripts]\nlabel-studio = stub:main")
    with subprocess.Popen(
        [sys.executable, "-uP", ROOT / "annotation/studio/launcher.py"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as server:
        assert server.stdout.readline().strip() == b"up"
        assert server.poll() is None
        server.stdin.close()
        assert server.wait(30) == 1
