"""Generate and encode synthetic images."""

import io
import random

from PIL import Image


def make_image(seed=0, size=(160, 120)):
    """Return a smooth random RGB image of `size`, determined by `seed`."""
    cells = Image.frombytes("RGB", (12, 9), random.Random(seed).randbytes(12 * 9 * 3))
    return cells.resize(size, Image.Resampling.BICUBIC)


def encode_image(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()
