"""AESAL's graphs compared with the paper's equations, and its training and prediction."""

import shutil
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import models
from models.aesal.graph import GraphChannel, build_dependency_graphs
from models.aesal.model import AesalModel
from models.aesal.presets import AESAL_PRESETS
from models.encoders.syntax import DependencyParser, compute_tree_distances
from models.examples import AspectTarget, Example, Term
from models.presets import resolve_config
from mtcom.records import Span
from testkit import corpus
from testkit.untrained_models import get_untrained_model, predict_batch


def train_aesal(workspace, epochs=1, **options):
    return models.train("aesal", preset="tiny", epochs=epochs, workspace=workspace, **options)


def compute_bfs_distances(heads, start):
    roots = [word for word, head in enumerate(heads) if word == head]
    edges = {*enumerate(heads), *product(roots, roots)}
    distances, queue = {start: 0}, [start]
    for word in queue:
        for other in range(len(heads)):
            if other not in distances and {(word, other), (other, word)} & edges:
                distances[other] = distances[word] + 1
                queue.append(other)
    return distances


@given(st.data(), st.permutations(range(9)))
def test_tree_distances_match_breadth_first_search(data, order):
    heads = np.zeros(9, np.int32)
    for rank, word in enumerate(order):
        heads[word] = order[data.draw(st.integers(0, rank))]
    words = data.draw(st.lists(st.integers(0, 8), min_size=1))
    expected = [
        [compute_bfs_distances(heads.tolist(), start)[end] for end in words] for start in words
    ]
    assert compute_tree_distances(heads, np.array(words)).tolist() == expected


def test_graphs_range_from_first_order_to_global():
    row = torch.tensor([[[0.0, 1, 2, 4]]])
    assert build_dependency_graphs(row, 3, True)[0, :, 0].tolist() == [
        [1, 1, 0, 0],
        [1, 1, 0.5, 0],
        [1, 1, 0.5, 0.25],
    ]
    assert build_dependency_graphs(row, 2, False)[0, :, 0].tolist() == [[1, 1, 0, 0]] * 2


def test_graph_channel_matches_equations():
    torch.manual_seed(0)
    channel = GraphChannel(6, 2).double()
    queries, keys = torch.randn(2, 1, 4, 6).double()
    graphs = build_dependency_graphs(
        (torch.arange(4.0)[None, :, None] - torch.arange(4)).abs().double(), 2, True
    )
    total = 0
    for head, columns in enumerate((slice(0, 3), slice(3, 6))):
        query, key = channel.query(queries[0])[:, columns], channel.key(keys[0])[:, columns]
        adjacency = (query @ key.T / 3**0.5).softmax(1) * graphs[0, head]  # 5, 8
        total += channel.convolution(adjacency / adjacency.sum(1, keepdim=True) @ keys[0])  # 9
    torch.testing.assert_close(channel(queries, keys, graphs.log())[0], (total / 2).relu())
    inputs = [queries.requires_grad_(), keys.requires_grad_()]
    assert torch.autograd.gradcheck(lambda *tensors: channel(*tensors, graphs.log()), inputs)


def test_spacy_parse_has_short_distance_from_opinion_to_term(spacy_pipelines):
    text = "The soup that we ordered last night was awful."
    [(starts, heads)] = DependencyParser(spacy_pipelines["en"]).parse([text])
    words = np.searchsorted(starts, [text.index(word) for word in ("soup", "awful", "last")])
    distances = compute_tree_distances(heads, words)
    assert distances[1, 0] == 2
    assert distances[1, 2] > 3


def test_labels_and_terms_are_learned_jointly(aesal_run, text_workspace):
    result = models.evaluate(aesal_run, workspace=text_workspace)
    assert min(result.accuracy, result.terms.accuracy, result.spans.micro_f1) > 0.85


def test_long_review_is_not_truncated(aesal_run):
    text = "第1次，味道很好，" * 200 + "第2次，服务员很差，"
    spans = models.predict(aesal_run, text=text).spans
    assert (spans[-1].text, spans[-1].aspect) == ("服务员", "service")
    assert all(
        text[span.start : span.end] == span.text and 0 < span.confidence < 1 for span in spans
    )


def test_each_term_task_reports_only_its_metrics(tmp_path):
    workspace = corpus.make_workspace(tmp_path, corpus.make_terms_only_review, 60)
    mate, masc = (train_aesal(workspace, task=task).validation for task in ("mate", "masc"))
    assert [name for name, scores in vars(mate).items() if scores] == ["boundaries"]
    assert [name for name, scores in vars(masc).items() if scores] == ["terms"]


def test_each_ablation_changes_the_model(spacy_pipelines, tmp_path):
    english = {
        "text": "The soup we had was cold",
        "spans": (Span(4, 8, None, "negative", "corpus"),),
    }
    workspace = corpus.make_workspace(
        tmp_path, lambda rng: corpus.make_photo_review(rng) | english, 40
    )
    parser = tmp_path / "parser"
    DependencyParser(spacy_pipelines["en"]).save(parser)  # the Chinese one is slower to load
    ablations = [
        {},
        {"photos": {"enabled": False}},
        {"network": {"pretraining_steps": 0}},
        {"network": {"indirect_relations": False}},
        {"network": {"text_to_text": False}},
        {"network": {"head": "linear"}},
        {"network": {"head": "attention"}},
    ]
    runs = [train_aesal(workspace, config=config, parser=str(parser)).run for config in ablations]
    runs.append(train_aesal(workspace, parser="none").run)
    losses = {(run / "curves.csv").read_text("utf-8").split()[1].split(",")[1] for run in runs}
    assert len(losses) == len(runs)
    shutil.rmtree(parser)
    assert models.predict(runs[0], text="Cold soup").labels


def test_only_the_paper_preset_needs_a_parser():
    parsers = {
        name: resolve_config("aesal", name, None, {}).network.parser for name in AESAL_PRESETS
    }
    assert [name for name, parser in parsers.items() if parser != "none"] == ["paper"]


def test_adapter_run_loads_with_its_validation_score(text_workspace, tmp_path):
    config = {"network": {"adapter_rank": 4, "head": "attention"}}
    training = train_aesal(text_workspace, config=config, out=tmp_path / "run")
    result = models.evaluate(training.run, split="validation", workspace=text_workspace)
    assert result.accuracy == pytest.approx(training.validation.labels.accuracy)


def test_aesal_trains_on_weak_labels(stars_workspace, tmp_path):
    result = train_aesal(stars_workspace, out=tmp_path / "run", epochs=6)
    assert result.validation.labels.accuracy > result.validation.labels.majority_accuracy


def test_outside_tag_is_downweighted_if_spans_are_incomplete():
    tokenizer, model = get_untrained_model("aesal")
    assert isinstance(model, AesalModel)

    examples = [
        Example(
            "味道很好",
            *tokenizer.tokenize(["味道很好"]),
            terms=[Term(0, 2)],
            terms_complete=is_complete,
        )
        for is_complete in (True, False)
    ]
    expected = torch.tensor([[1, 1, 1, 1], [1, 1, 0.2, 0.2]])
    torch.testing.assert_close(model.build_inputs(examples).targets.tag_weights, expected)


def test_pretraining_masks_every_subword_of_each_term():
    tokenizer, model = get_untrained_model("aesal")
    assert isinstance(model, AesalModel)
    masked = model.mask_terms(
        Example(
            "好wifi差味道", *tokenizer.tokenize(["好wifi差味道"]), terms=[Term(1, 5), Term(6, 8)]
        )
    )
    subwords = tokenizer.hf_tokenizer.convert_ids_to_tokens(masked.tokens["pieces"].tolist())
    assert "".join(subwords).replace("[MASK]", "_") == "好____差__"


def test_attention_sums_to_one_over_units_and_photos():
    tokenizer, model = get_untrained_model("aesal")
    texts, photos = (
        ["味道wifi很好，" * 3, "差"],
        np.random.default_rng(0).normal(size=(2, 16, 16, 3)),
    )
    examples = [
        Example(
            text,
            *tokenizer.tokenize([text]),
            list(review_photos.astype(np.float16)),
            [AspectTarget("general")],
        )
        for text, review_photos in zip(texts, (photos, photos[:0]), strict=True)
    ]
    [long], [short] = (output.attention for output in predict_batch(model, examples))
    assert (len(long.tokens), len(long.photos)) == (18, 2)
    assert [long.tokens.sum(), long.photos.sum()] == pytest.approx([1, 1])
    assert (short.tokens.tolist(), short.photos.tolist()) == ([1], [])
