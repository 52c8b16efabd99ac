"""Write small input files, and read them back through the importer."""

import csv
import io

from PIL import Image

from mtcom.importing import import_files
from mtcom.readers.table import read_table
from mtcom.store.database import open_store
from mtcom.store.rows import read_reviews


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **dialect).writerows(rows)
    return buffer.getvalue()


def write_file(path, content, encoding="utf-8"):
    """Write `content`, either text or a list of CSV rows, to `path`. Return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(
        (content if isinstance(content, str) else format_csv(content)).encode(encoding)
    )
    return path


def write_photo(path, colour="red"):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (40, 30), colour).save(path)
    return path


def read_rows(path, **columns):
    return [row for batch in read_table(path, columns) for row in batch.to_pylist()]


def read_column(directory, name, cells, field):
    rows = [["评论", name], *(["好吃", cell] for cell in cells)]
    return [row[field] for row in read_rows(write_file(directory / "column.csv", rows))]


def import_file(workspace, path, **options):
    (file,) = import_files(path, workspace=workspace.root, **options).files
    return file


def read_stored_reviews(workspace):
    with open_store(workspace) as store:
        return list(read_reviews(store))
