"""Config resolution: a model's preset, merged with the user's overrides."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from models.config.schema import ConfigOverrides, ModelConfig
from models.families import FAMILY_BY_MODEL
from mtcom.errors import UserError, format_validation_error
from mtcom.toml_files import read_toml
from mtcom.workspace import StrPath

UNINHERITED_SETTINGS = {"seed", "keep", "checkpoint_seconds"}  # from the run in `--init`
# Settings whose files a run stores, so that a run continued from it cannot change them.
FIXED_SETTINGS = (
    ("network", "encoder"),
    ("network", "vectors"),
    ("network", "parser"),
    ("photos", "encoder"),
)


def resolve_config(
    model: str,
    preset: str,
    config: StrPath | ConfigOverrides | None,
    options: ConfigOverrides,
    initial: ModelConfig | None = None,
) -> ModelConfig:
    """Merge `preset`, `config` (a TOML file or a mapping) and `options`. Later values win.

    `initial`, the config of the run in `--init`, replaces `preset`. A preset other than `default`
    then contributes only its `training` table.
    """
    model, preset = model.lower(), preset.lower()
    if model not in FAMILY_BY_MODEL:
        raise UserError(f"Unknown model {model!r}. Choose from: {', '.join(FAMILY_BY_MODEL)}.")
    family = FAMILY_BY_MODEL[model]
    config_class: type[ModelConfig] = family.config_class
    presets = family.presets[model]
    if preset not in presets:
        raise UserError(f"{model} has no preset {preset!r}. Choose from: {', '.join(presets)}.")
    if isinstance(config, Mapping):
        overrides = config
    else:
        overrides = _read_config_file(Path(config)) if config else {}
    if overrides.get("model", model) != model:
        raise UserError(f"The config sets model = {overrides['model']!r}, expected {model!r}.")
    network_fields = type(config_class.model_fields["network"].default).model_fields
    for name in options.get("network", {}).keys() - network_fields.keys():
        hint = " --vectors takes word vectors from a pretrained model." if name == "encoder" else ""
        raise UserError(f"--{name} is not an option of {model}.{hint}")

    def validate_config(*defaults: ConfigOverrides) -> ModelConfig:
        merged = _merge_overrides({"model": model}, *defaults, overrides, options)
        try:
            return config_class.model_validate(merged)
        except ValidationError as error:
            in_memory = isinstance(config, Mapping | None)
            location = "the settings" if in_memory else f"{config} or the options"
            raise UserError(
                f"Invalid value in {location}: {format_validation_error(error)}. "
                f"docs/models.md and {family.docs_page} list {model}'s settings."
            ) from error

    if initial:
        if initial.model != model:
            raise UserError(f"The run in --init is {initial.model}, expected {model}. Train that.")
        inherited = initial.model_dump(exclude={"training": UNINHERITED_SETTINGS})
        if preset != "default":
            inherited["training"] = presets[preset].get("training", {})
        resolved = validate_config(inherited)
        for table, name in FIXED_SETTINGS:
            value = getattr(getattr(resolved, table), name, None)
            if value != (expected := inherited[table].get(name)):
                raise UserError(
                    f"{table}.{name} is {value!r}, but the run in --init has {expected!r}. "
                    "Omit that setting or its option."
                )
        return resolved
    implied_defaults = validate_config(presets[preset]).get_preset_overrides(preset)
    return validate_config(presets[preset], implied_defaults)


def _merge_overrides(*layers: ConfigOverrides) -> ConfigOverrides:
    """Merge two levels deep. A scalar given for a table is preserved, so validation reports it."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            if key not in merged or not isinstance(value, Mapping):
                merged[key] = value
            elif isinstance(merged[key], Mapping):
                merged[key] = {**merged[key], **value}
    return merged


def _read_config_file(path: Path) -> ConfigOverrides:
    overrides = read_toml(path)
    if not path.stat().st_size:  # valid TOML, but probably the result of a failed write
        raise UserError(f"{path} is empty. Add settings to it, or omit --config.")
    return overrides
