"""MIMN's config."""

from typing import Literal

from models.config.schema import SmallCount, WordModelConfig, WordSettings


class MimnSettings(WordSettings):
    hops: SmallCount = 3


class MimnConfig(WordModelConfig):
    model: Literal["mimn"]
    network: MimnSettings = MimnSettings()
