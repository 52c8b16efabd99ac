"""Term encoding, attention, and pretrained encoders and vectors in the word-level models."""

import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from transformers import BertConfig, BertModel, BertTokenizer

import models
from models.examples import AspectTarget, Example, Term
from models.runs.storage import open_run
from mtcom.records import POLARITIES, Span
from testkit import corpus
from testkit.untrained_models import get_untrained_model, predict_batch

OPINIONS = ("bad", "fine", "good")
SEPARATOR = " and then we also had more "


def make_repeated_term_review(rng):
    """Return a review in which one term occurs twice, with independent predict_polarities."""
    first, second = rng.randrange(3), rng.randrange(3)
    text = f"{OPINIONS[first]} soup{SEPARATOR}{OPINIONS[second]} soup {rng.randrange(10**6)}"
    occurrences = ((text.index("soup"), first), (text.rindex("soup"), second))
    spans = tuple(
        Span(start, start + 4, None, POLARITIES[polarity], "corpus")
        for start, polarity in occurrences
    )
    return {"text": text, "spans": spans, "spans_complete": True}


@pytest.fixture(scope="module")
def term_workspace(tmp_path_factory):
    return corpus.make_workspace(tmp_path_factory.mktemp("terms"), make_repeated_term_review)


def predict_polarities(run, text):
    return [span.polarity for span in models.predict(run, text=text, aspects=["soup"]).spans]


@pytest.mark.parametrize("model", ["memcapsnet", "mimn"])
def test_repeated_terms_are_distinguished_by_position(model, term_workspace):
    run = models.train(model, preset="tiny", epochs=4, workspace=term_workspace).run
    assert predict_polarities(run, f"good soup{SEPARATOR}bad soup 1") == ["positive", "negative"]


def test_encoder_is_fine_tuned_and_saved_in_run(term_workspace, tmp_path):
    directory, words = tmp_path / "encoder", [*OPINIONS, *SEPARATOR.split(), "so", "##up"]
    subwords = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    BertTokenizer(vocab={subword: row for row, subword in enumerate(subwords)}).save_pretrained(
        directory
    )
    torch.manual_seed(0)
    shape = {"hidden_size": 32, "num_attention_heads": 2, "intermediate_size": 32}
    encoder = BertModel(BertConfig(vocab_size=len(subwords), num_hidden_layers=2, **shape))
    encoder.save_pretrained(directory)
    config = {"network": {"frozen_layers": 1}}
    run = models.train(
        "vecapsnet",
        preset="tiny",
        encoder=str(directory),
        config=config,
        epochs=4,
        workspace=term_workspace,
    ).run
    shutil.rmtree(directory)
    assert predict_polarities(run, f"good soup{SEPARATOR}bad soup 1") == ["positive", "negative"]
    before, after = encoder.state_dict(), load_file(run / "weights.safetensors")
    names = [f"encoder.layer.{layer}.output.dense.weight" for layer in (0, 1)]
    assert [before[name].equal(after[f"encoder.{name}"]) for name in names] == [True, False]


def test_word_absent_from_training_data_uses_pretrained_vector(term_workspace, tmp_path):
    rng = np.random.default_rng(0)
    vectors = {word: rng.normal(size=16) for word in (*OPINIONS, "soup")}
    vectors |= {"superb": vectors["good"], "awful": vectors["bad"]}
    path = tmp_path / "vectors.txt"
    path.write_text(
        "".join(f"{word} {' '.join(map(str, vector))}\n" for word, vector in vectors.items()),
        "utf-8",
    )
    run = models.train(
        "mimn", preset="tiny", vectors=str(path), epochs=4, workspace=term_workspace
    ).run
    path.unlink()
    assert predict_polarities(run, f"superb soup{SEPARATOR}awful soup 1") == [
        "positive",
        "negative",
    ]
    assert predict_polarities(run, f"awful soup{SEPARATOR}superb soup 1") == [
        "negative",
        "positive",
    ]


def test_aspect_attends_to_matching_clause(text_run):
    run = open_run(text_run)
    run.model.network.eval()
    text = "第1次，味道很好，服务员很差，"
    [tokens] = run.reader.tokenize([text])
    example = Example(
        text, tokens, aspect_targets=[AspectTarget("tastes"), AspectTarget("service")]
    )
    tastes, service = predict_batch(run.model, [example])[0].attention
    is_service_clause = tokens["starts"] >= text.index("服务员")
    assert tastes.tokens[is_service_clause].sum() < service.tokens[is_service_clause].sum()


def test_term_beyond_max_words_is_encoded_out_of_context():
    tokenizer, model = get_untrained_model("mimn")
    text = "a b " * 10 + "味道"
    [output] = predict_batch(
        model, [Example(text, *tokenizer.tokenize([text]), terms=[Term(40, 42)])]
    )
    assert np.isfinite(output.terms).all()
    assert (output.attention[0].tokens > 0).tolist() == [True] * 12 + [False] * 9
