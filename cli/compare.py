"""`mtcom compare`."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cli.evaluate import WEAK_LABELS_NOTE, SourceOption
from cli.shared import DeviceOption, JsonOption, SplitOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from models.evaluation.comparison import Comparison, Ranking
    from models.evaluation.ranking import Contender

SUBJECT_TITLES = {
    "labels": "Aspect labels ({target})",
    "terms": "Given terms (MASC)",
    "spans": "Found terms with polarity (JMASA)",
    "boundaries": "Found terms alone (MATE)",
}
DISPLAY_NAMES = {
    "macro_f1": "macro-F1",
    "weighted_f1": "weighted F1",
    "micro_f1": "micro-F1",
    "tfidf": "TF-IDF",
}


def compare_runs(
    runs: Annotated[
        list[Path],
        typer.Argument(
            metavar="RUN|FILE...",
            help="Run directories or names, builtin, or files of predictions.",
        ),
    ],
    data: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Default: the dataset that trained each run.")
    ] = None,
    split: SplitOption = "test",
    source: SourceOption = None,
    device: DeviceOption = "auto",
    workspace: WorkspaceOption = None,
    as_json: JsonOption = False,
) -> None:
    """Rank runs and files of predictions against baselines, on the same labels."""
    import models

    run_and_print(
        lambda: models.compare(
            runs, data=data, split=split, source=source, device=device, workspace=workspace
        ),
        _render_comparison,
        as_json,
    )


def _render_comparison(comparison: "Comparison") -> str:
    rankings = comparison.rankings
    contenders = [contender for ranking in rankings for contender in ranking.contenders]
    runs = {result.run for contender in contenders for result in contender.results if result.run}
    name_counts = Counter(run.name for run in runs)
    run_names = {
        run: run.name if run.name and name_counts[run.name] == 1 else str(run) for run in runs
    }
    notes = [
        "Scores are percentages. Brackets give 95% bootstrap intervals over reviews.",
        "F1 from best is paired: if its interval includes 0, the difference may be chance.",
    ]
    if any(contender.spread for contender in contenders):
        notes.append("± is the standard deviation over seeds.")
    if any(contender.trained_elsewhere for contender in contenders):
        notes.append("* Trained on another dataset.")
    if len({ranking.subject for ranking in rankings}) < len(rankings):
        notes.append(
            "The tables differ in dataset or target, so scores compare only "
            "within one. --data scores every run on one dataset."
        )
    tables = [_render_table(ranking, comparison.split, run_names) for ranking in rankings]
    is_weak = all(ranking.reference_labels == "weak" for ranking in rankings)
    return "\n\n".join([*[WEAK_LABELS_NOTE] * is_weak, *tables, "\n".join(notes)])


def _render_table(ranking: "Ranking", split: str, run_names: Mapping[Path, str]) -> str:
    from rich.cells import cell_len, set_cell_size  # a Chinese character takes two columns

    header = [
        "",
        "model",
        *(DISPLAY_NAMES.get(metric, metric) for metric in ranking.contenders[0].mean),
        "F1 from best",
    ]
    rows = [
        header,
        *(row for contender in ranking.contenders for row in _render_rows(contender, run_names)),
    ]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    subject = SUBJECT_TITLES[ranking.subject].format(target=ranking.target)
    lines = [
        f"{subject} on the {split} split of {ranking.data}",
        f"{ranking.count:,} {ranking.reference_labels}, from {', '.join(ranking.sources)}",
        *("  ".join(map(set_cell_size, row, widths)).rstrip() for row in rows),
    ]
    if left_out_count := ranking.training_reviews_left_out:
        lines.append(f"Left out {left_out_count:,} reviews that a run was trained on, for all.")
    lines += [
        f"{run_names[result.run]} has {result.missing_ids:,} missing ids, which have no answers, "
        f"and {result.unknown_ids:,} unknown ids."
        for contender in ranking.contenders
        for result in contender.results
        if result.run and (result.missing_ids or result.unknown_ids)
    ]
    has_baselines = any(contender.model == "majority" for contender in ranking.contenders)
    if ranking.subject in ("labels", "terms") and not has_baselines:
        lines.append("There are no fitted baselines, as the train split has no such labels.")
    return "\n".join(lines)


def _render_rows(contender: "Contender", run_names: Mapping[Path, str]) -> Iterator[list[str]]:
    model = DISPLAY_NAMES.get(contender.model, contender.model) + " *" * contender.trained_elsewhere
    difference = _format_score(contender.difference, contender.difference_interval)
    if contender.difference_interval == (0, 0):
        difference = ""
    if deviations := contender.spread:
        cells = [
            f"{100 * mean:5.1f} ± {100 * deviations[key]:.1f}"
            for key, mean in contender.mean.items()
        ]
        yield [f"mean of {len(contender.results)} seeds", model, *cells, difference]
    for result in contender.results:
        name = run_names[result.run] if result.run else "baseline"
        cells = [f"  {name}", f"  seed {result.seed}"] if deviations else [name, model]
        cells += [
            _format_score(score, result.intervals.get(key)) for key, score in result.scores.items()
        ]
        yield [*cells, "" if deviations else difference]


def _format_score(score: float, interval: tuple[float, float] | None) -> str:
    interval_text = f" [{100 * interval[0]:.1f}, {100 * interval[1]:.1f}]" if interval else ""
    return f"{100 * score:5.1f}{interval_text}"
