import hashlib
import io
import random
from contextlib import suppress
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image, ImageCms, ImageOps

from mtcom.photos import MAX_BYTES, BadPhotoError, get_photo_key, prepare_photo
from mtcom.records import MAX_DUPLICATE_PHOTO_DISTANCE
from testkit.photos import encode_image, make_image


def prepare_and_open(data, size=384):
    return Image.open(io.BytesIO(prepare_photo(data, size).jpeg))


def compute_mean_error(first, second):
    return np.abs(np.asarray(first, int) - np.asarray(second, int)).mean()


def compute_hamming_distance(first, second):
    return ((first.fingerprint ^ second.fingerprint) % 2**64).bit_count()


@pytest.mark.parametrize(
    ("url", "key"),
    [
        ("http://p0.example/a/b.jpg", "http://p0.example/a/b.jpg"),
        (" //p0.example/b.jpg\n", "https://p0.example/b.jpg"),
        ("http://p0.example/w.h/a/b.jpg", "http://p0.example/600.600/a/b.jpg"),
        ("http://p0.example/b.jpg@160w_160h_1e_1c", "http://p0.example/b.jpg"),
        ("http://p0.example/b.jpg@750w_1l.webp", "http://p0.example/b.jpg"),
        ("http://p0.example/b.jpg%40249w_249h%7Cwatermark%3D1%26r%3D1", "http://p0.example/b.jpg"),
        ("http://p0.example/b.jpg@100w?v=2", "http://p0.example/b.jpg?v=2"),
        ("http://p0.example/logo@2x.png", "http://p0.example/logo@2x.png"),
        ("http://p0.example/b.jpg?by=a@1w", "http://p0.example/b.jpg?by=a@1w"),
        ("http://user@1a.example/a/w.h/b.jpg", "http://user@1a.example/a/w.h/b.jpg"),
    ],
)
def test_url_variants_normalize_to_one_key(url, key):
    assert get_photo_key(url) == key
    assert get_photo_key(key) == key


@given(st.integers(1, 700), st.integers(1, 700), st.integers(1, 400))
def test_shorter_side_is_downscaled_and_never_upscaled(width, height, size):
    image = prepare_and_open(encode_image(make_image(size=(width, height))), size)
    assert min(image.size) == min(width, height, size)
    assert max(image.size) == pytest.approx(
        max(width, height) * min(image.size) / min(width, height), abs=0.51
    )


def test_output_is_quality_90_jpeg_close_to_full_decode():
    original = make_image(size=(1440, 1080))
    photo = prepare_photo(encode_image(original, quality=95))
    image = Image.open(io.BytesIO(photo.jpeg))
    assert photo.sha256 == hashlib.sha256(photo.jpeg).hexdigest()
    assert (
        image.quantization
        == Image.open(io.BytesIO(encode_image(original, quality=90))).quantization
    )
    assert compute_mean_error(image, original.resize((512, 384), Image.Resampling.LANCZOS)) < 2.5


@pytest.mark.parametrize(
    ("format", "mode"),
    [
        *(("JPEG", mode) for mode in ("CMYK", "L")),
        *(("PNG", mode) for mode in ("RGB", "RGBA", "P", "LA")),
        *((format, "RGB") for format in ("WEBP", "BMP", "AVIF")),
        ("GIF", "P"),
    ],
)
def test_formats_and_modes_preserve_colours(format, mode):
    original = make_image(size=(400, 300)).convert(mode)
    image = prepare_and_open(encode_image(original, format), 150)
    assert (image.format, image.mode) == ("JPEG", "RGB")
    expected = original.convert("RGB").resize((200, 150))
    assert compute_mean_error(image, expected) < 6
    assert (
        compute_mean_error(
            prepare_and_open(encode_image(original, format)).resize((200, 150)), expected
        )
        < 6
    )


def test_16_bit_is_scaled_and_transparency_becomes_white():
    assert (
        prepare_and_open(encode_image(Image.new("I;16", (9, 9), 100 * 257), "PNG")).getpixel(
            (4, 4)
        )[0]
        == 100
    )
    transparent = Image.new("RGBA", (9, 9), (0, 0, 0, 0))
    assert prepare_and_open(encode_image(transparent, "PNG")).getpixel((4, 4)) == (255, 255, 255)


def test_animation_uses_first_frame():
    data = encode_image(make_image(1), "GIF", save_all=True, append_images=[make_image(2)])
    assert compute_mean_error(prepare_and_open(data), make_image(1)) < 10


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("format", ["JPEG", "WEBP"])
def test_exif_orientation_is_applied(orientation, format):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    data = encode_image(make_image(size=(400, 300)), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    assert compute_mean_error(prepare_and_open(data, 150), upright.reduce(2)) < 5


@pytest.mark.parametrize("size", [60, 384])
def test_metadata_is_stripped(size):
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "secret"
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    data = encode_image(
        make_image(), exif=exif, comment="secret", xmp=b"secret", icc_profile=profile
    )
    assert data.count(b"secret") == 3
    assert [marker for marker, _ in prepare_and_open(data, size).applist] == ["APP0"]
    assert b"secret" not in prepare_photo(data, size).jpeg


def test_corrupt_exif_is_ignored():
    assert prepare_and_open(encode_image(make_image(), "PNG", exif=b"Exif\0\0nonsense")).size == (
        160,
        120,
    )


@pytest.mark.parametrize(
    ("make_data", "reason"),
    [
        (lambda: b"", "not a JPEG"),
        (lambda: b"\n<!doctype html><title>404</title>", "a web page"),
        (lambda: encode_image(make_image(), "TIFF"), "not a JPEG"),
        (lambda: encode_image(make_image())[:-900], "cut off"),
        (lambda: encode_image(make_image(), "PNG")[:-900], "cut off"),
        (lambda: encode_image(make_image(), "WEBP")[:-900], "cut off"),
        (lambda: encode_image(make_image()) + bytes(MAX_BYTES), "larger than 30 MB"),
        (lambda: encode_image(Image.new("1", (9000, 9000)), "PNG"), "too many pixels"),
        (lambda: encode_image(Image.new("1", (14000, 14000)), "PNG"), "too many pixels"),
        (lambda: encode_image(Image.new("1", (70000, 2)), "PNG"), "too many pixels"),
    ],
)
def test_invalid_data_is_rejected_with_reason(make_data, reason):
    with pytest.raises(BadPhotoError, match=reason):
        prepare_photo(make_data())


@pytest.mark.filterwarnings("ignore")
@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "BMP"]), st.integers(0, 200), st.binary())
def test_corrupt_data_raises_only_bad_photo_error(format, start, corruption):
    data = encode_image(make_image(), format)
    with suppress(BadPhotoError):
        assert (
            prepare_and_open(data[:start] + corruption + data[start + len(corruption) :], 50).mode
            == "RGB"
        )


def test_low_detail_images_have_no_fingerprint():
    gradient = Image.linear_gradient("L")
    for image in (Image.new("RGB", (300, 200), "teal"), gradient, Image.radial_gradient("L")):
        assert prepare_photo(encode_image(image)).fingerprint is None


def test_noise_fingerprints_do_not_match():
    noise = (
        Image.frombytes("L", (400, 400), random.Random(seed).randbytes(400**2)) for seed in range(9)
    )
    photos = [prepare_photo(encode_image(image)) for image in noise]
    for first, second in combinations(photos, 2):
        assert (
            None in (first.fingerprint, second.fingerprint)
            or compute_hamming_distance(first, second) > 10
        )


def test_fingerprints_match_copies_but_not_other_photos(shared):
    paths = sorted((shared / "data/food-photos").iterdir())
    photos = [prepare_photo(path.read_bytes()) for path in paths]
    assert (
        min(compute_hamming_distance(*pair) for pair in combinations(photos, 2))
        > 2 * MAX_DUPLICATE_PHOTO_DISTANCE
    )
    for path, photo in list(zip(paths, photos, strict=True))[::5]:
        with Image.open(path) as image:
            half = image.resize((image.width // 2, image.height // 2))
            copies = (
                encode_image(image, quality=30),
                encode_image(half, quality=30),
                encode_image(half, "WEBP"),
            )
        assert (
            max(compute_hamming_distance(photo, prepare_photo(copy)) for copy in copies)
            <= MAX_DUPLICATE_PHOTO_DISTANCE
        )


def test_prepared_photo_keeps_its_bytes_but_not_trailing_data():
    jpeg = prepare_photo(encode_image(make_image())).jpeg
    assert prepare_photo(jpeg).jpeg == jpeg
    assert b"secret" not in prepare_photo(jpeg + b"secret\xff\xd9").jpeg
