"""The model inputs of one row, in a form that can be hashed and sent to other processes."""

from typing import NamedTuple

from models.prediction.predictor import Query
from mtcom.photos import BadPhotoError, open_photo, prepare_photo

_JPEG_MAGIC = b"\xff\xd8"


class Request(NamedTuple):
    """The model inputs of one row. Each photo is its bytes, or the reason it was skipped."""

    text: str
    tags: list[str]
    photos: list[bytes | str]
    from_dataset: bool

    def to_query(self) -> tuple[Query, list[str | None]]:
        """Return the query, and each photo's skip reason (`None` if the photo is used)."""
        jpegs = [
            photo if isinstance(photo, str) else self._prepare_jpeg(photo) for photo in self.photos
        ]
        query = Query(self.text, [jpeg for jpeg in jpegs if isinstance(jpeg, bytes)], self.tags)
        return query, [jpeg if isinstance(jpeg, str) else None for jpeg in jpegs]

    def _prepare_jpeg(self, photo: bytes) -> bytes | str:
        try:
            if self.from_dataset and photo.startswith(_JPEG_MAGIC):  # unchanged, as in `evaluate`
                with open_photo(photo) as image:  # a truncated JPEG would fail its batch
                    image.draft(None, (1, 1))
                    image.load()
                return photo
            return prepare_photo(photo).jpeg
        except BadPhotoError as error:
            return f"which are unusable ({error})"
