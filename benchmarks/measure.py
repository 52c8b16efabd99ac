"""Measure a process tree's wall time and peak memory, and print Markdown tables."""

import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import psutil

MTCOM_EXECUTABLE = str(Path(sysconfig.get_path("scripts"), "mtcom"))
SHARED_DIRECTORY = Path(__file__).parent.parent.parent / "shared"


@dataclass(frozen=True, order=True)
class Measurement:
    seconds: float
    megabytes: float  # peak resident memory of the process tree, sampled every 50 ms


def measure_command(command: Sequence[object], env: Mapping[str, str] | None = None) -> Measurement:
    """Run `command` to completion and measure it. Raises SystemExit if its exit code is nonzero."""
    peak_bytes = 0
    with tempfile.TemporaryFile() as log_file:
        start = time.perf_counter()
        process = psutil.Popen(
            [str(argument) for argument in command], stdout=log_file, stderr=log_file, env=env
        )
        while process.poll() is None:
            with suppress(psutil.Error, subprocess.TimeoutExpired):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(
                    peak_bytes, sum(member.memory_info().rss for member in process_tree)
                )
                process.wait(0.05)
        seconds = time.perf_counter() - start
        if process.returncode:
            log_file.seek(0)
            raise SystemExit(
                f"{command} failed:\n{log_file.read().decode(errors='replace')[-3000:]}"
            )
    return Measurement(seconds, peak_bytes / 1e6)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in chain([header, ["---"] * len(header)], rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
