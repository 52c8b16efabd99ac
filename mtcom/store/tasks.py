"""Label Studio's tasks as they were last exported, with each annotator's answer."""

from collections.abc import Iterable, Mapping

import orjson
from pydantic import TypeAdapter

from mtcom.records import Answer, Task
from mtcom.store.connection import Store

_ANSWERS = TypeAdapter(tuple[Answer, ...])


def read_tasks(store: Store) -> dict[str, Task]:
    rows = store.connection.execute("SELECT * FROM tasks")
    return {
        key: Task(key, review, project, task_id, updated_at, _ANSWERS.validate_json(answers))
        for key, review, project, task_id, updated_at, answers in rows
    }


def write_tasks(store: Store, tasks: Iterable[Task]) -> None:
    rows = (
        (
            task.key,
            task.review,
            task.project,
            task.id,
            task.updated_at,
            orjson.dumps(task.answers).decode(),
        )
        for task in tasks
    )
    with store.transaction():
        store.connection.executemany("INSERT OR REPLACE INTO tasks VALUES (?, ?, ?, ?, ?, ?)", rows)


def write_pushed_reviews(store: Store, is_random_by_row_id: Mapping[int, bool]) -> None:
    """Record that reviews were sent to annotators, which keeps them when an import is undone.

    A review is random if every task for it was sampled at random and left blank.
    """
    with store.transaction():
        store.connection.executemany(
            """INSERT INTO pushed_reviews VALUES (?, ?)
            ON CONFLICT DO UPDATE SET is_random = min(is_random, excluded.is_random)""",
            is_random_by_row_id.items(),
        )


def read_random_row_ids(store: Store) -> set[int]:
    """Return the reviews whose annotations are an unbiased sample: see `write_pushed_reviews`."""
    rows = store.connection.execute("SELECT review FROM pushed_reviews WHERE is_random")
    return {row_id for (row_id,) in rows}
