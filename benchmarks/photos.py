"""Benchmark `mtcom photos` against img2dataset, each as a subprocess.

    python -m venv /tmp/peer && /tmp/peer/bin/pip install img2dataset
    python -m benchmarks.photos --img2dataset /tmp/peer/bin/img2dataset

A loopback server in this process serves generated JPEGs of 1440 by 1080 pixels and about
300 kB, with keep-alive and no delay. They are 20 images with a photo's spectrum, tinted
differently for every URL, so that no two stored files are the same. Both tools write files
with the same shorter side at JPEG quality 90, and every run must store every photo. img2dataset
gets the fastest settings that were found for it: a process for each core, 2 threads each, equal
shards, no EXIF extraction, no hashing, no update checks. Results are the fastest of `--repeats`.
"""

import argparse
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import MTCOM_EXECUTABLE, Measurement, measure_command, print_table
from crawler.sample.server import SiteRequest, SiteResponse, serve_http
from mtcom.records import Review
from mtcom.store.database import open_store
from mtcom.store.reviews import add_reviews
from mtcom.workspace import Workspace

WIDTH, HEIGHT = 1440, 1080


def generate_image(generator: np.random.Generator) -> Image.Image:
    """Generate multi-scale noise with larger amplitudes at low frequencies, as in a photo."""
    pixels = np.full((HEIGHT, WIDTH, 3), 128, np.float32)
    for cell_size, amplitude in ((240, 60), (60, 35), (15, 22), (5, 14), (2, 9)):
        noise = generator.integers(0, 256, (HEIGHT // cell_size, WIDTH // cell_size, 3), np.uint8)
        layer = Image.fromarray(noise).resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
        pixels += (np.asarray(layer, np.float32) - 128) * (amplitude / 128)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def encode_jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def make_jpeg_variant(original: bytes, variant_index: int) -> bytes:
    """Encode `variant_index` in the first chroma quantisation entries, without re-encoding."""
    start = original.index(b"\xff\xdb\x00\x43\x01") + 5
    digits = bytes(4 + variant_index // 8**position % 8 for position in range(4))
    return original[:start] + digits + original[start + 4 :]


def handle_request(originals: list[bytes], request: SiteRequest) -> SiteResponse:
    if request.path == "/robots.txt":
        return SiteResponse(status=404)
    variant_index, original_index = divmod(int(Path(request.path).stem), len(originals))
    return SiteResponse(make_jpeg_variant(originals[original_index], variant_index))


def run_mtcom(urls: list[str], size: int, directory: Path) -> Measurement:
    reviews = [
        Review(review_id=str(start), text="好吃", photos=tuple(urls[start : start + 4]))
        for start in range(0, len(urls), 4)
    ]
    with open_store(Workspace(directory), create=True) as store:
        add_reviews(store, reviews)
    options = ["--size", size, "--delay", 0, "--allow-host", "127.0.0.1"]
    return measure_command([MTCOM_EXECUTABLE, "photos", "--workspace", directory, *options])


def run_img2dataset(command: str, urls: list[str], size: int, directory: Path) -> Measurement:
    url_list_path = directory / "urls.txt"
    url_list_path.write_text("\n".join(urls), encoding="utf-8")
    cpu_count = os.cpu_count() or 1
    options = {
        "url_list": url_list_path,
        "output_folder": directory / "photos",
        "image_size": size,
        "resize_mode": "keep_ratio",
        "encode_quality": 90,
        "processes_count": cpu_count,
        "thread_count": 2,
        "number_sample_per_shard": -(-len(urls) // cpu_count),
        "extract_exif": False,
        "compute_hash": None,
    }
    offline_env = {
        "NO_ALBUMENTATIONS_UPDATE": "1",
        "WANDB_MODE": "disabled",
        "WANDB_ERROR_REPORTING": "0",
    }
    arguments = [f"--{name}={value}" for name, value in options.items()]
    return measure_command([command, *arguments], env={**os.environ, **offline_env})


def measure_fastest(
    repeats: int, photo_count: int, run_tool: Callable[..., Measurement], *arguments: object
) -> Measurement:
    measurements = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as directory:
            measurements.append(run_tool(*arguments, Path(directory)))
            stored_count = sum(1 for _ in Path(directory).rglob("*.jpg"))
        if stored_count != photo_count:
            raise SystemExit(
                f"{run_tool.__name__} stored {stored_count} photos, expected {photo_count}"
            )
    return min(measurements)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--img2dataset", default=shutil.which("img2dataset"), metavar="COMMAND")
    parser.add_argument("--photos", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--size", type=int, nargs="+", default=[256, 384])
    parser.add_argument("--repeats", type=int, default=1)
    options = parser.parse_args()
    if not options.img2dataset:
        parser.error("install img2dataset in a separate environment and pass --img2dataset COMMAND")

    def run_benchmarks(base_url: str) -> Iterator[list[str]]:
        for photo_count in options.photos:
            urls = [f"{base_url}/{index}.jpg" for index in range(photo_count)]
            for size in options.size:
                mtcom_result = measure_fastest(options.repeats, photo_count, run_mtcom, urls, size)
                img2dataset_result = measure_fastest(
                    options.repeats, photo_count, run_img2dataset, options.img2dataset, urls, size
                )
                costs = [
                    f"{result.seconds:.1f} s, {result.megabytes:.0f} MB"
                    for result in (mtcom_result, img2dataset_result)
                ]
                yield [
                    f"{photo_count:,}",
                    f"{size} px",
                    *costs,
                    f"{img2dataset_result.seconds / mtcom_result.seconds:.2f}×",
                ]

    generator = np.random.default_rng(0)
    with serve_http(
        partial(handle_request, [encode_jpeg(generate_image(generator)) for _ in range(20)])
    ) as base_url:
        print_table(
            ["Photos", "Shorter side", "mtcom", "img2dataset", "Ratio"], run_benchmarks(base_url)
        )


if __name__ == "__main__":
    main()
