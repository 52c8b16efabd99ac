"""Install Label Studio into a separate environment, since its pins conflict with mtcom's."""

import logging
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path
from uv import find_uv_bin

from mtcom.errors import IncompleteError
from mtcom.progress import show_status

logger = logging.getLogger(__name__)

VERSION = "1.23.2"
# Label Studio's pins select a NumPy that has no wheel for Python 3.14.
_OVERRIDES = "numpy>=2.3\n"


def is_installed() -> bool:
    return (_get_environment_directory() / "installed").exists()


def install_label_studio() -> Path:
    """Return the Python executable with Label Studio, installing into the cache on first use."""
    environment_directory = _get_environment_directory()
    python = Path(
        sysconfig.get_path("scripts", "venv", {"base": str(environment_directory)}), "python"
    )
    environment_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{environment_directory}.lock"):
        if not is_installed():
            logger.info(
                "Installing Label Studio %s (1 GB, once) into %s", VERSION, environment_directory
            )
            environment_directory.mkdir(exist_ok=True)
            _run_uv(
                environment_directory,
                "venv",
                "--allow-existing",
                "--python",
                sys.executable,
                environment_directory,
            )
            (environment_directory / "overrides.txt").write_text(_OVERRIDES, encoding="utf-8")
            options = [
                "--python",
                str(python),
                "--overrides",
                "overrides.txt",
                "--compile-bytecode",
            ]
            _run_uv(environment_directory, "pip", "install", *options, f"label-studio=={VERSION}")
            (environment_directory / "installed").touch()
    return python


def _get_environment_directory() -> Path:
    cache_directory = os.environ.get("MTCOM_CACHE") or user_cache_path("mtcom")
    return (
        Path(cache_directory).absolute()
        / f"label-studio-{VERSION}-py{sysconfig.get_python_version()}"
    )


def _run_uv(directory: Path, *arguments: str | Path) -> None:
    """Run uv in `directory`, so that it ignores the project in the user's working directory."""
    command = [find_uv_bin(), *arguments]
    with show_status("Installing Label Studio"):
        result = subprocess.run(command, cwd=directory, capture_output=True, check=False)
    if result.returncode:
        output = (result.stdout + result.stderr).decode(errors="replace").splitlines()
        raise IncompleteError(
            "Label Studio could not be installed. Run `mtcom annotate serve` again once this is "
            "fixed:\n" + "\n".join(output[-5:])
        )


if __name__ == "__main__":
    print(install_label_studio())
