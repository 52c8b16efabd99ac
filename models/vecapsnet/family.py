"""The factories and registry entry of the capsule models."""

from pathlib import Path

from models.encoders.photos import PhotoEncoder
from models.examples import Model, TextTokenizer
from models.family import Family, ModelSource, create_word_tokenizer
from models.task import Language, Task
from models.vecapsnet.config import CapsuleConfig
from models.vecapsnet.presets import CAPSULE_PRESETS, MEMCAPSNET_PRESETS


def _create_tokenizer(
    config: CapsuleConfig, language: Language, run_directory: Path | None
) -> TextTokenizer:
    if not config.network.has_encoder:
        return create_word_tokenizer(config, language, run_directory)
    from models.encoders.subwords import SubwordTokenizer

    return SubwordTokenizer(config.network, language, run_directory)


def _create_model(
    config: CapsuleConfig,
    task: Task,
    tokenizer: TextTokenizer,
    photo_encoder: PhotoEncoder | None,
    source: ModelSource,
) -> Model:
    from models.layers.target_model import TargetModel
    from models.vecapsnet.capsules import plan_routing
    from models.vecapsnet.network import VECapsNet

    from_run = isinstance(source, Path)
    encoder = None
    if config.network.has_encoder:
        from models.encoders.subwords import SubwordTokenizer
        from models.layers.subword_encoder import SubwordEncoder

        assert isinstance(tokenizer, SubwordTokenizer)
        encoder = SubwordEncoder(config.network, tokenizer, source)
    model = TargetModel(
        config,
        task,
        source,
        lambda vectors: VECapsNet(
            config.network,
            vectors=vectors,
            encoder=encoder.network if encoder else None,
            num_classes=len(task.classes),
            use_text=config.uses_text,
            use_photos=task.uses_photos,
            backbone_width=photo_encoder.backbone_width if photo_encoder else None,
        ),
        encoder=encoder,
        uses_text=config.uses_text,
    )
    if not from_run:
        target_count = sum(map(sum, task.label_counts.values())) + sum(task.term_counts)
        plan_routing(model.network, config.training.epochs * target_count)
    return model


VECAPSNET = Family(
    config_class=CapsuleConfig,
    presets={
        "vecapsnet": CAPSULE_PRESETS,
        "memcapsnet": MEMCAPSNET_PRESETS,
        "agcapsnet": CAPSULE_PRESETS,
    },
    docs_page="docs/vecapsnet.md",
    create_model=_create_model,
    create_tokenizer=_create_tokenizer,
)
