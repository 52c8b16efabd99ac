"""Find the corruption or manual edit that made a command fail on a store."""

import sqlite3
from dataclasses import asdict

from pydantic import TypeAdapter, ValidationError

from mtcom.errors import format_validation_error
from mtcom.progress import show_status
from mtcom.records import Review
from mtcom.store.checkpoints import read_checkpoints
from mtcom.store.connection import Store
from mtcom.store.consensus import read_consensus
from mtcom.store.rows import read_reviews
from mtcom.store.tasks import read_tasks


def find_corruption(store: Store) -> str | None:
    """Describe the first invalid row, or return None. A full scan, so call it only on failure."""
    execute, review_adapter, location = store.connection.execute, TypeAdapter(Review), "the file"
    try:
        with show_status("Checking the store"):
            if orphan := execute("PRAGMA foreign_key_check").fetchone():
                return f"the table {orphan[0]} references a review that was deleted"
            for (row_id,) in execute("SELECT number FROM reviews"):
                location = f"review number {row_id}"
                (review,) = read_reviews(store, [row_id])
                review_adapter.validate_python(asdict(review))
                if not 0.5 <= (review.rating or 5) <= 5:
                    return f"{location} has the rating {review.rating}, outside 0.5 to 5"
            location = "the annotations or the crawl's progress"
            read_tasks(store), read_consensus(store), read_checkpoints(store, "")
    except ValidationError as error:
        return f"{location}: {format_validation_error(error)}"
    except (sqlite3.Error, TypeError, ValueError, OverflowError) as error:
        return f"{location}: {str(error)[:100]}"
    return None
