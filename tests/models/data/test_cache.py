import json
import os
import shutil
import threading
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch
from filelock import FileLock
from transformers import ViTConfig, ViTModel

import models
from models.config.schema import PhotoSettings
from models.data import packs
from models.data.cache import MAX_UNUSED_DAYS, fill_cache
from models.data.features import REVIEW_COLUMNS, open_features
from models.encoders.photos import PhotoEncoder
from models.encoders.words import WordTokenizer
from models.runtime.devices import CPU
from mtcom import open_dataset
from testkit import corpus


def flip_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("corrupt", [lambda content: b"", lambda content: content[:-20], flip_bit])
def test_corrupt_file_is_recomputed(corrupt, photo_run, tmp_path, caplog):
    expected = models.evaluate(photo_run, workspace=tmp_path)
    files = {path: path.read_bytes() for path in tmp_path.glob("cache/*.arrow")}
    for path, content in files.items():
        path.write_bytes(corrupt(content))
    assert models.evaluate(photo_run, workspace=tmp_path) == expected
    assert {path: path.read_bytes() for path in files} == files
    assert caplog.text.count("is corrupt") == len(files) == 4


def test_rewritten_data_file_with_stale_manifest_invalidates_the_cache(
    text_run, text_workspace, tmp_path
):
    data = shutil.copytree(text_workspace / "dataset", tmp_path / "dataset")
    assert models.evaluate(text_run, data=data, workspace=tmp_path).reviews > 5
    (path,) = data.glob("data/test-*")
    pq.write_table(pq.read_table(path, memory_map=False)[:5], path)
    assert models.evaluate(text_run, data=data, workspace=tmp_path).reviews == 5


class RecordingTokenizer(WordTokenizer):
    def __init__(self):
        self.texts = []

    def tokenize(self, texts):
        self.texts += texts
        return super().tokenize(texts)


class RecordingPhotoEncoder(PhotoEncoder):
    def __init__(self):
        super().__init__(PhotoSettings(encoder="none", size=16), CPU)
        self.jpegs = []

    def encode(self, jpegs):
        self.jpegs += jpegs
        return super().encode(jpegs)


def read_through_cache(data, cache_directory):
    """Check each cached train review, and return the texts and photos that had to be computed."""
    dataset, tokenizer, encoder = open_dataset(data), RecordingTokenizer(), RecordingPhotoEncoder()
    rows = [row for table in dataset.batches("train") for row in table.to_pylist()]
    with open_features(dataset, "train", tokenizer, encoder, cache_directory) as features:
        computed = list(tokenizer.texts), list(encoder.jpegs)
        assert len(features) == len(rows)
        for index, row in enumerate(rows):
            assert features.read_review(index) == {name: row[name] for name in REVIEW_COLUMNS}
            np.testing.assert_equal(
                features.read_tokens(index), tokenizer.tokenize([row["text"]])[0]
            )
            expected = encoder.encode([photo["bytes"] for photo in row["photos"]])
            np.testing.assert_equal(features.read_photos(index), list(expected))
    return computed


def edit_train_rows(data, edit):
    (path,) = data.glob("data/train-*")
    table = pq.read_table(path, memory_map=False)
    rows = table.to_pylist()
    edit(rows)
    pq.write_table(pa.Table.from_pylist(rows, table.schema), path, row_group_size=50)


def test_only_new_texts_and_photos_are_computed(photo_workspace, tmp_path):
    data, cache = (
        shutil.copytree(photo_workspace / "dataset", tmp_path / "data"),
        tmp_path / "cache",
    )
    texts, jpegs = read_through_cache(data, cache)
    assert (len(texts), len(jpegs)) == (160, len(set(jpegs)))
    file_count = len(list(cache.iterdir()))

    def change_label_and_order(rows):
        rows[0]["labels"][0]["polarity"] = "not_mentioned"
        rows.reverse()

    edit_train_rows(data, change_label_and_order)
    assert read_through_cache(data, cache) == ([], [])
    assert len(list(cache.iterdir())) == file_count

    def change_content(rows):
        rows[5]["text"] = "换了一条"
        next(row for row in rows if row["photos"])["photos"][0]["bytes"] = corpus.make_image(0, 6)

    edit_train_rows(data, change_content)
    assert read_through_cache(data, cache) == (["换了一条"], [corpus.make_image(0, 6)])


def test_small_packs_are_merged(text_workspace, tmp_path, monkeypatch):
    monkeypatch.setattr(packs, "MAX_EXTRA_PACKS", 1)
    data = shutil.copytree(text_workspace / "dataset", tmp_path / "data")
    computed_texts = []
    for index in range(4):
        edit_train_rows(data, lambda rows, index=index: rows[index].update(text=f"新{index}"))
        computed_texts.append(read_through_cache(data, tmp_path / "cache")[0])
    assert computed_texts[1:3] == [["新1"], ["新2"]]
    assert len(computed_texts[3]) == 2
    assert read_through_cache(data, tmp_path / "cache")[0] == []


def test_unused_files_are_pruned(photo_workspace, text_workspace, tmp_path):
    read_through_cache(text_workspace / "dataset", tmp_path)
    (tmp_path / "notes.txt").touch()
    retained_paths = set(tmp_path.iterdir())
    read_through_cache(photo_workspace / "dataset", tmp_path)
    expired_time = time.time() - (MAX_UNUSED_DAYS + 1) * 86_400
    for path in tmp_path.iterdir():
        os.utime(path, (expired_time, expired_time))
    assert read_through_cache(text_workspace / "dataset", tmp_path) == ([], [])
    assert set(tmp_path.iterdir()) == retained_paths


def test_unlocked_files_are_written_before_waiting_for_a_lock(tmp_path):
    first, second = tmp_path / "first.arrow", tmp_path / "second.arrow"
    produced_paths, second_started = [], threading.Event()

    def produce_tables(path):
        produced_paths.append(path)
        second_started.set()
        yield pa.table({"value": [1]})

    producers = {path: lambda path=path: produce_tables(path) for path in (first, second)}
    worker = threading.Thread(target=fill_cache, args=(producers, lambda row_count: None))
    with FileLock(first.with_suffix(".lock")):
        worker.start()
        assert second_started.wait(60)
    worker.join()
    assert produced_paths == [second, first]


def test_photo_cache_key_covers_every_feature_dependency(tmp_path):
    def make_encoder(seed=0, mean=0.5, activation="gelu", precision="float32", **settings):
        directory = tmp_path / str(len(list(tmp_path.iterdir())))
        torch.manual_seed(seed)
        shape = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        config = ViTConfig(image_size=16, patch_size=8, intermediate_size=8, **shape)
        config.hidden_act = activation
        ViTModel(config).save_pretrained(directory)
        statistics = json.dumps({"image_mean": [mean] * 3})
        (directory / "preprocessor_config.json").write_text(statistics, "utf-8")
        settings = PhotoSettings(**{"encoder": str(directory), "size": 16, "grid": 2, **settings})
        return PhotoEncoder(settings, CPU, precision=precision)

    baseline, bfloat16_encoder = make_encoder(), make_encoder(precision="bfloat16")
    overrides = ({"seed": 1}, {"mean": 0.4}, {"activation": "relu"}, {"size": 24}, {"grid": 1})
    assert (
        len(
            {
                baseline.key,
                bfloat16_encoder.key,
                *(make_encoder(**override).key for override in overrides),
            }
        )
        == 7
    )
    assert make_encoder().key == baseline.key
    photos = [corpus.make_image(0)]
    assert bfloat16_encoder.encode(photos) == pytest.approx(baseline.encode(photos), abs=0.1)
