"""Benchmark `mtcom annotate push` and `export` against direct Label Studio API calls.

The commands are timed as subprocesses against the embedded server, on synthetic reviews of about
70 characters with three photos each. The baseline ("bare") calls are one import of the same tasks,
already serialised, into an empty project, and the creation and download of a snapshot of the
annotated project, which is the server's fastest export. Export times are the minimum of two runs.
"""

import argparse
import hashlib
import tempfile
import time
from operator import itemgetter
from pathlib import Path

import orjson

import annotation
from annotation.studio.client import Client, open_client
from benchmarks.build import make_store
from benchmarks.measure import MTCOM_EXECUTABLE, Measurement, measure_command, print_table
from mtcom import build_dataset
from mtcom.records import Photo
from mtcom.store.database import open_store
from mtcom.store.photos import add_photo
from mtcom.store.rows import read_reviews
from mtcom.workspace import Workspace


def make_dataset(workspace: Workspace, review_count: int) -> None:
    make_store(workspace, review_count)
    with open_store(workspace) as store, store.transaction():
        for key in [key for review in read_reviews(store) for key in review.photos]:
            add_photo(store, key, Photo(b"photo", hashlib.sha256(key.encode()).hexdigest(), None))
    build_dataset(workspace=workspace.root)


def time_request(client: Client, path: str, body: bytes | None = None) -> float:
    headers = client.sdk.get_auth_headers() | {"Content-Type": "application/json"}
    start = time.perf_counter()
    client.http.request(
        "POST" if body else "GET", client.url + path, content=body, headers=headers
    ).raise_for_status()
    return time.perf_counter() - start


def time_snapshot_export(client: Client, project_id: int) -> float:
    path = f"/api/projects/{project_id}/exports/"
    start = time.perf_counter()
    path += str(client.request("POST", path, json={})["id"])
    return time.perf_counter() - start + time_request(client, f"{path}/download?exportType=JSON")


def measure_fresh_export(command: list[object], workspace: Workspace) -> Measurement:
    with open_store(workspace) as store:
        store.connection.executescript("DELETE FROM tasks; DELETE FROM verdicts")
    return measure_command(command)


def compare_with_api(workspace: Workspace, task_count: int) -> None:
    command = [MTCOM_EXECUTABLE, "annotate"]
    mtcom_measurements = {
        "push": measure_command([*command, "push", "--count", task_count, "-w", workspace.root])
    }
    with open_client(workspace, "") as client:
        pushed_project = max(
            client.request("GET", "/api/projects/")["results"], key=itemgetter("id")
        )
        query = {"project": pushed_project["id"], "fields": "all", "page_size": task_count}
        tasks = [
            {"data": task["data"], "meta": task["meta"]}
            | {
                "predictions": [
                    {"model_version": "mtcom", **extract_result(prediction)}
                    for prediction in task["predictions"]
                ]
            }
            for task in client.request("GET", "/api/tasks/", params=query)["tasks"]
        ]
        assert len(tasks) == task_count
        empty_project_id, annotated_project_id = (
            client.sdk.projects.create(title=title, label_config=pushed_project["label_config"]).id
            for title in ("empty", "annotated")
        )
        api_seconds = {
            "push": time_request(
                client, f"/api/projects/{empty_project_id}/import", orjson.dumps(tasks)
            )
        }

        result_template = {"from_name": "general", "to_name": "text", "type": "choices"}
        fallback_annotations = [{"result": [result_template | {"value": {"choices": ["4"]}}]}]
        annotated_tasks = [
            task
            | {
                "annotations": list(map(extract_result, task["predictions"]))
                or fallback_annotations
            }
            for task in tasks
        ]
        time_request(
            client, f"/api/projects/{annotated_project_id}/import", orjson.dumps(annotated_tasks)
        )
        export_command = [
            *command,
            "export",
            "--project",
            annotated_project_id,
            "-w",
            workspace.root,
        ]
        rounds = [
            (
                measure_fresh_export(export_command, workspace),
                time_snapshot_export(client, annotated_project_id),
            )
            for _ in range(2)
        ]
    mtcom_measurements["export"], api_seconds["export"] = map(min, zip(*rounds, strict=True))
    print_table(
        [f"{task_count:,} tasks", "mtcom, seconds", "Bare call, seconds", "Ratio"],
        [
            (
                name,
                f"{measurement.seconds:.1f}",
                f"{api_seconds[name]:.1f}",
                f"{measurement.seconds / api_seconds[name]:.2f}",
            )
            for name, measurement in mtcom_measurements.items()
        ],
    )


def extract_result(prediction: dict[str, object]) -> dict[str, object]:
    return {"result": prediction["result"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000)
    task_count = parser.parse_args().tasks
    with tempfile.TemporaryDirectory() as directory:
        workspace = Workspace(Path(directory))
        make_dataset(workspace, int(task_count * 1.2))
        with annotation.serve(workspace=directory):
            compare_with_api(workspace, task_count)


if __name__ == "__main__":
    main()
