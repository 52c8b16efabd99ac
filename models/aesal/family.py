"""AESAL's factories and registry entry."""

from pathlib import Path

from models.aesal.config import AesalConfig
from models.aesal.presets import AESAL_PRESETS
from models.builtin import is_builtin
from models.encoders.photos import PhotoEncoder
from models.examples import Model, TextTokenizer
from models.family import Family, ModelSource
from models.task import Language, Task


def _create_tokenizer(
    config: AesalConfig, language: Language, run_directory: Path | None
) -> TextTokenizer:
    from models.encoders.subwords import SubwordTokenizer

    settings = config.network
    parser_name = settings.parser if settings.head == "aesal" else "none"
    if run_directory and is_builtin(run_directory):
        run_directory = None  # its tokenizer and base encoder are those of `settings.encoder`
    return SubwordTokenizer(settings, language, run_directory, parser_name=parser_name)


def _create_model(
    config: AesalConfig,
    task: Task,
    tokenizer: TextTokenizer,
    photo_encoder: PhotoEncoder | None,
    source: ModelSource,
) -> Model:
    from models.aesal.model import AesalModel
    from models.encoders.subwords import SubwordTokenizer

    assert isinstance(tokenizer, SubwordTokenizer)
    photo_shape = photo_encoder.shape if photo_encoder else None
    return AesalModel(config, task, tokenizer, photo_shape, source)


AESAL = Family(
    config_class=AesalConfig,
    presets={"aesal": AESAL_PRESETS},
    docs_page="docs/aesal.md",
    create_model=_create_model,
    create_tokenizer=_create_tokenizer,
)
