"""A damaged or malicious run is rejected with an error that names its path."""

import json
import os
import pickle
import shutil
import zipfile
from pathlib import Path

import pytest
import spacy
import torch
from safetensors.torch import save_file

import models
from models.runs.storage import read_tensors
from mtcom import UserError

FILES = (
    "run.json",
    "weights.safetensors",
    "taxonomy.toml",
    "text-encoder/config.json",
    "text-encoder/tokenizer.json",
    "text-encoder/tokenizer_config.json",
)
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2 + 3],
    "wrong type": lambda content: b"[1, 2]",
    "deeply nested": lambda content: b'{"a":' * 50_000 + b"1" + b"}" * 50_000,
}


@pytest.fixture
def run(aesal_run, tmp_path):
    return shutil.copytree(aesal_run, tmp_path / "run")


def assert_rejected(run, message="damaged"):
    with pytest.raises(UserError, match=message) as raised:
        models.Predictor(run)
    assert str(run) in str(raised.value)


def set_json_value(path, dotted_key, value):
    content = parent = json.loads(path.read_bytes())
    *parent_keys, last_key = dotted_key.split(".")
    for key in parent_keys:
        parent = parent[key]
    parent[last_key] = value
    path.write_text(json.dumps(content), "utf-8")


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("name", FILES)
def test_damaged_file_is_rejected(name, corruption, run):
    (run / name).write_bytes(CORRUPTIONS[corruption]((run / name).read_bytes()))
    assert_rejected(run, "damaged|taxonomy")


@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_damaged_vocabulary_is_rejected(corruption, text_run, tmp_path):
    path = shutil.copytree(text_run, tmp_path / "run") / "vocabulary.json"
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert_rejected(path.parent)


@pytest.mark.parametrize("name", ["metrics.json", "checkpoint.safetensors"])
def test_training_rejects_damaged_file(name, text_run, text_workspace, tmp_path):
    run = shutil.copytree(text_run, tmp_path / "run")
    (run / "metrics.json").unlink()
    (run / name).write_bytes(b"{}")
    with pytest.raises(UserError, match=f"{name} is damaged.*Delete it"):
        models.train("memcapsnet", preset="tiny", epochs=6, out=run, workspace=text_workspace)


@pytest.mark.parametrize(
    ("name", "key", "value", "message"),
    [
        ("run.json", "format_version", 3, "Upgrade mtcom"),
        ("run.json", "format_version", "one", "damaged"),
        ("run.json", "task.label_counts", {}, "do not match"),
        ("run.json", "task.classes", [], "do not match"),
        ("text-encoder/config.json", "vocab_size", 10**9, "far larger network"),
        ("text-encoder/config.json", "num_hidden_layers", 10**9, "limit is 1,000"),
        ("text-encoder/config.json", "num_labels", 10**9, "limit is 100,000"),
        ("text-encoder/config.json", "hidden_size", 32, "size mismatch"),
        ("text-encoder/config.json", "attn_implementation", "some/kernel", "could run code"),
        ("text-encoder/config.json", "configuration_files", ["../x.json"], "other files"),
        ("text-encoder/tokenizer_config.json", "vocab_file", "../../notes.txt", "other files"),
    ],
)
def test_invalid_setting_is_rejected(name, key, value, message, run):
    set_json_value(run / name, key, value)
    assert_rejected(run, message)


@pytest.mark.parametrize(
    "corrupt", [torch.Tensor.half, torch.Tensor.int, lambda tensor: tensor / 0]
)
def test_weights_must_be_finite_float32(corrupt, run, aesal_run):
    weights, metadata = read_tensors(aesal_run / "weights.safetensors")
    weights["places"] = corrupt(weights["places"])
    save_file(weights, run / "weights.safetensors", {"note": metadata})
    assert_rejected(run, "places must contain only finite")


@pytest.mark.parametrize("name", ["run.json", "taxonomy.toml", "text-encoder/tokenizer.json"])
def test_oversized_file_is_rejected_before_reading(name, run):
    os.truncate(run / name, 65 << 20)
    assert_rejected(run, "the limit is")


@pytest.mark.skipif(os.name == "nt", reason="creating a symlink requires a privilege")
@pytest.mark.parametrize("name", ["weights.safetensors", "text-encoder", FILES[-1]])
def test_symlink_outside_run_directory_is_rejected(name, run, tmp_path):
    (run / name).rename(tmp_path / "outside")
    (run / name).symlink_to(tmp_path / "outside")
    assert_rejected(run, "it is a link")


def test_missing_component_is_not_fetched_from_hub(run, monkeypatch):
    shutil.rmtree(run / "text-encoder")
    monkeypatch.chdir(run.parent)
    with pytest.raises(UserError, match="run is damaged") as raised:
        models.Predictor("run")
    assert "tried to reach" not in str(raised.value)


@pytest.fixture
def parser_directory(run):
    """The parser directory of `run`, which is edited to look as if trained with a parser."""
    pipeline = spacy.blank("zh")
    pipeline.add_pipe("sentencizer", name="first")
    pipeline.to_disk(run / "parser")
    set_json_value(run / "run.json", "config.network.parser", "auto")
    (run / "parser/tokenizer/pkuseg_model").mkdir()
    return run / "parser"


class PicklePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_parser_pickle_is_not_loaded(parser_directory, tmp_path):
    payload = pickle.dumps(PicklePayload(tmp_path / "executed"))
    (parser_directory / "tokenizer/pkuseg_model/features.pkl").write_bytes(payload)
    assert_rejected(parser_directory.parent, "could run code")
    assert not (tmp_path / "executed").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('factory = "sentencizer"', 'source = "pytest"', "sets source"),
        ("after_creation = null", 'after_creation = {"@callbacks": "any"}', "sets @callbacks"),
        ('pipeline = ["first"]', 'pipeline = ["../first"]', "outside the directory"),
        ("dev = null", f'dev = "{"${paths.train}" * 40}"', "variables"),
    ],
)
def test_unsafe_parser_config_is_rejected(old, new, message, parser_directory):
    config = parser_directory / "config.cfg"
    config.write_text(config.read_text("utf-8").replace(old, new), "utf-8")
    assert_rejected(parser_directory.parent, message)


def test_archive_limit_applies_to_uncompressed_size(parser_directory, monkeypatch):
    monkeypatch.setattr("models.runs.validation.MAX_OTHER_MEGABYTES", 1)
    path = parser_directory / "tokenizer/pkuseg_model/weights.npz"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", bytes(2 << 20))
    assert_rejected(parser_directory.parent, "size is 2 MB")
