"""Create small stores for tests, and read the datasets built from them."""

import hashlib
import random

import pyarrow.parquet as pq

from mtcom.records import Photo, Review
from mtcom.store.database import open_store
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from mtcom.workspace import Workspace


def make_text(seed, length=40):
    """Return `length` random CJK characters, so that texts are similar only by construction."""
    return "".join(map(chr, random.Random(seed).choices(range(0x4E00, 0x5E00), k=length)))


def make_review(index, **fields):
    defaults = {"review_id": str(index), "text": make_text(index), "rating": 1 + index % 5}
    return Review(**defaults | fields)


def populate_store(directory, reviews, fingerprints=None, missing=()):
    """Store `reviews`, and a stub file for each photo key that is not in `missing`."""
    workspace = Workspace.from_path(directory)
    with open_store(workspace, create=True) as store, store.transaction():
        add_reviews(store, reviews)
        for key in {key for record in reviews for key in record.photos} - set(missing):
            digest = hashlib.sha256(key.encode()).hexdigest()
            add_photo(store, key, Photo(key.encode(), digest, (fingerprints or {}).get(key)))
    return workspace.root


def read_rows(directory):
    """Return the rows of the dataset in `directory` by review id, each with a "split" key."""
    return {
        row["review_id"]: row | {"split": path.name.split("-")[0]}
        for path in sorted(directory.glob("data/*.parquet"))
        for row in pq.read_table(path).to_pylist()
    }


def read_files(directory):
    files = (path for path in directory.rglob("*") if path.is_file())
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in files}
