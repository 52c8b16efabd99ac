import csv
import json
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

import pyarrow.parquet as pq
import pytest

import annotation
from mtcom import UserError, open_dataset
from mtcom.records import Review
from mtcom.store.database import open_store
from mtcom.store.reviews import add_reviews
from testkit.exports import (
    get_labels_by_aspect,
    make_annotation,
    make_choice_result,
    make_task,
    make_term_result,
    rebuild_rows,
    write_export,
)
from testkit.mutations import generate_mutations
from tests.annotation.conftest import populate_workspace

VALID_TASK = make_task(0, make_annotation(1, make_choice_result("service", "5")))


def export_tasks(workspace_root, *tasks, **options):
    return annotation.export(
        write_export(workspace_root, *tasks), workspace=workspace_root, **options
    )


@pytest.mark.parametrize(
    ("votes", "label"),
    [
        (["5"], (5, "positive", "human")),
        (["not_mentioned"], (None, "not_mentioned", "human")),
        (["4", "5"], (None, "positive", "human")),
        (["4", "5", "4"], (4, "positive", "human")),
        (["1", "5", "5"], (5, "positive", "human")),
        (["1", "5"], None),
        (["3", "not_mentioned", "5"], None),
    ],
)
def test_majority_vote_overrides_the_weak_label(workspace_root, votes, label):
    assert get_labels_by_aspect(rebuild_rows(workspace_root)["0"])["service"] == (
        None,
        "negative",
        "lexicon",
    )
    answers = [
        make_annotation(annotator, make_choice_result("service", vote))
        for annotator, vote in enumerate(votes)
    ]
    summary = export_tasks(workspace_root, make_task(0, *answers))
    labels = get_labels_by_aspect(rebuild_rows(workspace_root)["0"])
    assert labels.get("service") == label
    assert labels["general"] == (1, "negative", "star")
    assert [tie.aspect for tie in summary.ties] == ([] if label else ["service"])


@pytest.mark.parametrize(
    ("span_sets", "spans", "complete"),
    [
        ([[(0, 2)]], [(0, 2, "human")], True),
        ([[]], [(21, 23, "lexicon")], False),
        ([[(0, 2)], []], [(0, 2, "human")], True),
        ([[(0, 2), (4, 6)], [(0, 2)], [(0, 2)]], [(0, 2, "human")], True),
        ([[(0, 2), (4, 6)], [(0, 2)]], [(0, 2, "human"), (21, 23, "lexicon")], False),
    ],
)
def test_spans_are_complete_only_with_annotator_consensus(
    workspace_root, span_sets, spans, complete
):
    answers = [
        make_annotation(
            annotator,
            make_choice_result("prices", "3"),
            *(make_term_result(*offsets, "positive") for offsets in span_set),
        )
        for annotator, span_set in enumerate(span_sets)
    ]
    export_tasks(workspace_root, make_task(0, *answers))
    row = rebuild_rows(workspace_root)["0"]
    assert [(span["start"], span["end"], span["source"]) for span in row["spans"]] == spans
    assert row["spans_complete"] == complete


def test_removing_all_suggested_terms_yields_complete_empty_spans(workspace_root):
    export_tasks(
        workspace_root,
        make_task(
            0, make_annotation(1, make_choice_result("prices", "3")), meta={"suggested_terms": 1}
        ),
    )
    row = rebuild_rows(workspace_root)["0"]
    assert (row["spans"], row["spans_complete"]) == ([], True)


def test_skips_drafts_and_superseded_answers_are_ignored(workspace_root):
    later, earlier = ({"updated_at": f"2027-01-0{day}T00:00:00Z"} for day in (3, 2))
    summary = export_tasks(
        workspace_root,
        make_task(0, make_annotation(1, make_choice_result("service", "9"), was_cancelled=True)),
        make_task(1, drafts=[make_annotation(1, make_choice_result("service", "5"))]),
        make_task(
            2,
            make_annotation(
                {"id": 1, "email": "a@example.com"}, make_choice_result("service", "5"), **later
            ),
            make_annotation(1, make_choice_result("service", "1"), **earlier),
        ),
    )
    assert (summary.reviews, summary.answers) == (1, 1)
    assert get_labels_by_aspect(rebuild_rows(workspace_root)["2"])["service"] == (
        5,
        "positive",
        "human",
    )


def test_export_handles_repeats_edits_deletions_and_stale_files(workspace_root):
    other_task = make_task(1, make_annotation(1, make_choice_result("tastes", "3")))
    assert export_tasks(workspace_root, VALID_TASK, other_task).changed == 2
    assert export_tasks(workspace_root, VALID_TASK, other_task).changed == 0
    assert (
        export_tasks(
            workspace_root,
            make_task(0, make_annotation(1, make_choice_result("service", "3")), day=2),
        ).reviews
        == 2
    )
    assert export_tasks(workspace_root, VALID_TASK).changed == 0
    assert get_labels_by_aspect(rebuild_rows(workspace_root)["0"])["service"] == (
        3,
        "neutral",
        "human",
    )
    assert export_tasks(workspace_root, make_task(0, day=3)).reviews == 1
    assert export_tasks(workspace_root, VALID_TASK).reviews == 1
    assert get_labels_by_aspect(rebuild_rows(workspace_root)["0"])["service"][2] == "lexicon"


def test_equal_task_ids_from_two_servers_are_distinct(workspace_root):
    export_tasks(workspace_root, VALID_TASK)
    other_server_task = make_task(
        0, make_annotation(1, make_choice_result("service", "4")), created_at="2027-01-01T09:00:00Z"
    )
    assert export_tasks(workspace_root, other_server_task).answers == 2


def test_reimport_preserves_annotations(workspace_root, workspace):
    export_tasks(workspace_root, VALID_TASK)
    populate_workspace(workspace)
    assert get_labels_by_aspect(rebuild_rows(workspace_root)["0"])["service"] == (
        5,
        "positive",
        "human",
    )


def test_review_id_change_preserves_task_and_answer(store):
    workspace_root = store.workspace.root
    saved_review = Review(
        text="好吃", shop_id="7", posted_at=datetime(2020, 1, 1, 1, 1, 1, tzinfo=UTC)
    )
    add_reviews(store, [saved_review])
    (derived_id,) = rebuild_rows(workspace_root)
    annotation.push(out=workspace_root / "out", workspace=workspace_root)
    add_reviews(store, [replace(saved_review, review_id="42")], site_ids=True)
    assert list(rebuild_rows(workspace_root)) == ["42"]
    assert annotation.push(out=workspace_root / "out", workspace=workspace_root).pushed == 0
    data = {"review_id": derived_id, "text": "好吃"}
    export_tasks(
        workspace_root,
        make_task(0, make_annotation(1, make_choice_result("tastes", "5")), data=data),
    )
    assert get_labels_by_aspect(rebuild_rows(workspace_root)["42"])["tastes"] == (
        5,
        "positive",
        "human",
    )


@pytest.mark.parametrize(
    ("invalid_task", "message"),
    [
        (
            make_task(1, make_annotation(1, make_choice_result("service", "9"))),
            r"service has choices \['9'\]",
        ),
        (make_task(1, make_annotation(1, make_choice_result("taste", "4"))), "result for 'taste'"),
        (
            make_task(1, make_annotation(1, {"from_name": "service", "value": {"rating": 5}})),
            "service has",
        ),
        (make_task(1, make_annotation(1, make_term_result(0, 2, "POS"))), r"labels \['POS'\]"),
        (
            make_task(1, make_annotation(1, make_term_result(20, 99, "neutral"))),
            "outside the 26 characters",
        ),
        (
            make_task(1, make_annotation(1, make_term_result(22, 24, "neutral", text="服务"))),
            "which contain '务很'",
        ),
        (
            make_task(1, make_annotation(1), data={"review_id": "1", "text": "edited"}),
            "text differs",
        ),
        (make_task(1, make_annotation(1), data={"review_id": "x", "text": ""}), "no such review"),
        (make_task(1, make_annotation(1), data={"text": ""}), "data.review_id: Field required"),
    ],
)
def test_invalid_value_reports_task_id_and_stores_nothing(workspace_root, invalid_task, message):
    with pytest.raises(UserError, match=f"Task 101.*{message}"):
        export_tasks(workspace_root, VALID_TASK, invalid_task)
    assert export_tasks(workspace_root).answers == 0


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_reencoded_export_is_read(workspace_root, encoding):
    assert (
        annotation.export(
            write_export(workspace_root, VALID_TASK, encoding=encoding), workspace=workspace_root
        ).labels
        == 1
    )


@pytest.mark.parametrize("name", ["export.csv", "export_json_min.json"])
def test_lossy_exports_are_rejected_with_the_expected_format(shared, workspace_root, name):
    with pytest.raises(UserError, match="the type JSON"):
        annotation.export(shared / "label-studio/samples" / name, workspace=workspace_root)


@pytest.mark.parametrize("content", [b"", b"[" * 100_000, b"{}", b"[1]", b'[{"id": 1, "ann'])
def test_malformed_exports_are_rejected(workspace_root, content):
    (workspace_root / "bad.json").write_bytes(content)
    with pytest.raises(UserError, match=r"bad\.json"):
        annotation.export(workspace_root / "bad.json", workspace=workspace_root)


@pytest.mark.parametrize("name", ["export_sync_all_tasks", "export_snapshot_expanded"])
def test_browser_offsets_are_accepted_and_utf16_offsets_rejected(shared, store, name):
    """The samples' term labels are renamed to mtcom's."""
    source = (shared / f"label-studio/samples/{name}.json").read_text(encoding="utf-8")
    for old, new in {"POS": "positive", "NEU": "neutral", "NEG": "negative"}.items():
        source = source.replace(f'"{old}"', f'"{new}"')
    tasks = {exported["data"]["review_id"]: exported for exported in json.loads(source)}
    for entry in (entry for exported in tasks.values() for entry in exported["annotations"]):
        entry["result"] = [result for result in entry["result"] if result["from_name"] == "term"]
    add_reviews(
        store,
        [Review(review_id=key, text=exported["data"]["text"]) for key, exported in tasks.items()],
    )
    workspace_root = store.workspace.root
    with pytest.raises(UserError, match=r"review pred_utf16.*'红烧肉' has offsets 12-15"):
        export_tasks(workspace_root, *tasks.values())
    export_tasks(
        workspace_root,
        *(exported for key, exported in tasks.items() if not key.startswith("pred_")),
    )
    row = rebuild_rows(workspace_root)["offsets"]
    terms = [row["text"][span["start"] : span["end"]] for span in row["spans"]]
    assert terms == ["开头", "红烧肉", "𠮷野家", "服务员", "甜品🍰", "结尾"]


def test_the_labels_are_written_as_tables(workspace_root, workspace, mtcom):
    with open_store(workspace) as store:
        add_reviews(store, [Review(review_id="f", text="=1+1 好吃 ")])
    data = {"review_id": "f", "text": "=1+1 好吃 "}
    path = write_export(
        workspace_root,
        make_task(
            0,
            make_annotation(
                7, make_choice_result("tastes", "4"), make_term_result(4, 8, "positive")
            ),
            data=data,
        ),
    )
    assert (
        mtcom("annotate", "export", path, "--out", workspace_root / "a.csv", "--json").json[
            "labels"
        ]
        == 1
    )
    for name in ("a.jsonl", "a.parquet"):
        annotation.export(path, out=workspace_root / name, workspace=workspace_root)

    (row,) = pq.read_table(workspace_root / "a.parquet").to_pylist()
    assert row == json.loads((workspace_root / "a.jsonl").read_bytes())
    assert (row["spans"][0]["start"], row["spans"][0]["end"]) == (5, 7)
    assert row["answers"][0]["annotator"] == "7"
    with (workspace_root / "a.csv").open(encoding="utf-8-sig", newline="") as file:
        (cells,) = csv.DictReader(file)
    assert (cells["text"], cells["tastes"], cells["prices"]) == ("'=1+1 好吃 ", "4", "")


def test_weak_sources_are_scored_in_status_and_in_the_card(workspace_root, mtcom):
    """Only the randomly drawn tasks count: the training review's wrong label does not."""
    annotation.push(count=60, out=workspace_root / "out", workspace=workspace_root)
    rows = rebuild_rows(workspace_root)
    held_out = [int(key) for key, row in rows.items() if row["split"] != "train"]
    train = next(int(key) for key, row in rows.items() if row["split"] == "train")
    votes = dict(zip(held_out, "1225", strict=False)) | {train: "5"}
    export_tasks(
        workspace_root,
        *(
            make_task(index, make_annotation(1, make_choice_result("service", vote)))
            for index, vote in votes.items()
        ),
    )
    status = mtcom("annotate", "status", "--json").json
    lexicon = status["source_agreement"]["lexicon"]
    assert (lexicon["compared"], lexicon["agreed"]) == (4, 3)
    assert "lexicon      75% of 4" in mtcom("annotate", "status").stdout
    rebuild_rows(workspace_root)
    assert open_dataset(workspace_root / "dataset").manifest.source_agreement["lexicon"].agreed == 3
    assert "| `lexicon` | 4 | 75.0% |" in (workspace_root / "dataset/README.md").read_text(
        encoding="utf-8"
    )


def test_export_with_wrong_types_is_read_or_rejected(workspace_root):
    valid_task = make_task(
        1,
        make_annotation(1, make_term_result(0, 2, "positive"), make_choice_result("service", "1")),
    )
    for mutant in generate_mutations([valid_task]):
        (workspace_root / "export.json").write_bytes(json.dumps(mutant).encode())
        with suppress(UserError):
            assert (
                annotation.export(workspace_root / "export.json", workspace=workspace_root).reviews
                <= 1
            )


def make_service_annotation(annotator, choice, day, **extra_fields):
    result, updated_at = make_choice_result("service", choice), f"2027-01-{day:02}T00:00:00Z"
    return make_annotation(annotator, result, updated_at=updated_at, **extra_fields)


def test_an_annotators_latest_answer_on_a_review_counts_once(workspace_root):
    later = make_task(0, make_service_annotation(1, "5", day=3))
    earlier = make_task(0, make_service_annotation(1, "1", day=2), id=900, day=9)
    summary = export_tasks(workspace_root, later, earlier)
    assert (summary.answers, summary.ties) == (1, ())
    labels = get_labels_by_aspect(rebuild_rows(workspace_root)["0"])
    assert labels["service"] == (5, "positive", "human")


def test_ground_truth_outranks_the_majority_where_it_is_not_blank(workspace_root):
    others = [
        make_annotation(user, make_choice_result("service", "1"), make_choice_result("prices", "2"))
        for user in (2, 3)
    ]
    ground_truth = make_service_annotation(1, "5", day=1, ground_truth=True)
    later = make_service_annotation(1, "1", day=5)
    export_tasks(workspace_root, make_task(0, ground_truth, later, *others))
    labels = get_labels_by_aspect(rebuild_rows(workspace_root)["0"])
    assert labels["service"] == (5, "positive", "human")
    assert labels["prices"] == (2, "negative", "human")
