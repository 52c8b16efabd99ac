"""Order scored runs by F1, averaging over seeds, with paired differences from the best."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from models.evaluation.answers import Subject
from models.runs.storage import RunRecord
from models.scoring.metrics import Interval, Scores, SpanScores, compute_interval


@dataclass(frozen=True)
class ResampledScores:
    scores: Scores
    f1_samples: dict[Subject, list[float]]  # the F1 of each resample, for each scored subject


@dataclass(frozen=True)
class Entry:
    """A scored run, file or baseline. A baseline has no `path`, and only a run has a `record`."""

    model: str
    scores: ResampledScores
    path: Path | None = None
    record: RunRecord | None = None
    trained_elsewhere: bool = False
    missing_ids: int = 0
    unknown_ids: int = 0

    @property
    def seed(self) -> int | None:
        return self.record.config.training.seed if self.record else None


@dataclass(frozen=True)
class Result:
    """The scores of one run, file or baseline, with 95% bootstrap intervals resampled by review."""

    run: Path | None
    seed: int | None
    scores: dict[str, float]
    intervals: dict[str, Interval]
    missing_ids: int  # as in `Evaluation`
    unknown_ids: int


@dataclass(frozen=True)
class Contender:
    """A baseline, a file, or runs that differ only in seed. `spread` is their standard deviation.

    `difference` is its mean F1 minus the best contender's. The 95% interval is paired: each
    resample of the reviews scores both.
    """

    model: str
    trained_elsewhere: bool  # on another dataset
    mean: dict[str, float]
    spread: dict[str, float] | None
    difference: float
    difference_interval: Interval
    results: tuple[Result, ...]


def rank_entries(entries: Sequence[Entry], subject: Subject) -> tuple[Contender, ...]:
    """Return the contenders in order of decreasing F1. `entries` must have the same reference."""
    metric = "macro_f1" if subject in ("labels", "terms") else "micro_f1"

    def compute_f1(group: Sequence[Entry]) -> float:
        return statistics.fmean(_build_result(entry, subject).scores[metric] for entry in group)

    groups = sorted(_group_by_settings(entries), key=compute_f1, reverse=True)
    samples = [
        np.mean([entry.scores.f1_samples[subject] for entry in group], 0) for group in groups
    ]
    contenders = []
    for group, group_samples in zip(groups, samples, strict=True):
        results = tuple(_build_result(entry, subject) for entry in group)
        contenders.append(
            Contender(
                model=group[0].model,
                trained_elsewhere=group[0].trained_elsewhere,
                mean=_aggregate_scores(results, statistics.fmean),
                spread=_aggregate_scores(results, statistics.stdev) if len(group) > 1 else None,
                difference=compute_f1(group) - compute_f1(groups[0]),
                difference_interval=compute_interval(group_samples - samples[0]),
                results=results,
            )
        )
    return tuple(contenders)


def _group_by_settings(entries: Sequence[Entry]) -> Iterable[list[Entry]]:
    """Group runs that differ only in seed. A run with a duplicate seed goes in a separate group."""
    groups: defaultdict[tuple[str, int], list[Entry]] = defaultdict(list)
    seed_counts: Counter[tuple[str, int | None]] = Counter()
    for entry in sorted(entries, key=lambda entry: (entry.seed is None, entry.seed or 0)):
        settings = ""
        if entry.record:  # `task` has the resolved target
            settings = entry.record.identity.model_dump_json(
                exclude={"config": {"training": {"seed"}, "target": True}}
            )
        seed_counts[settings, entry.seed] += 1
        groups[settings, seed_counts[settings, entry.seed]].append(entry)
    return groups.values()


def _build_result(entry: Entry, subject: Subject) -> Result:
    scores = getattr(entry.scores.scores, subject)
    if isinstance(scores, SpanScores):
        names = ("precision", "recall", "micro_f1")
        intervals = {"micro_f1": scores.micro_f1_interval}
    else:
        names = ("accuracy", "macro_f1", "weighted_f1")
        intervals = {"accuracy": scores.accuracy_interval, "macro_f1": scores.macro_f1_interval}
    values = {name: getattr(scores, name) for name in names}
    return Result(entry.path, entry.seed, values, intervals, entry.missing_ids, entry.unknown_ids)


def _aggregate_scores(
    results: Sequence[Result], statistic: Callable[[list[float]], float]
) -> dict[str, float]:
    return {
        name: statistic([result.scores[name] for result in results]) for name in results[0].scores
    }
