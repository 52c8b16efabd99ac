"""The CLI entry point. Commands import their packages lazily to reduce start-up time."""

import atexit
import errno
import gc
import io
import logging
import sys
from typing import Annotated, NoReturn

import typer

from cli import (
    annotate,
    audit,
    build,
    compare,
    crawl,
    demo,
    evaluate,
    export,
    importing,
    label,
    photos,
    predict,
    report,
    status,
    tags,
    train,
)
from mtcom.errors import IncompleteError, UserError

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command("demo")(demo.run_demo_command)
app.command("crawl")(crawl.crawl_site)
app.command("import")(importing.import_files)
app.command("photos")(photos.fetch_photos)
app.command("status")(status.show_workspace_status)
app.command("tags")(tags.show_tags)
app.command("label")(label.label_store)
app.command("build")(build.build_dataset)
app.command("export")(export.export_dataset)
app.command("report")(report.generate_report)
app.add_typer(annotate.app, name="annotate")
app.command("train")(train.train_model)
app.command("evaluate")(evaluate.evaluate_run)
app.command("compare")(compare.compare_runs)
app.command("audit")(audit.audit_labels)
app.command("predict")(predict.predict_reviews)


def _print_version(requested: bool) -> None:
    if requested:
        from importlib.metadata import version

        typer.echo(f"mtcom {version('mtcom')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn restaurant reviews into an aspect-sentiment dataset, and train models on it."""


class _StderrHandler(logging.Handler):
    """Resolves `sys.stderr` for each record, so that messages appear above a live progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def _skip_final_collection() -> None:
    """Skip the garbage collection at exit, unless Triton would report its objects as leaked."""
    if "triton" not in sys.modules:
        gc.freeze()


def main() -> None:
    gc.set_threshold(100_000)  # commands allocate millions of short-lived rows, with few cycles
    atexit.register(_skip_final_collection)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # an emoji on a GBK console
    for package in ("mtcom", "crawler", "annotation", "models", "cli"):
        logger = logging.getLogger(package)
        logger.setLevel(logging.INFO)
        logger.addHandler(_StderrHandler())
        logger.propagate = False
    try:
        app()
    except UserError as error:
        _exit_with_error(f"Error: {error}", 2)
    except IncompleteError as error:
        _exit_with_error(f"Incomplete: {error}", 1)
    except MemoryError:
        _exit_with_error(
            "Incomplete: out of memory. Close other programs, or use a smaller input.", 1
        )
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            _exit_with_error(
                f"Incomplete: {error}. Free some disk space and run the same command again.", 1
            )
        if error.filename is None:
            raise
        is_permission_error = isinstance(
            error, PermissionError
        )  # on Windows, often a file open in Excel
        fix = (
            " Close any program that has it open, or check its permissions."
            if is_permission_error
            else ""
        )
        _exit_with_error(f"Error: cannot use {error.filename}: {error.strerror}.{fix}", 2)


def _exit_with_error(message: str, exit_status: int) -> NoReturn:
    print(message, file=sys.stderr)
    sys.exit(exit_status)
