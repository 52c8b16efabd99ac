"""The store's tables, as the statements that each format version adds.

A foreign key to `reviews` pins its review: undoing an import never deletes it. With ON DELETE
CASCADE, the row is instead deleted with its review.
"""

FORMAT_VERSION = 2
TABLE_NAMES = frozenset({"reviews", "photos", "progress", "tasks", "verdicts"})

UNRECORDED_SOURCE = 0
"""The `import_id` of crawled reviews, and of all reviews of format version 1."""

ID_INDEX = "CREATE UNIQUE INDEX reviews_by_id ON reviews (review_id)"

# Lists are JSON, and null where empty. Times are milliseconds since the epoch.
VERSION_1_STATEMENTS = (
    """CREATE TABLE reviews (
        number INTEGER PRIMARY KEY,
        review_id TEXT NOT NULL,
        former_id TEXT,  -- the derived id that a source id replaced
        rating REAL,
        split TEXT,
        shop_id TEXT,
        shop_name TEXT,
        posted_at INTEGER,
        tags TEXT,
        photos TEXT,
        scores TEXT,
        labels TEXT,
        spans TEXT,
        spans_complete INTEGER,
        text TEXT NOT NULL
    )""",
    ID_INDEX,
    "CREATE INDEX reviews_by_former_id ON reviews (former_id) WHERE former_id IS NOT NULL",
    # A key in `reviews.photos` with no row here has not been requested yet.
    """CREATE TABLE photos (
        key TEXT PRIMARY KEY,
        status TEXT NOT NULL CHECK (status IN ('stored', 'retry', 'failed')),
        sha256 TEXT,
        fingerprint INTEGER,
        error TEXT
    ) WITHOUT ROWID""",
    # Crawl checkpoints. Their keys and JSON values are opaque outside the crawler.
    "CREATE TABLE progress (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID",
    # A Label Studio task as it was last exported, with each annotator's answer.
    """CREATE TABLE tasks (
        key TEXT PRIMARY KEY,
        review INTEGER NOT NULL REFERENCES reviews (number),
        project TEXT,  -- as the server identifies it; null where it came from a file alone
        id INTEGER NOT NULL,
        updated_at TEXT NOT NULL,
        answers TEXT NOT NULL
    )""",
    # The majority vote of the answers in `tasks`.
    """CREATE TABLE verdicts (
        review INTEGER PRIMARY KEY REFERENCES reviews (number),
        labels TEXT NOT NULL,
        disputed TEXT NOT NULL,
        spans TEXT NOT NULL,
        spans_complete INTEGER NOT NULL
    )""",
)

VERSION_2_STATEMENTS = (
    """CREATE TABLE imports (
        id INTEGER PRIMARY KEY,
        sha256 TEXT NOT NULL UNIQUE,
        path TEXT NOT NULL,
        options TEXT NOT NULL,
        reader_version TEXT NOT NULL,
        imported_at TEXT NOT NULL,
        format TEXT NOT NULL,
        review_count INTEGER NOT NULL,
        taxonomy_sha256 TEXT,  -- of the taxonomy file that this import wrote
        is_removed INTEGER NOT NULL DEFAULT 0  -- the row remains while it has pinned reviews
    )""",
    # The first source of the review.
    f"ALTER TABLE reviews ADD COLUMN import_id INTEGER NOT NULL DEFAULT {UNRECORDED_SOURCE}",
    # Each source's cells, as a JSON object, for a review that has several sources. The first
    # source has a row only once another has changed the review.
    """CREATE TABLE contributions (
        review INTEGER NOT NULL REFERENCES reviews (number) ON DELETE CASCADE,
        import_id INTEGER NOT NULL,
        cells TEXT NOT NULL,
        PRIMARY KEY (review, import_id)
    ) WITHOUT ROWID""",
    # Ids that reviews had before an import was replaced or removed.
    """CREATE TABLE aliases (
        review_id TEXT PRIMARY KEY,
        review INTEGER NOT NULL REFERENCES reviews (number) ON DELETE CASCADE
    ) WITHOUT ROWID""",
    # Ids of deleted reviews, which other reviews still have with a suffix.
    "CREATE TABLE vacated_ids (review_id TEXT PRIMARY KEY) WITHOUT ROWID",
    # Texts, tags and shop names as format version 1 masked them.
    "CREATE TABLE legacy_texts (text TEXT NOT NULL)",
)
