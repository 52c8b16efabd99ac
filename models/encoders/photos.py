"""Frozen photo features: a pretrained backbone's feature map, or raw pixels."""

import inspect
import json
import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import PIL
import torch
import xxhash
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from models.config.schema import PhotoSettings
from models.encoders.pretrained import handle_load_errors, load_pretrained_model
from models.runtime.devices import (
    is_out_of_memory,
    report_out_of_memory,
    run_with_batch_splitting,
    should_use_bfloat16,
)
from mtcom.errors import UserError
from mtcom.photos import BadPhotoError, open_photo

if TYPE_CHECKING:
    from transformers import PreTrainedModel

BACKBONE_DIRECTORY = "photo-encoder"
BATCH_SIZE = 32
OUT_OF_MEMORY_HINT = (
    "Lower photos.size, or choose a smaller photos.encoder, in training's --config file."
)
ENCODER_HINT = "Name a vision model such as DINOv2, ViT, ResNet, CLIP or SigLIP."


class PhotoEncoder:
    """Encodes JPEGs as arrays of `shape`: (side, side, channels)."""

    def __init__(
        self,
        settings: PhotoSettings,
        device: torch.device,
        run_directory: Path | None = None,
        precision: str = "float32",
    ):
        """If `run_directory` is given, load the backbone that is saved there."""
        self._settings, self._device = settings, device
        self._bfloat16 = should_use_bfloat16(precision, device)
        self._backbone = None
        with report_out_of_memory(device, "loading the photo encoder", OUT_OF_MEMORY_HINT):
            if settings.encoder != "none":
                name = settings.encoder
                self._backbone = (
                    load_pretrained_model(str(run_directory / BACKBONE_DIRECTORY), strict=True)
                    if run_directory
                    else _download_backbone(name)
                )
                torch.nn.Module.to(self._backbone, device).eval()
            blank = np.zeros((settings.size, settings.size, 3), np.uint8)
            try:
                self.shape: tuple[int, ...] = self._extract_features([blank])[0].shape
            except (AttributeError, RuntimeError, TypeError, ValueError) as error:
                if is_out_of_memory(error):
                    raise
                raise UserError(
                    f"photos.encoder {settings.encoder} gives no feature map for a photo of "
                    f"photos.size {settings.size}: {error}\nTry another size. {ENCODER_HINT}"
                ) from error
        self.backbone_width = None if self._backbone is None else self.shape[2]

    @property
    def key(self) -> str:
        """A cache key for the features, which covers the backbone's config and weights."""
        digest = xxhash.xxh3_128(f"{self._settings.size} {self.shape} {PIL.__version__}".encode())
        if self._backbone is not None:
            config = self._backbone.config.to_dict()
            for ignored_key in ("_name_or_path", "architectures", "transformers_version"):
                config.pop(ignored_key, None)
            digest.update(f"{self._bfloat16} {json.dumps(config, sort_keys=True)}".encode())
            for name, weights in self._backbone.state_dict().items():
                if not name.startswith("pooler."):  # unused, and random if the file has none
                    digest.update(name.encode() + weights.cpu().numpy().tobytes())
        return digest.hexdigest()

    def save(self, run_directory: Path) -> None:
        if self._backbone is not None:
            self._backbone.save_pretrained(run_directory / BACKBONE_DIRECTORY)

    def encode(self, jpegs: Sequence[bytes]) -> NDArray[np.float16]:
        with (
            report_out_of_memory(self._device, "encoding photos", OUT_OF_MEMORY_HINT),
            ThreadPoolExecutor(torch.get_num_threads()) as executor,  # one thread starves a GPU
        ):
            features = np.empty((len(jpegs), *self.shape), np.float16)
            for start in range(0, len(jpegs), BATCH_SIZE):
                pixels = list(executor.map(self._decode_pixels, jpegs[start : start + BATCH_SIZE]))
                features[start : start + BATCH_SIZE] = run_with_batch_splitting(
                    self._extract_features, pixels
                )
        return features

    def _decode_pixels(self, jpeg: bytes) -> NDArray[np.uint8]:
        size = (self._settings.size, self._settings.size)
        try:
            with open_photo(jpeg) as image:
                image.draft("RGB", size)  # decodes at 1/2, 1/4 or 1/8 scale if `size` allows
                return np.asarray(image.convert("RGB").resize(size, Image.Resampling.BICUBIC))
        except BadPhotoError as error:
            raise UserError(
                f"Cannot decode a photo in the dataset: {error}. Run `mtcom build` again."
            ) from error

    @torch.no_grad()
    def _extract_features(self, photos: Sequence[NDArray[np.uint8]]) -> list[NDArray[np.float32]]:
        """Map each photo (size, size, 3) to features (side, side, channels)."""
        pixels, backbone = torch.from_numpy(np.stack(photos)), self._backbone
        if backbone is None:
            return list((pixels / 255 * 4 - 2).numpy())
        pixels = pixels.to(self._device) / 255
        mean, std = map(pixels.new_tensor, (backbone.config.image_mean, backbone.config.image_std))
        interpolates = "interpolate_pos_encoding" in inspect.signature(backbone.forward).parameters
        options = {"interpolate_pos_encoding": True} if interpolates else {}
        with torch.autocast(self._device.type, torch.bfloat16, self._bfloat16):
            outputs = backbone(((pixels - mean) / std).permute(0, 3, 1, 2), **options)
        # Pool on the CPU: MPS requires the input size to be divisible by the output size.
        hidden: Tensor = outputs.last_hidden_state.cpu().float()
        if hidden.dim() == 3:  # a transformer's patches, after its class and register tokens
            side = math.isqrt(hidden.shape[1])
            hidden = hidden[:, -side * side :].transpose(1, 2).unflatten(2, (side, side))
        pooled = torch.nn.functional.adaptive_avg_pool2d(hidden, self._settings.grid)
        return list(pooled.permute(0, 2, 3, 1).numpy())


def _download_backbone(name: str) -> "PreTrainedModel":
    """Load the backbone, and copy its pixel mean and std into its config so they are saved."""
    from transformers import ImageProcessingMixin

    network = load_pretrained_model(name)
    backbone: PreTrainedModel = getattr(network, "vision_model", network)  # of CLIP or SigLIP
    if backbone.main_input_name != "pixel_values":
        raise UserError(f"photos.encoder {name} does not read images. {ENCODER_HINT}")
    with handle_load_errors(name):
        processor, _ = ImageProcessingMixin.get_image_processor_dict(name)
    backbone.config.update(
        {key: processor.get(key, [0.5] * 3) for key in ("image_mean", "image_std")}
    )
    return backbone
