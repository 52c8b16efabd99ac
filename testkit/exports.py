"""Builders for tasks and results in Label Studio's export format."""

import json

from mtcom import build_dataset
from testkit.stores import make_text, read_rows


def make_review_text(index):
    return f"{make_text(index, 20)}，服务很差。"


def make_choice_result(aspect, value):
    value = {"choices": [value]}
    return {"from_name": aspect, "to_name": "text", "type": "choices", "value": value}


def make_term_result(start, end, polarity, **extra_fields):
    value = {"start": start, "end": end, "labels": [polarity], **extra_fields}
    return {"from_name": "term", "to_name": "text", "type": "labels", "value": value}


def make_annotation(annotator, *results, **extra_fields):
    return {"completed_by": annotator, "result": list(results), "lead_time": 10.0, **extra_fields}


def make_task(index, *annotations, day=1, **extra_fields):
    return {
        "id": 100 + index,
        "data": {"review_id": str(index), "text": make_review_text(index)},
        "annotations": list(annotations),
        "created_at": "2027-01-01T00:00:00Z",
        "updated_at": f"2027-01-{day:02}T00:00:00Z",
    } | extra_fields


def write_export(workspace_root, *tasks, encoding="utf-8"):
    path = workspace_root / "export.json"
    path.write_text(json.dumps(tasks, ensure_ascii=False), encoding=encoding)
    return path


def rebuild_rows(workspace_root):
    return read_rows(build_dataset(min_photos=0, workspace=workspace_root).folder)


def get_labels_by_aspect(row):
    return {
        label["aspect"]: (label["stars"], label["polarity"], label["source"])
        for label in row["labels"]
    }
