import json

import numpy as np
import pytest
import transformers

from models.config.schema import PhotoSettings
from models.encoders.photos import PhotoEncoder
from models.runs.validation import list_component_files, validate_config
from models.runtime.devices import CPU
from mtcom import UserError
from testkit import corpus

TOWER = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}


def save_model(directory, config):
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    statistics = {"image_mean": [0.4] * 3, "image_std": [0.3] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(statistics), "utf-8")
    return str(directory)


def make_two_tower_config(family):
    return transformers.AutoConfig.for_model(
        family,
        text_config={**TOWER, "vocab_size": 20},
        vision_config={**TOWER, "image_size": 32, "patch_size": 8},
    )


@pytest.mark.parametrize("size", [32, 50])
@pytest.mark.parametrize("family", ["clip", "siglip", "chinese_clip"])
def test_vision_tower_is_used_saved_and_reloaded(family, size, tmp_path):
    name = save_model(tmp_path / "model", make_two_tower_config(family))
    settings = PhotoSettings(encoder=name, size=size, grid=2)
    encoder, jpegs = PhotoEncoder(settings, CPU), [corpus.make_image(0), corpus.make_image(1)]
    features = encoder.encode(jpegs)
    assert features.shape == (2, 2, 2, 8)
    assert not np.array_equal(features[0], features[1])
    encoder.save(tmp_path / "run")
    for path in list_component_files(tmp_path / "run"):
        validate_config(path)
    reloaded = PhotoEncoder(settings, CPU, tmp_path / "run")
    np.testing.assert_array_equal(reloaded.encode(jpegs), features)
    assert reloaded.key == encoder.key


def test_unsuitable_encoder_is_refused(tmp_path):
    text_model = save_model(tmp_path / "bert", transformers.BertConfig(vocab_size=20, **TOWER))
    with pytest.raises(UserError, match="does not read images"):
        PhotoEncoder(PhotoSettings(encoder=text_model), CPU)
    config = transformers.ViTConfig(image_size=64, patch_size=32, **TOWER)
    with pytest.raises(UserError, match=r"photos\.size 16"):
        PhotoEncoder(PhotoSettings(encoder=save_model(tmp_path / "vit", config), size=16), CPU)
