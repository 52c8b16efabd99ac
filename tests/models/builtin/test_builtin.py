"""The bundled model, on its real base encoder from the Hugging Face cache."""

import os

import pytest
from huggingface_hub import try_to_load_from_cache

import models
from builtin_model.reviews import read_written_reviews
from models.builtin import BUILTIN_DIRECTORY
from models.runs.storage import read_record

ENCODER = read_record(BUILTIN_DIRECTORY).config.network.encoder


@pytest.fixture(scope="module")
def predictor(tmp_path_factory):
    if not isinstance(try_to_load_from_cache(ENCODER, "model.safetensors"), str):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{ENCODER} is not in the cache")
    return models.Predictor("builtin", workspace=tmp_path_factory.mktemp("empty") / "absent")


def predict_polarities(predictor, text):
    return {label.aspect: label.polarity for label in predictor.predict(text).labels}


def test_bundled_files_are_under_five_megabytes():
    files = [path for path in BUILTIN_DIRECTORY.iterdir() if path.is_file()]
    assert sum(path.stat().st_size for path in files) < 5e6


def test_aspects_and_terms_of_a_mixed_review(predictor):
    text = "牛肉很嫩，就是等了四十分钟才上菜"
    polarities = predict_polarities(predictor, text)
    expected = {"tastes": "positive", "service": "negative", "prices": "not_mentioned"}
    assert polarities.items() >= expected.items()
    assert ("牛肉", "positive") in [
        (span.text, span.polarity) for span in predictor.predict(text).spans
    ]


@pytest.mark.parametrize(
    ("text", "aspect"),
    [
        ("叫了三遍都没人过来加水", "service"),
        ("桌子上还留着上一桌的骨头和纸巾", "environment"),
        ("两个人随便点了点就花了八百，钱包哭了", "prices"),
    ],
)
def test_indirect_complaint_is_negative(predictor, text, aspect):
    assert text not in {review.text for review in read_written_reviews()}
    assert predict_polarities(predictor, text)[aspect] == "negative"


@pytest.mark.parametrize("text", ["明天下午三点在二楼会议室开会", "qwertyuiop"])
def test_text_that_is_no_review_mentions_nothing(predictor, text):
    assert set(predict_polarities(predictor, text).values()) == {"not_mentioned"}


def test_missing_encoder_gives_a_message_when_offline(mtcom, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    message = mtcom("predict", "builtin", "--text", "好吃", status=2).stderr
    assert ENCODER in message
    assert "HF_ENDPOINT" in message
    assert "damaged" not in message
