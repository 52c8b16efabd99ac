"""`label_reviews`: choose a labeler, and store its labels. It joins three packages."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

from mtcom.build.selection import select_label_candidates
from mtcom.errors import UserError
from mtcom.labelling import (
    LabelSummary,
    ReviewLabeler,
    apply_labeler,
    remove_labeler,
    store_prediction_file,
    write_predictions,
)
from mtcom.progress import show_status
from mtcom.store.database import open_store
from mtcom.store.model_labels import Labeler, count_model_labelled
from mtcom.taxonomy import load_workspace_taxonomy
from mtcom.workspace import StrPath, Workspace

MAX_NAME_LENGTH = 100


def label_reviews(
    run: StrPath | None = None,
    *,
    llm: str | None = None,
    base_url: str | None = None,
    file: StrPath | None = None,
    name: str | None = None,
    count: int | None = None,
    balance: int | None = None,
    seed: int = 0,
    remove: str | None = None,
    out: StrPath | None = None,
    concurrency: int = 8,
    temperature: float = 0,
    response_format: Literal["json_schema", "json_object"] = "json_schema",
    device: str = "auto",
    workspace: StrPath | None = None,
) -> LabelSummary:
    """Store the labels of `run` (by default `builtin`), of the model `llm`, or of `file`.

    `count` limits the distinct texts to label. With `balance`, only the reviews that a build with
    that `balance` and `seed` selects are labelled. `remove` deletes a labeler instead. `out`
    receives all of the labeler's stored labels, as a file of predictions.
    """
    if sum(option is not None for option in (run, llm, file, remove)) > 1:
        raise UserError("Give only one of RUN, --llm, --input and --remove.")
    if (llm is None) != (base_url is None):
        raise UserError("--llm MODEL and --base-url URL go together. mtcom has no default URL.")
    if (file or remove) and (count or balance):
        raise UserError("--count and --balance apply to a run or --llm. Omit them.")
    if count is not None and count < 1:
        raise UserError(f"--count must be at least 1, got {count}.")
    if out is not None and (remove or Path(out).suffix.lower() != ".jsonl"):
        raise UserError(f"--out must end in .jsonl, and does not go with --remove; got {out}.")
    resolved_workspace = Workspace.from_path(workspace)
    taxonomy = load_workspace_taxonomy(resolved_workspace)
    with open_store(resolved_workspace) as store:
        if remove is not None:
            return remove_labeler(store, remove)
        if file is not None:
            path = Path(file).expanduser()
            labeler = Labeler(_validate_name(name or path.stem), "file", path.name)
            summary = store_prediction_file(store, labeler, path, taxonomy.aspect_ids)
        else:
            source: ReviewLabeler
            if llm is not None and base_url is not None:
                from annotation.llm.labeler import LanguageModelLabeler

                name = _validate_name(name or _get_public_name(llm))
                source = LanguageModelLabeler(
                    Labeler(name, "llm", _get_public_name(llm)),
                    llm,
                    base_url,
                    taxonomy,
                    concurrency=concurrency,
                    temperature=temperature,
                    response_format=response_format,
                    has_labels=name in count_model_labelled(store),
                )
            else:
                from cli.run_labeler import RunLabeler

                name = name and _validate_name(name)
                source = RunLabeler(run or "builtin", name, store, taxonomy, device)
            with show_status("Selecting reviews"):
                row_ids = (
                    None if balance is None else select_label_candidates(store, balance, seed=seed)
                )
            summary = apply_labeler(store, source, row_ids, count)
        if out is None:
            return summary
        write_predictions(store, summary.labeler, output_path := Path(out).expanduser())
        return replace(summary, out=output_path)


def _get_public_name(model: str) -> str:
    """Local servers name a model by its path, which must not reach the dataset card."""
    return Path(model).name if Path(model).is_absolute() or model.startswith((".", "~")) else model


def _validate_name(name: str) -> str:
    if not (name.strip() and name.isprintable() and len(name) <= MAX_NAME_LENGTH):
        raise UserError(
            f"A labeler's name must be 1 to {MAX_NAME_LENGTH} printable characters, got {name!r}. "
            "Give one with --name."
        )
    return name
