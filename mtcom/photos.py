"""Normalize photo URLs, and convert photo bytes to the stored format.

Every review reader normalizes URLs, so Pillow and NumPy are imported lazily.
"""

import hashlib
import io
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import TYPE_CHECKING

from mtcom.records import Photo

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from PIL.Image import Image

MAX_BYTES = 30_000_000
MAX_PIXELS = 80_000_000
JPEG_QUALITY = 90

_FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "AVIF")
# Exceptions that Pillow's decoders raise on corrupt data.
_DECODE_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    struct.error,
)
_EXIF_ORIENTATION_TAG = 0x0112
_TRANSPOSE_BY_ORIENTATION = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}
_MAX_JPEG_SIDE = 65_500
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[^\0]")
_SIZE_PLACEHOLDER = re.compile(r"^(https?://[^/]+)/w\.h/", re.IGNORECASE)
# Follows the file name, as in b.jpg@160w_160h_1e_1c or b.jpg%40750w%7Cwatermark%3D1.
_THUMBNAIL_SUFFIX = re.compile(
    r"^([^?]+?)(?:@|%40)\d+[whelcqQp](?:(?:[_.|]|%7[cC])[^/?]{0,500})?(?=$|\?)"
)
_GRID_SIZE = 32
# Flat indices of the 64 lowest frequencies in a 10x10 DCT block, excluding the DC term.
_LOW_FREQUENCY_INDICES = sorted(
    range(100), key=lambda index: (index // 10) ** 2 + (index % 10) ** 2
)[1:65]
_MIN_MEDIAN_MAGNITUDE = 1.5  # 99% of real photos exceed 14


class BadPhotoError(ValueError):
    """The bytes are not a usable photo. The message gives the reason."""


def get_photo_key(url: str) -> str:
    """Return the canonical `url`: thumbnail suffix removed, `/w.h/` placeholder substituted."""
    url = url.strip()
    if url.startswith("//"):
        url = "https:" + url
    if "/w.h/" in url:
        url = _SIZE_PLACEHOLDER.sub(r"\1/600.600/", url)
    if "@" in url or "%40" in url:
        url = _THUMBNAIL_SUFFIX.sub(r"\1", url)
    return url


def prepare_photo(data: bytes, size: int = 384) -> Photo:
    """Convert `data` to an upright RGB JPEG without metadata, with shorter side at most `size`.

    A photo that is already in this format keeps its bytes.
    """
    with open_photo(data) as original:
        image = _decode_image(original, size)
    image.info.clear()
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=JPEG_QUALITY)
    jpeg = buffer.getvalue()
    if _has_same_encoding(data, jpeg):
        jpeg = data
    return Photo(jpeg, hashlib.sha256(jpeg).hexdigest(), _compute_fingerprint(image))


def _has_same_encoding(data: bytes, jpeg: bytes) -> bool:
    """Return whether `data` has the headers of `jpeg`, then only one scan and the end marker."""
    scan_start = jpeg.index(_START_OF_SCAN) + len(_START_OF_SCAN)
    marker = data.startswith(jpeg[:scan_start]) and _JPEG_MARKER.search(data, scan_start)
    return bool(marker and data[marker.start() :] == _END_OF_IMAGE)


@contextmanager
def open_photo(data: bytes) -> Iterator["Image"]:
    """Open `data` without decoding it. Errors, also inside the block, raise `BadPhotoError`."""
    from PIL import Image, UnidentifiedImageError

    if len(data) > MAX_BYTES:
        raise BadPhotoError(f"larger than {MAX_BYTES // 10**6} MB")
    try:
        image = Image.open(io.BytesIO(data), formats=_FORMATS)
        if image.width * image.height > MAX_PIXELS:
            raise BadPhotoError("too many pixels")
        yield image
    except BadPhotoError:
        raise
    except UnidentifiedImageError as error:
        if data.lstrip().startswith(b"<"):
            raise BadPhotoError("a web page, not a photo") from error
        raise BadPhotoError("not a JPEG, PNG, WebP, GIF, BMP or AVIF photo") from error
    except Image.DecompressionBombError as error:
        raise BadPhotoError("too many pixels") from error
    except _DECODE_ERRORS as error:
        raise BadPhotoError("cut off or damaged") from error


def _decode_image(original: "Image", size: int) -> "Image":
    import pic_scale
    from PIL import Image

    scale = min(1, size / min(original.size))
    target_size = (round(original.width * scale), round(original.height * scale))
    if max(target_size) > _MAX_JPEG_SIDE:
        raise BadPhotoError("too many pixels")
    original.draft(None, target_size)  # lets a JPEG decode at down to 1/8 scale
    original.load()
    image = _convert_to_rgb(original)
    if image.size == target_size:
        image = image.copy()  # detach from `original`, whose plugin may need the metadata
    else:  # pic-scale takes a quarter of the time of Pillow's filter
        image = pic_scale.resize(image, target_size, pic_scale.Resampling.LANCZOS)
    with suppress(*_DECODE_ERRORS):  # missing or corrupt EXIF data: keep the orientation
        image = image.transpose(
            Image.Transpose[_TRANSPOSE_BY_ORIENTATION[original.getexif()[_EXIF_ORIENTATION_TAG]]]
        )
    return image


def _convert_to_rgb(image: "Image") -> "Image":
    """Convert `image` to RGB, compositing any transparency onto white."""
    from PIL import Image

    if image.mode == "I;16":
        image = image.point(lambda value: value / 257).convert("L")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _compute_fingerprint(image: "Image") -> int | None:
    """Return a perceptual hash: one bit for each of the 64 lowest luminance DCT frequencies."""
    import numpy as np
    from PIL import Image

    grid = image.convert("L").resize(
        (_GRID_SIZE, _GRID_SIZE), Image.Resampling.BILINEAR, reducing_gap=3
    )
    basis = _get_dct_basis()
    # Two small products, because one large product would make BLAS start threads.
    coefficients = (basis @ np.asarray(grid) @ basis.T).take(_LOW_FREQUENCY_INDICES)
    median_magnitude = np.sort(np.abs(coefficients))[32]
    if median_magnitude < _MIN_MEDIAN_MAGNITUDE:
        return None
    # Threshold above 0: half of a symmetric image's coefficients are 0, with a noise-driven sign.
    return int.from_bytes(np.packbits(coefficients > median_magnitude / 5).tobytes(), signed=True)


@cache
def _get_dct_basis() -> "NDArray[np.float64]":
    """Return the 10 lowest-frequency DCT basis vectors at unit norm, shape (10, _GRID_SIZE)."""
    import numpy as np

    basis = np.cos(np.outer(np.arange(10), np.arange(_GRID_SIZE) + 0.5) * np.pi / _GRID_SIZE)
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))
