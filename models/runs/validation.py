"""Validate an untrusted run directory before any library reads it.

Files in a model directory can make spaCy and Transformers unpickle data, import a package,
download a kernel or read other directories. Nothing that `train` writes needs any of these.
"""

import math
import re
import zipfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import orjson
import torch
from torch.overrides import TorchFunctionMode

COMPONENT_DIRECTORIES = ("text-encoder", "photo-encoder", "parser")
MAX_FILES = 200
MAX_MEGABYTES_BY_SUFFIX = {".cfg": 1, ".toml": 4, ".csv": 4, ".json": 64, ".safetensors": math.inf}
MAX_OTHER_MEGABYTES, MAX_VECTOR_MEGABYTES = 512, 2048  # spaCy models; spaCy word vectors
MAX_VARIABLES = 32  # in a spaCy config, where a variable may expand to other variables
MAX_COUNTS = {"depth": 100, "depths": 100, "num_hidden_layers": 1000, "num_labels": 100_000}

_UNSAFE_FILE = re.compile(
    r"\.(pkl|pickle|py|pth?|gguf|index\.json)$|^(adapter_|pytorch_model)", re.IGNORECASE
)
_UNSAFE_ENCODER_KEY = re.compile(
    r"implementation|quantization|fusion_config|transformers_weights|_files?$|^__"
    r"|^(vocab|merges|init_inputs|backbone)$"
)
_UNSAFE_PARSER_KEY = re.compile(  # every function registry except those that build a network
    r"^source$|^@(?!(architectures|layers|tokenizers|vectors|scorers|\w+_[gs]etters)$)"
)


def validate_file(path: Path) -> None:
    """Raise `ValueError` if `path` is a link, an unsafe file type, or over its size limit."""
    if path.resolve() != path.parent.resolve() / path.name:
        raise ValueError("it is a link, and a run may contain only regular files")
    if path.is_dir():
        return
    if not path.is_file() or _UNSAFE_FILE.search(path.name):
        raise ValueError("this file type is not allowed in a run, because it could run code")
    size = path.stat().st_size
    if not size and path.suffix == ".toml":  # the other formats' parsers reject an empty file
        raise ValueError("it is empty")
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    default_limit = MAX_VECTOR_MEGABYTES if path.name == "vectors" else MAX_OTHER_MEGABYTES
    if size > (limit := MAX_MEGABYTES_BY_SUFFIX.get(path.suffix, default_limit)) * 2**20:
        raise ValueError(f"its size is {size / 2**20:,.0f} MB, and the limit is {limit:,} MB")


def list_component_files(directory: Path) -> list[Path]:
    """List the directory of each pretrained component, followed by its contents."""
    paths = []
    for component in (
        directory / name for name in COMPONENT_DIRECTORIES if (directory / name).exists()
    ):
        paths += [component, *islice(component.rglob("*"), MAX_FILES)]
    if len(paths) > MAX_FILES:
        raise ValueError(f"its pretrained components have over {MAX_FILES} files")
    return paths


def validate_config(path: Path) -> None:
    """Raise `ValueError` if `path` is a Transformers or spaCy config with an unsafe setting."""
    if path.name.lower().endswith("config.json"):
        config = orjson.loads(path.read_bytes())
        if not isinstance(config, dict):
            raise ValueError("it is not a JSON object")
        _validate_settings(config, _UNSAFE_ENCODER_KEY)
    elif path.name.lower() == "config.cfg":
        from spacy.util import load_config_from_str

        text = path.read_text("utf-8")
        if text.count("${") > MAX_VARIABLES:
            raise ValueError(f"it has over {MAX_VARIABLES} variables")
        config = load_config_from_str(text, interpolate=True)
        _validate_settings(
            {name: config[name] for name in ("nlp", "components")}, _UNSAFE_PARSER_KEY
        )
        for name in config["nlp"]["pipeline"]:  # spaCy uses each name as a subdirectory
            if not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"its component {name!r} resolves outside the directory")


def _validate_settings(config: Mapping[str, Any], unsafe_key: re.Pattern[str]) -> None:
    for key, value in _walk_settings(config):
        if unsafe_key.search(key) and value and value is not True:
            raise ValueError(f"it sets {key}, which could run code or read other files")
        if key in MAX_COUNTS and isinstance(value, int) and value > MAX_COUNTS[key]:
            raise ValueError(f"its {key} is {value:,}, and the limit is {MAX_COUNTS[key]:,}")


def _walk_settings(value: object, key: str = "") -> Iterator[tuple[str, object]]:
    """Yield (innermost key, value) for `value` and everything nested in it."""
    yield key, value
    if isinstance(value, Mapping) and key != "label2id":  # its keys are label names
        for child_key, child in value.items():
            yield from _walk_settings(child, child_key)
    elif isinstance(value, list):
        for child in value:
            yield from _walk_settings(child, key)


class AllocationLimit(TorchFunctionMode):
    """Raises `ValueError` once a network allocates far more than `weight_bytes` could hold."""

    _FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn, torch.arange)
    _TENSOR_OVERHEAD = 4096  # elements added per tensor, which also bounds the tensor count

    def __init__(self, weight_bytes: int):
        super().__init__()
        self._remaining_elements = weight_bytes + 2**24  # 4 times the files' float32 count

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: object,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if func in self._FACTORIES:
            sizes = args[0] if args and isinstance(args[0], Sequence) else args
            self._remaining_elements -= self._TENSOR_OVERHEAD + math.prod(
                max(size, 1) for size in sizes
            )
            if self._remaining_elements < 0:
                raise ValueError("its settings describe a far larger network than its weights")
        return func(*args, **(kwargs or {}))
