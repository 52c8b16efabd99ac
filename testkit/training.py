"""Short training runs for tests."""

from pathlib import Path
from typing import Any

import models


def train_tiny_model(
    workspace: Path, out: Path | None, model: str = "vecapsnet", **options: Any
) -> models.Training:
    """Train `model` with the tiny preset for one epoch, unless `options` override either."""
    options = {"preset": "tiny", "epochs": 1, **options}
    return models.train(model, **options, out=out, workspace=workspace)
