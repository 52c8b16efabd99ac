"""Integration tests with a real Label Studio, in one module so that one process starts it."""

import os
import re
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from playwright.sync_api import expect

import annotation
from annotation.studio.server import ServerDirectory
from mtcom import IncompleteError, UserError
from mtcom.records import Review
from mtcom.taxonomy import load_taxonomy
from testkit.exports import get_labels_by_aspect, make_choice_result, make_term_result, rebuild_rows
from tests.annotation.browser import WORD_EDGES_SCRIPT, sign_in, submit_annotation
from tests.annotation.conftest import populate_workspace, sign_up

TEXT = "  开头😋很满意\r\n𠮷野家的红烧肉好吃 <b>太慢</b>"


def list_tasks(client, project):
    return client.request("GET", "/api/tasks/", params={"project": project})["tasks"]


def create_annotation(client, task, *results):
    path = f"/api/tasks/{task['id']}/annotations/"
    return client.request("POST", path, json={"result": results, "lead_time": 8})["id"]


def test_browser_annotations_round_trip_to_the_dataset(server, browser):
    workspace, _, credentials = server
    reviews = [
        Review(review_id="seen", text=TEXT, photos=("photo0", "photo1"), split="test"),
        Review(review_id="bare", text="没有照片", split="test"),
    ]
    workspace_root = populate_workspace(workspace, reviews, review_count=2)
    pushed = annotation.push(workspace=workspace_root)
    page = sign_in(browser, credentials)
    body = page.request.get(f"{credentials.url}/api/tasks/?project={pushed.project}").json()
    ids = {task["data"]["review_id"]: task["id"] for task in body["tasks"]}

    page.goto(f"{pushed.location}?task={ids['seen']}")
    text = page.locator(".lsf-htx-richtext")
    assert "<b>太慢</b>" in text.inner_text()
    page.wait_for_function("document.querySelector('.review img')?.naturalWidth === 320")
    for choices in page.locator(".lsf-choices").all():
        for option in choices.locator(".lsf-choice").all():
            key = re.search(r"\[(.+)]", option.inner_text())[1]
            page.keyboard.press(key.replace("shift", "Shift"))
            expect(option.locator("input")).to_be_checked(timeout=20_000)
    page.locator(".lsf-choices").nth(4).get_by_text("很好").click()
    for key in ("4", "a", "v", "Shift+S", "l"):
        page.keyboard.press(key)
    for element in (text, page.locator(".lsf-choices").last):
        expect(element).to_be_in_viewport(ratio=1)
    left, right, centre_y = text.evaluate(WORD_EDGES_SCRIPT, "红烧肉")
    page.mouse.move(left, centre_y)
    page.mouse.down()
    page.mouse.move(right, centre_y, steps=5)
    page.mouse.up()
    page.locator(".htx-highlight").first.wait_for()
    submit_annotation(page, "Control+Enter")

    page.goto(f"{pushed.location}?task={ids['bare']}")
    page.locator(".lsf-choices").first.get_by_text("一般").click()
    submit_annotation(page, "Control+Enter")

    annotation.export(workspace=workspace_root)
    annotation.status(workspace=workspace_root)
    snapshot_directory = ServerDirectory.from_workspace(workspace).snapshot_directory
    assert not list((snapshot_directory / str(pushed.project)).iterdir())
    rows = rebuild_rows(workspace_root)
    assert get_labels_by_aspect(rows["seen"]) == {
        "general": (4, "positive", "human"),
        "location": (None, "not_mentioned", "human"),
        "environment": (1, "negative", "human"),
        "prices": (4, "positive", "human"),
        "tastes": (5, "positive", "human"),
        "service": (2, "negative", "human"),
    }
    start = TEXT.index("红烧肉")
    span = {"start": start, "end": start + 3, "aspect": None, "polarity": "positive"}
    assert rows["seen"]["spans"] == [span | {"source": "human"}]
    assert get_labels_by_aspect(rows["bare"]) == {"general": (3, "neutral", "human")}


def test_the_server_is_private(server):
    workspace, handle, credentials = server
    assert handle.url.startswith("http://127.0.0.1:")
    if os.name == "posix":
        assert handle.credentials.stat().st_mode & 0o077 == 0
        assert handle.credentials.parent.stat().st_mode & 0o077 == 0
    assert credentials.password not in handle.log.read_text(encoding="utf-8")
    session, response = sign_up(f"{handle.url}/user/signup/", "stranger@example.com")
    assert response.status_code == 403
    assert session.get("/api/projects/").status_code == 401
    with pytest.raises(UserError, match=handle.url), annotation.serve(workspace=workspace.root):
        pass


def test_external_server_receives_each_review_once_with_photos(client, workspace_root, mtcom):
    first = mtcom("annotate", "push", "--count", 25, "--json").json
    repeated = annotation.push(workspace=workspace_root)
    assert (first["pushed"], repeated.pushed, repeated.project) == (25, 35, first["project"])
    assert annotation.push(workspace=workspace_root).pushed == 0
    rows, tasks = rebuild_rows(workspace_root), list_tasks(client, repeated.project)
    assert sorted(task["data"]["review_id"] for task in tasks) == sorted(rows)
    for task in tasks[:8]:
        photos = [
            client.http.get(client.url + url, headers=client.sdk.get_auth_headers()).content
            for url in task["data"]["images"] or ()
        ]
        assert photos == [photo["bytes"] for photo in rows[task["data"]["review_id"]]["photos"]]


def test_personal_access_token_is_accepted_and_invalid_token_reported(
    client, second_annotator, workspace_root, monkeypatch
):
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", second_annotator.post("/api/token/").json()["token"])
    assert annotation.push(count=3, workspace=workspace_root).tasks == 3
    assert annotation.export(workspace=workspace_root).changed == 0
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "0" * 40)
    with pytest.raises(UserError, match=r"401.*LABEL_STUDIO_API_KEY"):
        annotation.push(workspace=workspace_root)


def test_missing_server_error_suggests_serve(workspace_root, mtcom):
    assert "mtcom annotate serve" in mtcom("annotate", "push", status=2).stderr


@pytest.fixture
def failing_proxy(client, monkeypatch):
    """A proxy that injects a failure into the first POST to an endpoint.

    Yields `failures` and the requests that were not forwarded. `failures` maps the last path
    segment to `(forward, status_code)`, where a `status_code` of None closes the connection.
    """
    failures, delayed_requests = {}, []

    class Proxy(BaseHTTPRequestHandler):
        def proxy_request(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            failure = self.command == "POST" and failures.pop(
                self.path.rstrip("/").split("/")[-1], 0
            )
            request = httpx.Request(
                self.command, client.url + self.path, headers=dict(self.headers), content=body
            )
            if not failure or failure[0]:
                response = client.http.send(request)
            else:
                delayed_requests.append(request)
            if not failure or failure[1]:
                self.send_response(failure[1] if failure else response.status_code)
                self.end_headers()
                self.wfile.write(b"" if failure else response.content)

        do_GET = do_POST = do_PATCH = do_DELETE = proxy_request

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, args=[0.02]).start()
        monkeypatch.setenv("LABEL_STUDIO_URL", f"http://127.0.0.1:{proxy.server_port}")
        yield failures, delayed_requests
        proxy.shutdown()


@pytest.mark.parametrize("forwarded", [True, False])
def test_http_500_is_retried_without_duplicates(client, workspace_root, failing_proxy, forwarded):
    failing_proxy[0]["import"] = (forwarded, 500)
    summary = annotation.push(count=10, workspace=workspace_root)
    assert len({task["data"]["review_id"] for task in list_tasks(client, summary.project)}) == 10
    assert summary.tasks == 10


@pytest.mark.parametrize("endpoint", ["projects", "import"])
def test_lost_response_duplicates_neither_project_nor_task(
    client, workspace_root, failing_proxy, endpoint
):
    project_count = client.request("GET", "/api/projects/")["count"]
    failing_proxy[0][endpoint] = (True, None)
    with pytest.raises(IncompleteError, match="mtcom annotate push"):
        annotation.push(count=10, workspace=workspace_root)
    assert annotation.push(workspace=workspace_root).tasks == 60
    assert client.request("GET", "/api/projects/")["count"] == project_count + 1


def test_duplicates_from_a_delayed_write_are_deleted(client, workspace_root, failing_proxy):
    failures, delayed_requests = failing_proxy
    failures["import"] = (False, 504)
    with pytest.raises(IncompleteError, match="--count 5"):
        annotation.push(count=5, workspace=workspace_root)
    annotation.push(count=5, workspace=workspace_root)
    client.http.send(delayed_requests[0]).raise_for_status()
    assert annotation.push(count=1, workspace=workspace_root).tasks == 6


def test_queue_assigns_overlap_to_two_annotators(client, second_annotator, workspace_root):
    project = annotation.push(count=8, overlap=0.25, workspace=workspace_root).project
    first_annotator = httpx.Client(base_url=client.url, headers=client.sdk.get_auth_headers())
    assignment_counts = Counter()
    for session, vote in ((first_annotator, "1"), (second_annotator, "5")):
        while (response := session.get(f"/api/projects/{project}/next/")).is_success:
            task = response.json()
            assignment_counts[task["id"]] += 1
            assert len(task["predictions"]) == task["total_predictions"]
            result = {"result": [make_choice_result("service", vote)], "lead_time": int(vote)}
            session.post(f"/api/tasks/{task['id']}/annotations/", json=result).raise_for_status()
    assert Counter(assignment_counts.values()) == {1: 6, 2: 2}

    status = annotation.status(workspace=workspace_root)
    assert (status.tasks, status.annotated, status.not_exported) == (8, 8, 8)
    statistics = [
        (entry.annotator, entry.answers, entry.median_seconds) for entry in status.annotators
    ]
    assert statistics == [("admin@example.com", 8, 1), ("second@example.com", 2, 5)]
    assert (status.alpha["service"].reviews, status.alpha["service"].alpha) == (2, -0.5)
    links = {
        f"{status.url}?task={task_id}" for task_id, count in assignment_counts.items() if count == 2
    }
    assert {disagreement.url for disagreement in status.disagreements} == links
    assert {
        disagreement.url for disagreement in annotation.export(workspace=workspace_root).ties
    } == links


def test_export_applies_edits_and_deletions(client, workspace_root):
    project = annotation.push(count=3, workspace=workspace_root).project
    edited_task, cleared_task, deleted_task = list_tasks(client, project)
    annotation_ids = [
        create_annotation(
            client, task, make_choice_result("prices", "5"), make_term_result(0, 2, "neutral")
        )
        for task in (edited_task, cleared_task, deleted_task)
    ]
    assert annotation.export(workspace=workspace_root).changed == 3
    assert annotation.export(workspace=workspace_root).changed == 0
    export_path = workspace_root / "saved.json"
    url = f"{client.url}/api/projects/{project}/export?exportType=JSON"
    export_path.write_bytes(client.http.get(url, headers=client.sdk.get_auth_headers()).content)
    assert annotation.export(export_path, workspace=workspace_root).changed == 0

    client.sdk.annotations.update(annotation_ids[0], result=[make_choice_result("prices", "2")])
    client.sdk.annotations.delete(annotation_ids[1])
    client.sdk.tasks.delete(deleted_task["id"])
    summary = annotation.export(workspace=workspace_root)
    assert (summary.changed, summary.reviews, summary.kept_deleted) == (2, 2, 1)
    assert annotation.export(export_path, workspace=workspace_root).changed == 0
    assert annotation.export(prune=True, workspace=workspace_root).reviews == 1
    row = rebuild_rows(workspace_root)[edited_task["data"]["review_id"]]
    assert get_labels_by_aspect(row)["prices"] == (2, "negative", "human")

    create_annotation(client, cleared_task, make_choice_result("prices", "9"))
    with pytest.raises(UserError, match=f"Task {cleared_task['id']} "):
        annotation.export(workspace=workspace_root)


def test_manual_import_files_create_a_working_project(client, workspace_root):
    annotation.push(count=4, out=workspace_root / "out", workspace=workspace_root)
    config = (workspace_root / "out/config.xml").read_text(encoding="utf-8")
    project = client.sdk.projects.create(title="by hand", label_config=config).id
    files = {"file": ("tasks.json", (workspace_root / "out/tasks.json").read_bytes())}
    client.request("POST", f"/api/projects/{project}/import", files=files)
    create_annotation(
        client, list_tasks(client, project)[0], make_choice_result("location", "not_mentioned")
    )
    assert annotation.export(project=project, workspace=workspace_root).labels == 1
    with pytest.raises(UserError, match="no project 9999"):
        annotation.export(project=9999, workspace=workspace_root)


def test_push_sends_no_review_twice_if_the_server_caps_its_pages(
    client, workspace_root, monkeypatch
):
    request = type(client).request

    def cap_page_size(self, method, path, **options):
        if path == "/api/tasks/":
            options["params"] = options["params"] | {"page_size": 7}
        return request(self, method, path, **options)

    with monkeypatch.context() as patch:
        patch.setattr(type(client), "request", cap_page_size)
        annotation.push(count=40, workspace=workspace_root)
        pushed = annotation.push(count=40, workspace=workspace_root)
    assert (pushed.pushed, pushed.tasks) == (20, 60)
    assert len({task["data"]["review_id"] for task in list_tasks(client, pushed.project)}) == 60


def test_the_asap_taxonomy_round_trips_through_the_editor(
    server, client, workspace_root, browser, mtcom
):
    mtcom("tags", "--export", workspace_root / "taxonomy.toml", "--taxonomy", "asap")
    rebuild_rows(workspace_root)
    aspect_ids = load_taxonomy(workspace_root / "taxonomy.toml").aspect_ids
    pushed = annotation.push(count=1, splits=["test"], workspace=workspace_root)
    (task,) = list_tasks(client, pushed.project)
    page = sign_in(browser, server[2])
    page.goto(f"{pushed.location}?task={task['id']}")
    expect(page.locator(".lsf-choices")).to_have_count(len(aspect_ids), timeout=60_000)
    page.locator(".lsf-choices").last.get_by_text("较差").click()
    expect(page.locator(".lsf-htx-richtext")).to_be_in_viewport()
    submit_annotation(page, "Control+Enter")
    annotation.export(workspace=workspace_root)
    labels = get_labels_by_aspect(rebuild_rows(workspace_root)[task["data"]["review_id"]])
    assert labels[aspect_ids[-1]] == (2, "negative", "human")
