"""MIMN's presets."""

from models.config.schema import ConfigOverrides
from models.config.word_presets import (
    DEFAULT_NETWORK,
    DEFAULT_TRAINING,
    PAPER_NETWORK,
    PAPER_TRAINING,
    RAW_PIXELS,
    TINY_NETWORK,
    TINY_TRAINING,
)

MIMN_PRESETS: dict[str, ConfigOverrides] = {
    "default": {"training": DEFAULT_TRAINING, "network": {**DEFAULT_NETWORK, "hidden_width": 100}},
    "paper": {
        "training": {
            **PAPER_TRAINING,
            "batch_size": 128,
            "learning_rate": 1e-3,
            "weight_decay": 0,
        },
        "photos": {"encoder": "microsoft/resnet-50", "size": 224, "grid": 1},
        "network": {**PAPER_NETWORK, "hidden_width": 100},
    },
    "tiny": {"training": TINY_TRAINING, "photos": RAW_PIXELS, "network": TINY_NETWORK},
}
