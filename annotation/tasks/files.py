"""Write a batch as files for manual import into a project."""

from collections.abc import Sequence
from pathlib import Path

import orjson

from annotation.studio.interface import render_guidelines, render_label_config
from annotation.studio.task_format import build_tasks
from annotation.tasks.images import encode_data_uris
from annotation.tasks.selection import BatchSelector
from mtcom.atomic import atomic_write
from mtcom.errors import UserError
from mtcom.records import Review
from mtcom.taxonomy import Aspect


def write_batch(
    output_directory: Path, aspects: Sequence[Aspect], select_reviews: BatchSelector
) -> tuple[list[Review], Path, int]:
    """Write a new task file, excluding reviews in the earlier files of `output_directory`.

    Returns the batch, the file's path (`output_directory` if the batch is empty) and the total task
    count of the directory.
    """
    existing_ids: set[str] = set()
    batch_index, path = 1, output_directory / "tasks.json"
    while path.exists():
        try:
            existing_ids |= {
                str(task["data"]["review_id"]) for task in orjson.loads(path.read_bytes())
            }
        except (ValueError, TypeError, KeyError):
            raise UserError(f"{path} is not a batch of tasks. Choose another --out.") from None
        batch_index += 1
        path = output_directory / f"tasks-{batch_index}.json"
    batch = select_reviews(existing_ids)
    contents = {
        output_directory / "config.xml": render_label_config(aspects).encode(),
        output_directory / "guidelines.html": render_guidelines(aspects).encode(),
    }
    contents = {
        file_path: content for file_path, content in contents.items() if not file_path.exists()
    }
    if batch:
        contents[path] = orjson.dumps(build_tasks(batch, encode_data_uris))
    for file_path, content in contents.items():
        with atomic_write(file_path) as temporary_path:
            temporary_path.write_bytes(content)
    return batch, path if batch else output_directory, len(existing_ids) + len(batch)
