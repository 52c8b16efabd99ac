"""MIMN's factory and registry entry."""

from models.encoders.photos import PhotoEncoder
from models.examples import Model, TextTokenizer
from models.family import Family, ModelSource
from models.mimn.config import MimnConfig
from models.mimn.presets import MIMN_PRESETS
from models.task import Task


def _create_model(
    config: MimnConfig,
    task: Task,
    tokenizer: TextTokenizer,
    photo_encoder: PhotoEncoder | None,
    source: ModelSource,
) -> Model:
    from models.layers.target_model import TargetModel
    from models.mimn.network import Mimn

    return TargetModel(
        config,
        task,
        source,
        lambda vectors: Mimn(
            config.network,
            vectors=vectors,
            num_classes=len(task.classes),
            use_photos=task.uses_photos,
            backbone_width=photo_encoder.backbone_width if photo_encoder else None,
        ),
    )


MIMN = Family(
    config_class=MimnConfig,
    presets={"mimn": MIMN_PRESETS},
    docs_page="docs/vecapsnet.md",
    create_model=_create_model,
)
