"""`compare` and its baselines."""

import shutil
import statistics

import pytest

import models
from cli.compare import _render_comparison
from models.evaluation import candidates, comparison
from mtcom import UserError
from testkit import corpus


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """A workspace with three seeds of one config, and a fourth run with more epochs."""
    directory = corpus.make_workspace(
        tmp_path_factory.mktemp("comparison"), corpus.make_text_review, 100
    )
    for name, seed, epochs in (("a", 0, 1), ("b", 1, 1), ("c", 2, 1), ("更长", 0, 2)):
        out = directory / "runs" / name
        models.train(
            "memcapsnet", preset="tiny", seed=seed, epochs=epochs, out=out, workspace=directory
        )
    return directory


def index_by_model(ranking):
    return {contender.model: contender for contender in ranking.contenders}


def get_run_groups(ranking):
    run_names = (
        [result.run.name for result in contender.results if result.run]
        for contender in ranking.contenders
    )
    return sorted(names for names in run_names if names)


def test_seeds_are_averaged_and_scores_match_evaluate(workspace):
    split = "validation"
    labels, terms = models.compare(
        ["c", "更长", "a", "b"], split=split, workspace=workspace
    ).rankings
    assert (labels.subject, terms.subject) == ("labels", "terms")
    assert get_run_groups(labels) == get_run_groups(terms) == [["a", "b", "c"], ["更长"]]
    evaluations = [models.evaluate(run, split=split, workspace=workspace).labels for run in "abc"]
    (seed_group,) = (contender for contender in labels.contenders if contender.spread)
    scores = [evaluation.macro_f1 for evaluation in evaluations]
    assert seed_group.mean["macro_f1"] == pytest.approx(statistics.mean(scores))
    assert seed_group.spread["macro_f1"] == pytest.approx(statistics.stdev(scores))
    assert seed_group.results[1].intervals["accuracy"] == evaluations[1].accuracy_interval
    assert index_by_model(labels)["majority"].mean["accuracy"] == evaluations[0].majority_accuracy
    ranked = [contender.mean["macro_f1"] for contender in labels.contenders]
    assert ranked == sorted(ranked, reverse=True)


def test_duplicate_run_is_not_counted_as_another_seed(workspace, tmp_path):
    copy = shutil.copytree(workspace / "runs/a", tmp_path / "a")
    result = models.compare(["a", workspace / "runs/a", copy], workspace=workspace)
    assert get_run_groups(result.rankings[0]) == [["a"], ["a"]]
    assert str(copy) in _render_comparison(result)


def test_scores_are_cached_until_weights_change(workspace, tmp_path, monkeypatch):
    run = shutil.copytree(workspace / "runs/a", tmp_path / "run")
    first = models.compare(run, workspace=workspace)
    with monkeypatch.context() as patch:
        patch.setattr(candidates, "open_run", None)
        patch.setattr(comparison, "fit_baselines", None)
        assert models.compare(run, workspace=workspace) == first
    for path in workspace.glob("cache/scores-*"):
        path.write_bytes(path.read_bytes()[:50])
    assert models.compare(run, workspace=workspace) == first
    shutil.copy(workspace / "runs/更长/weights.safetensors", run)
    contender = index_by_model(models.compare(run, workspace=workspace).rankings[0])["memcapsnet"]
    assert contender != index_by_model(first.rankings[0])["memcapsnet"]
    assert contender.mean["macro_f1"] == models.evaluate("更长", workspace=workspace).macro_f1


def test_different_datasets_and_targets_are_ranked_separately(
    workspace, text_run, stars_run, stars_workspace
):
    polarity_run = models.train(
        "memcapsnet", preset="tiny", epochs=1, workspace=stars_workspace
    ).run
    result = models.compare(["a", text_run, stars_run, polarity_run], workspace=workspace)
    labels = [ranking for ranking in result.rankings if ranking.subject == "labels"]
    assert [ranking.target for ranking in labels] == ["polarity", "polarity", "stars", "polarity"]
    assert all(len(get_run_groups(ranking)) == 1 for ranking in result.rankings)
    assert "compare only within one" in _render_comparison(result)


def test_runs_trained_on_another_dataset_are_flagged(workspace, text_run):
    result = models.compare(["a", text_run], data=workspace / "dataset", workspace=workspace)
    contenders = [
        contender for contender in result.rankings[0].contenders if contender.results[0].run
    ]
    flags = {contender.results[0].run.name: contender.trained_elsewhere for contender in contenders}
    assert flags == {"a": False, text_run.name: True}
    assert "memcapsnet *" in _render_comparison(result)


def test_extracted_terms_are_ranked_by_micro_f1(aesal_run, text_run, text_workspace):
    result = models.compare([aesal_run, text_run], workspace=text_workspace)
    rankings = {ranking.subject: ranking for ranking in result.rankings}
    baselines = {"majority", "tfidf", "rules"}
    assert index_by_model(rankings["labels"]).keys() == {"aesal", "memcapsnet", *baselines}
    expected = models.evaluate(aesal_run, workspace=text_workspace).spans
    contenders = index_by_model(rankings["spans"])
    assert contenders.keys() == {"aesal", "rules"}
    assert contenders["aesal"].mean["micro_f1"] == expected.micro_f1
    assert "(MATE)" in _render_comparison(result)


@pytest.mark.parametrize(("subject", "threshold"), [("labels", 0.9), ("terms", 0.6)])
def test_tfidf_beats_majority_baseline(text_run, text_workspace, subject, threshold):
    rankings = models.compare(text_run, workspace=text_workspace).rankings
    (ranking,) = (ranking for ranking in rankings if ranking.subject == subject)
    scores = {name: entry.mean["accuracy"] for name, entry in index_by_model(ranking).items()}
    assert scores["tfidf"] > threshold > scores["majority"]


def test_dataset_without_train_split_has_no_fitted_baselines(workspace, tmp_path):
    corpus.make_workspace(
        tmp_path, lambda rng: {**corpus.make_text_review(rng), "split": "test"}, 10
    )
    result = models.compare("a", data=tmp_path / "dataset", workspace=workspace)
    assert index_by_model(result.rankings[0]).keys() == {"memcapsnet", "rules"}
    assert "no fitted baselines" in _render_comparison(result)


@pytest.mark.parametrize(
    ("runs", "options", "message"),
    [([], {}, "at least one"), (["a", "z"], {}, "z is not a run"), ("a", {"split": "dev"}, "dev")],
)
def test_invalid_arguments_raise_user_error(workspace, runs, options, message):
    with pytest.raises(UserError, match=message):
        models.compare(runs, workspace=workspace, **options)


def test_command_prints_json(workspace, mtcom):
    result = mtcom(
        "compare", workspace / "runs/a", workspace / "runs/b", "--split=validation", "--json"
    )
    contenders = result.json["rankings"][0]["contenders"]
    assert sorted(len(contender["results"]) for contender in contenders) == [1, 1, 1, 2]
