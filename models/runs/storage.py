"""Read and write the files of a run directory, and load its model. No file is a pickle."""

import logging
import os
import shutil
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Self

import orjson
import torch
from pydantic import Field, ValidationError, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from models.builtin import BUILTIN_DIRECTORY, BUILTIN_NAME, is_builtin
from models.config.schema import FrozenModel
from models.data.review_keys import REVIEW_KEYS
from models.encoders.adapter import convert_weights, merge_adapter
from models.encoders.photos import PhotoEncoder
from models.examples import Model, TextTokenizer
from models.families import AnyModelConfig, create_model, create_tokenizer
from models.runs.validation import (
    AllocationLimit,
    list_component_files,
    validate_config,
    validate_file,
)
from models.runtime.devices import CPU, is_out_of_memory, report_out_of_memory
from models.scoring.calibration import Calibration
from models.task import STARS, TERM_CLASSES, Task
from mtcom.atomic import atomic_write
from mtcom.dataset import TAXONOMY
from mtcom.errors import UserError, format_validation_error
from mtcom.limits import check_version
from mtcom.progress import show_status
from mtcom.records import POLARITIES
from mtcom.workspace import StrPath, Workspace

logger = logging.getLogger(__name__)

FORMAT_VERSION = 2
RECORD = "run.json"
WEIGHTS = "weights.safetensors"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.json"  # written last, so it marks a finished run
CURVES = "curves.csv"
VOCABULARY = "vocabulary.json"


class RunRecord(FrozenModel):
    """The contents of `run.json`."""

    format_version: int = FORMAT_VERSION
    config: Annotated[AnyModelConfig, Field(discriminator="model")]
    task: Task
    dataset_folder: str
    dataset_fingerprint: str
    initial_run: str = ""  # the SHA-256 of the weights that `--init` loaded
    vectors_sha256: str = ""  # of the `--vectors` file
    started_at: float = Field(default_factory=time.time)  # in seconds since the Unix epoch

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        task = self.task
        valid_classes = (STARS,) if task.target == "stars" else (POLARITIES, TERM_CLASSES)
        class_counts = {aspect: len(counts) for aspect, counts in task.label_counts.items()}
        if (
            task.classes not in valid_classes
            or class_counts != dict.fromkeys(task.phrases, len(task.classes))
            or len(task.term_counts) != len(TERM_CLASSES)
        ):
            raise ValueError("the task's classes, phrases and counts do not match")
        return self

    @property
    def identity(self) -> "RunRecord":
        """The record without the fields that may differ between two equal runs."""
        return self.model_copy(
            update={"format_version": FORMAT_VERSION, "dataset_folder": "", "started_at": 0}
        )


@dataclass(frozen=True)
class Run:
    directory: Path
    record: RunRecord
    reader: TextTokenizer
    photos: PhotoEncoder | None
    model: Model
    calibration: Calibration


def write_json(path: Path, value: object) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(
            orjson.dumps(value, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)
        )


def write_tensors(path: Path, tensors: dict[str, Tensor], metadata: FrozenModel) -> None:
    """Store `metadata` in the file that holds `tensors`, so that both are replaced atomically."""
    with atomic_write(path) as temporary_path:
        try:
            # cuDNN flattens LSTM weights into one buffer, and safetensors rejects shared storage.
            unshared = {
                name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()
            }
            save_file(unshared, temporary_path, {"note": metadata.model_dump_json()})
        except SafetensorError as error:
            raise OSError(0, str(error), str(path)) from error
        shutil.copymode(path.with_name(RECORD), temporary_path)  # safetensors uses mode 0600


def read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    backend = "pread" if os.name == "nt" else "mmap"  # Windows cannot replace a mapped file
    with safe_open(path, "pt", backend=backend) as file:
        return file.get_tensors(), file.metadata()["note"]


@contextmanager
def translate_read_errors(
    path: Path, fix: str = "Copy the run again, or retrain."
) -> Iterator[None]:
    """Convert an exception raised while parsing `path` to a `UserError` that ends with `fix`.

    It catches `Exception` because the parsing libraries raise many unrelated types.
    """
    try:
        yield
    except Exception as error:
        if isinstance(error, PermissionError) or is_out_of_memory(error.__cause__ or error):
            raise
        cause = format_validation_error(error) if isinstance(error, ValidationError) else str(error)
        if isinstance(error, UserError):  # the remaining lines are download instructions
            cause = cause.splitlines()[0]
        elif isinstance(error, KeyError):
            cause = f"missing key {cause}"
        cause = textwrap.shorten(cause, 400, placeholder=" ...").rstrip(".")
        raise UserError(f"{path} is damaged: {cause}. {fix}") from error


def validate_run(directory: Path) -> None:
    """Reject files that could run code, read outside `directory`, or exhaust resources."""
    file_names = (RECORD, WEIGHTS, CHECKPOINT, METRICS, CURVES, TAXONOMY, VOCABULARY, REVIEW_KEYS)
    with translate_read_errors(directory):
        paths = [*(directory / name for name in file_names), *list_component_files(directory)]
    for path in filter(os.path.lexists, paths):
        with translate_read_errors(path):
            validate_file(path)


def read_record(directory: Path) -> RunRecord:
    if not is_builtin(directory):  # an installer may link the package's files
        validate_run(directory)
    path = directory / RECORD
    with translate_read_errors(path):
        content = orjson.loads(path.read_bytes())
        version = int(content["format_version"])
    check_version(path, version, FORMAT_VERSION)
    with translate_read_errors(path):
        return RunRecord.model_validate({"started_at": path.stat().st_mtime, **content})


def find_run(run: StrPath, workspace: Workspace, *, warn_if_outdated: bool = True) -> Path:
    """Return the directory of `run`: a path, a name under `workspace.runs`, or "builtin".

    With `warn_if_outdated`, a name logs a warning if the workspace has a newer run of that model.
    """
    for directory in (Path(run).expanduser(), workspace.runs / run):
        if (directory / RECORD).is_file():
            if str(run) == BUILTIN_NAME and not is_builtin(directory):
                logger.warning("Using the run %s, and not the bundled model.", directory)
            elif warn_if_outdated and str(run) == directory.name:
                _warn_if_outdated(directory, workspace)
            return directory
    if str(run) == BUILTIN_NAME:
        return BUILTIN_DIRECTORY
    names = ", ".join(sorted(path.parent.name for path in workspace.runs.glob(f"*/{RECORD}")))
    fix = f"{workspace.runs} has: {names}." if names else "Run `mtcom train` first."
    raise UserError(
        f"{run} is not a run: it has no {RECORD}. {fix} The bundled model is `{BUILTIN_NAME}`."
    )


def _warn_if_outdated(directory: Path, workspace: Workspace) -> None:
    record = read_record(directory)
    newer_runs = []
    for path in workspace.runs.glob(f"*/{WEIGHTS}"):
        with suppress(UserError, OSError):  # another run's damage must not prevent using this one
            other = read_record(path.parent)
            if other.config.model == record.config.model and other.started_at > record.started_at:
                newer_runs.append((other.started_at, path.parent.name))
    if newer_runs:
        logger.warning(
            "Using the run %s, but %s is a newer run of %s.",
            directory.name,
            max(newer_runs)[1],
            record.config.model,
        )


def open_run(directory: Path, device: torch.device = CPU) -> Run:
    record = read_record(directory)
    if not (directory / WEIGHTS).is_file():
        raise UserError(f"{directory} has no {WEIGHTS} yet. Run its `mtcom train` command again.")
    if not ((directory / METRICS).is_file() or is_builtin(directory)):
        logger.warning("%s has not finished training. Using its best weights so far.", directory)
    with (
        show_status("Loading the run"),
        report_out_of_memory(
            device, "loading the run", "Free some memory, or choose another --device."
        ),
    ):
        return _load_run(directory, record, device)


def _load_run(directory: Path, record: RunRecord, device: torch.device) -> Run:
    config, task = record.config, record.task
    for path in (component_files := list_component_files(directory)):
        with translate_read_errors(path):
            validate_config(path)
    with translate_read_errors(directory / WEIGHTS):
        weights, metadata = read_tensors(directory / WEIGHTS)
        calibration = Calibration.model_validate_json(metadata)
    absolute_path = directory.resolve()  # Transformers treats a missing path as a Hub id
    photos = None
    if is_builtin(directory):
        reader = create_tokenizer(config, task.language, absolute_path)
        model = create_model(config, task, reader, None, absolute_path)
        weights = convert_weights(weights, model.network.state_dict())
    else:
        total_bytes = sum(path.stat().st_size for path in (directory / WEIGHTS, *component_files))
        with translate_read_errors(directory):
            reader = create_tokenizer(config, task.language, absolute_path)
            with AllocationLimit(total_bytes):
                if task.uses_photos:
                    photos = PhotoEncoder(config.photos, device, absolute_path)
                model = create_model(config, task, reader, photos, absolute_path)
        with translate_read_errors(directory / WEIGHTS):
            weights = merge_adapter(weights)
    with translate_read_errors(directory / WEIGHTS):
        for name, expected in model.network.state_dict().items():
            if weights[name].dtype != expected.dtype or not weights[name].sum().isfinite():
                raise ValueError(f"tensor {name} must contain only finite {expected.dtype} values")
        model.network.load_state_dict(weights, assign=True)
    model.network.to(device)
    return Run(directory, record, reader, photos, model, calibration)
