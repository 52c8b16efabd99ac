"""Draw a photo from its name: plates on a table, warmer and brighter with more stars."""

import colorsys
import io
import random
import re

from PIL import Image, ImageDraw

_WIDTH, _HEIGHT = 192, 144


def draw_photo(name: str) -> bytes | None:
    if not (match := re.fullmatch(r"synthetic-([1-5])-\d+-\d+\.jpg", name)):
        return None
    rng = random.Random(name)
    sentiment = (int(match[1]) - 1) / 4 + rng.gauss(0, 0.12)

    def sample_colour(brightness: float) -> tuple[int, ...]:
        hue = (0.6 - 0.55 * sentiment + rng.gauss(0, 0.04)) % 1
        value = min(1, brightness * (0.75 + 0.25 * sentiment))
        return tuple(round(255 * channel) for channel in colorsys.hsv_to_rgb(hue, 0.6, value))

    image = Image.new("RGB", (_WIDTH, _HEIGHT), sample_colour(0.45))
    draw = ImageDraw.Draw(image)
    for _ in range(9):
        centre = (rng.uniform(0, _WIDTH), rng.uniform(0, _HEIGHT))
        radius = rng.uniform(12, 34)
        draw.circle(
            centre, radius, fill=sample_colour(rng.uniform(0.2, 1)), outline="ivory", width=4
        )
    draw.text((4, _HEIGHT - 14), "SYNTHETIC", fill="white", stroke_width=1, stroke_fill="black")
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
