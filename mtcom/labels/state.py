"""A digest of the store's annotations and model labels. `status` needs it to import quickly."""

import hashlib

from mtcom.store.connection import Store

_QUERIES = (
    """SELECT review_id, verdicts.labels, disputed, verdicts.spans, verdicts.spans_complete
    FROM verdicts JOIN reviews ON number = review ORDER BY 1""",
    "SELECT key, answers FROM tasks WHERE answers != '[]' ORDER BY 1",
    # Each write of model labels raises a priority, so their rows need not be read.
    "SELECT name, model, priority FROM labelers ORDER BY 1",
    "SELECT count(*) FROM model_labels",
    "SELECT fingerprint FROM model_labels ORDER BY rowid DESC LIMIT 1",
)


def compute_label_state(store: Store) -> str:
    """Return a digest that changes when an annotation or a labeler's output does."""
    digest = hashlib.sha256()
    for query in _QUERIES:
        for row in store.connection.execute(query):
            digest.update(ascii(row).encode())
    return digest.hexdigest()[:16]
