"""Restore imported photos from the files that they were imported with."""

import logging
from collections.abc import Collection

from mtcom.errors import UserError
from mtcom.importing import ImportOptions
from mtcom.progress import show_status
from mtcom.readers.files import read_file
from mtcom.readers.local_photos import LocalPhotoImporter, extract_photo_references
from mtcom.readers.sheet import ReadReport
from mtcom.store.batches import pack_list
from mtcom.store.connection import Store
from mtcom.store.imports import ImportRecord, compute_file_hash, read_imports

logger = logging.getLogger(__name__)


def restore_imported_photos(store: Store, keys: Collection[str]) -> int:
    """Store the photos `keys` again from unchanged source files. Return the restored count."""
    execute, packed_keys = store.connection.execute, pack_list(list(keys))
    rows = execute(
        """WITH affected AS (
            SELECT number, import_id FROM reviews, json_each(reviews.photos) AS link
            WHERE link.value IN (SELECT value FROM json_each(?))
        ) SELECT sha256 FROM imports WHERE format != 'responses' AND id IN (
            SELECT import_id FROM affected
            UNION SELECT contributions.import_id FROM affected JOIN contributions ON review = number
        )""",
        (packed_keys,),
    )
    hashes = {sha256 for (sha256,) in rows}
    for record in read_imports(store):
        if record.sha256 in hashes:
            try:
                _import_photos(store, record)
            except (UserError, OSError) as error:
                logger.warning("Cannot restore the photos of %s: %s", record.path, error)
    (restored_count,) = execute(
        """SELECT count(*) FROM json_each(?) CROSS JOIN photos ON photos.key = value
        WHERE status = 'stored'""",
        (packed_keys,),
    ).fetchone()
    return int(restored_count)


def _import_photos(store: Store, record: ImportRecord) -> None:
    if not record.path.is_file() or compute_file_hash(record.path) != record.sha256:
        raise UserError("the file was moved or changed after its import.")
    options, report = ImportOptions(**record.options), ReadReport()
    read_options = options.make_read_options(store.workspace, has_reviews=True)
    photos = LocalPhotoImporter(store, record.path, options.photo_directory, report.notes)
    with show_status(f"Restoring the photos of {record.name}"), store.transaction():
        for table in read_file(record.path, read_options, report):
            photos.replace_references([], extract_photo_references(table)[1])
