"""`mtcom status`."""

from typing import TYPE_CHECKING

import mtcom
from cli.shared import JsonOption, WorkspaceOption, run_and_print

if TYPE_CHECKING:
    from mtcom.status import Status
    from mtcom.store.imports import ImportRecord


def show_workspace_status(workspace: WorkspaceOption = None, as_json: JsonOption = False) -> None:
    """Show the workspace's contents and the next step."""
    run_and_print(lambda: mtcom.workspace_status(workspace=workspace), _render_summary, as_json)


def _render_summary(status: "Status") -> str:
    changes = " and ".join(status.dataset_lacks)
    rows = {
        "Workspace": status.workspace,
        "Reviews": f"{status.reviews:,} from {status.shops:,} shops",
        "Stars": "  ".join(f"{stars}★ {count:,}" for stars, count in status.stars.items()),
        "Annotated": status.human_labelled and f"{status.human_labelled:,} reviews",
        "Labelers": ", ".join(
            f"{name} ({count:,} reviews)" for name, count in status.model_labelled.items()
        ),
        "Photos": f"{status.photos:,} stored, {status.photos_missing:,} to download, "
        f"{status.photos_failed:,} failed",
        "Imports": f"\n{'':<11}".join(map(_render_import, status.imports)),
        "Dataset": f"{status.dataset or 'not built'}"
        + (changes and f" (the store's {changes} have changed since)"),
        "Runs": ", ".join(run.name for run in status.runs),
        "Next": status.next_step,
        "Optional": status.suggestion
        and f"{status.suggestion}, before a build: a model labels each review's aspects",
    }
    return "\n".join(f"{name:<10} {value}" for name, value in rows.items() if value)


def _render_import(record: "ImportRecord") -> str:
    from mtcom.store.imports import SHORT_HASH_LENGTH

    options = "".join(f", {name} {value}" for name, value in record.options.items())
    return (
        f"{record.sha256[:SHORT_HASH_LENGTH]}  {record.imported_at[:10]}  {record.name} "
        f"({record.format}{options}): {record.reviews:,} reviews"
    )
