import numpy as np
import pytest
import spacy
import torch

from models.config.schema import WordSettings
from models.encoders import vector_files
from models.encoders.vectors import create_initial_vectors
from mtcom import UserError

ENTRIES = ["good", "absent", "好"]


def load_vectors(source, spare_count=1):
    return create_initial_vectors(
        WordSettings(vectors=str(source), spare_vectors=spare_count), ENTRIES
    )


def assert_sample_vectors(entries, vectors):
    scale = vectors.trained[1, 0]
    assert entries == [*ENTRIES, "rare"]
    torch.testing.assert_close(vectors.trained[[1, 3]] / scale, torch.tensor([[1.0, 2], [3, -4]]))
    assert (vectors.spare.float() / scale).tolist() == [pytest.approx([5, 6], rel=1e-2)]


@pytest.mark.parametrize("header", ["", "8 2\r\n", "\ufeff", "\n8\t2\n"])
@pytest.mark.parametrize("separator", [" ", "\t", "  "])
def test_vectors_load_from_glove_or_word2vec_text(header, separator, tmp_path):
    lines = ["Good 1 2 ", "", "good 9 9", "好 . 7 7", "\u3000 8 8", "好 3 -4e0", "no-word 0 0"]
    text = "\r\n".join([*lines, "rare 5 6", "rarer 1 1"]).replace(" ", separator)
    (tmp_path / "vectors.txt").write_text(header + text, "utf-8", newline="")
    assert_sample_vectors(*load_vectors(tmp_path / "vectors.txt"))


def test_vectors_load_from_spacy_pipeline(tmp_path):
    pipeline = spacy.blank("xx")
    pipeline.to_disk(tmp_path)
    with pytest.raises(UserError, match="no table of word vectors"):
        load_vectors(tmp_path)
    for word, vector in {"Good": (1, 2), "好": (3, -4), "rare": (5, 6), "rarer": (1, 1)}.items():
        pipeline.vocab.set_vector(word, np.array(vector, np.float32))
    pipeline.to_disk(tmp_path)
    assert_sample_vectors(*load_vectors(tmp_path))
    with pytest.raises(UserError, match="spacy download"):
        load_vectors("zz_core_web_lg")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "has no vectors"),
        (b"5 2\n", "has no vectors"),
        (b"3 2\ngood 1 2\n", "declares 3 words, found 1"),
        (b"good 1 2\nother 1", "line 2 has 1 values, expected 2"),
        (b"other 1\ngood 1 2\n", "line 2 has 2 values, expected 1"),
        (b"My word vectors\ngood 1 2\n", "line 1"),
        (b"good,1,2\n", "vector width is 0"),
        (b"good 1,5 2,5\n", "'1,5'"),
        (b"good 1 nan\n", "NaN"),
        (b"good 1 1e99\n", "beyond"),
        (b"good 0 0\n", "no vector for any word"),
        (b"other 1 2\n", "no vector for any word"),
        (b"1 1000000000\ngood 1 2\n", "expected 1 to 4,096"),
        (b"good" + b" 1" * 100_000, "limit of 200,000 characters"),
        (b"\x1f\x8b\x08\x00", "binary, compressed"),
    ],
    ids=lambda value: str(value[:24]),
)
def test_invalid_file_is_rejected_with_cause(content, message, tmp_path):
    (tmp_path / "vectors.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        load_vectors(tmp_path / "vectors.txt", spare_count=0)


def test_oversized_file_is_rejected_before_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(vector_files, "MAX_BYTES", 4)
    (tmp_path / "vectors.txt").write_bytes(b"good 1 2\n")
    with pytest.raises(UserError, match="exceeds the limit"):
        load_vectors(tmp_path / "vectors.txt")
