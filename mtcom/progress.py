"""Progress reporting on stderr: bars on a terminal, periodic log lines otherwise."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

logger = logging.getLogger(__name__)

stderr = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

FIRST_LOG_DELAY_SECONDS = 2.0
LOG_INTERVAL_SECONDS = 30.0
EPOCH_LOG_INTERVAL_SECONDS = 600.0  # epochs log their results, so only long ones log progress


@contextmanager
def show_progress(log_seconds: float | None = None) -> Iterator[Progress]:
    """Yield a Rich `Progress` whose bars are cleared when the block exits.

    `log_seconds` overrides the default intervals between log lines when stderr is not a terminal.
    """
    bars = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TimeRemainingColumn(),
        console=stderr,
        transient=True,
        disable=not stderr.is_terminal,
        auto_refresh=stderr.is_terminal,  # if true, `track` would count only when displayed
    )
    stop_event = threading.Event()
    if bars.disable:
        threading.Thread(
            target=_log_progress, args=(stop_event, bars, log_seconds), daemon=True
        ).start()
    try:
        with bars:
            yield bars
    finally:
        stop_event.set()


@contextmanager
def show_status(description: str) -> Iterator[None]:
    """Show an indeterminate progress bar labelled `description` while the block runs."""
    with show_progress() as bars:
        bars.add_task(description, total=None)
        yield


def _log_progress(stop_event: threading.Event, bars: Progress, log_seconds: float | None) -> None:
    interval = log_seconds or FIRST_LOG_DELAY_SECONDS
    while not stop_event.wait(interval):
        for task in bars.tasks:
            completed = f"{task.completed:,.0f}" if task.completed or task.total else "in progress"
            total = f" of {task.total:,.0f}" if task.total else ""
            logger.info("%s: %s%s", task.description.replace("\n", ", "), completed, total)
        interval = log_seconds or LOG_INTERVAL_SECONDS
