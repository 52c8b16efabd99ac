"""Bring a store to the current format version. A new store is a migrated empty one."""

from mtcom.store import model_labels, schema
from mtcom.store.connection import Store
from mtcom.store.masking import record_legacy_texts


def migrate_store(store: Store) -> None:
    """Apply the missing format versions in one transaction. Concurrent calls migrate once."""
    execute = store.connection.execute
    with store.transaction():
        (version,) = execute("PRAGMA user_version").fetchone()
        if version < 1:
            for statement in schema.VERSION_1_STATEMENTS:
                execute(statement)
        if version < 2:
            for statement in (*schema.VERSION_2_STATEMENTS, *model_labels.TABLES):
                execute(statement)
            record_legacy_texts(store)
            execute("PRAGMA user_version = 2")
