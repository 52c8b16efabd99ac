"""Run Label Studio until the parent process exits, for any reason.

This script runs in Label Studio's environment. The parent holds the write end of its stdin pipe.
"""

import os
import pkgutil
import threading
from importlib.metadata import entry_points
from importlib.util import find_spec


def _exit_on_eof(pipe_descriptor: int) -> None:
    os.read(pipe_descriptor, 1)
    os._exit(1)


if __name__ == "__main__":
    # On Windows, a blocking read on file descriptor 0 stalls the loading of some libraries.
    pipe_descriptor = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    threading.Thread(target=_exit_on_eof, args=(pipe_descriptor,), daemon=True).start()
    # django-environ imports pkgutil.find_loader, removed in Python 3.14, to test for a module.
    vars(pkgutil)["find_loader"] = find_spec
    entry_points(group="console_scripts")["label-studio"].load()()
