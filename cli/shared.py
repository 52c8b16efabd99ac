"""Options common to the commands, and summary output as text or JSON."""

import os
import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import orjson
import typer

from mtcom.errors import IncompleteError

_JSON_OPTIONS = (
    orjson.OPT_INDENT_2
    | orjson.OPT_NON_STR_KEYS
    | orjson.OPT_APPEND_NEWLINE
    | orjson.OPT_PASSTHROUGH_DATACLASS  # orjson would miss the fields inherited in slots
)

WorkspaceOption = Annotated[
    Path | None,
    typer.Option(
        "--workspace",
        "-w",
        envvar="MTCOM_WORKSPACE",
        metavar="DIR",
        show_default="./mtcom-data",
        help="The directory that contains the store, the dataset and the runs.",
    ),
]
RunArgument = Annotated[
    Path, typer.Argument(metavar="RUN", help="A run's directory, or its name in the workspace.")
]
DeviceOption = Annotated[
    str,
    typer.Option(
        metavar="NAME", help="auto, cpu, cuda, cuda:N or mps. auto selects a GPU if available."
    ),
]
SplitOption = Annotated[
    Literal["train", "validation", "test"],
    typer.Option(case_sensitive=False, help="The split to evaluate."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print the summary as JSON.")]


def run_and_print[Summary](
    operation: Callable[[], Summary], render: Callable[[Summary], str], as_json: bool
) -> None:
    """Call `operation` and print its summary, or the partial summary of an `IncompleteError`."""

    def print_summary(summary: Summary) -> None:
        if os.environ.get("WORLD_SIZE", "1") != "1" and os.environ.get("RANK", "0") != "0":
            return  # under torchrun, only rank 0 prints
        if as_json:
            sys.stdout.buffer.write(
                orjson.dumps(summary, default=_to_serializable, option=_JSON_OPTIONS)
            )
            sys.stdout.flush()
        else:
            typer.echo(render(summary))

    try:
        print_summary(operation())
    except IncompleteError as error:
        if error.summary is not None:
            print_summary(cast(Summary, error.summary))
        raise


def _to_serializable(value: Any) -> object:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value) if field.repr}
    if isinstance(value, Path):
        return str(value).encode(errors="replace").decode()  # a path may not be valid UTF-8
    return value.model_dump(mode="json")
