"""The trainer's progress, which a checkpoint stores, and its learning curves."""

from pathlib import Path

from models.config.schema import FrozenModel
from models.scoring.metrics import Scores
from mtcom.atomic import atomic_write


class EpochResult(FrozenModel):
    loss: float
    seconds: float  # training time, excluding validation
    validation: Scores
    criterion: float  # the validation F1 that chooses the epoch


class TrainingState(FrozenModel):
    """The results of the completed epochs, and the running totals of the current epoch."""

    initial: EpochResult | None = None  # epoch 0: the weights of the run in `--init`
    epochs: tuple[EpochResult, ...] = ()
    best_epoch: int = 0
    stage: int = 0  # the index of the current stage
    stage_start: int = 0  # the number of epochs before the current stage
    steps: int = 0
    loss: float = 0
    seconds: float = 0

    @property
    def best(self) -> EpochResult | None:
        return self.epochs[self.best_epoch - 1] if self.best_epoch else self.initial


def write_curves(path: Path, state: TrainingState) -> None:
    rows = [f"0,,{state.initial.criterion:.5f},0.0\n"] if state.initial else []
    rows += [
        f"{epoch_number},{epoch.loss:.5f},{epoch.criterion:.5f},{epoch.seconds:.1f}\n"
        for epoch_number, epoch in enumerate(state.epochs, 1)
    ]
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(
            "epoch,loss,validation_f1,seconds\n" + "".join(rows), encoding="utf-8"
        )
