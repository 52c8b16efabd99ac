"""Publish photo files at URLs that Label Studio's editor can load."""

import base64
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from annotation.studio.client import Client
from annotation.studio.project import Project
from annotation.studio.task_format import PhotoPublisher

_MAX_FILES_PER_REQUEST = 100  # the server's limit


def encode_data_uris(paths: Sequence[Path]) -> dict[Path, str]:
    """Encode `paths` as data URIs, which need no file serving but make each task large."""
    return {
        path: f"data:image/jpeg;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in paths
    }


def create_photo_publisher(client: Client, project: Project) -> PhotoPublisher:
    return (
        _create_upload_publisher(client, project)
        if client.served_directory is None
        else _create_link_publisher(client, project)
    )


def _create_link_publisher(client: Client, project: Project) -> PhotoPublisher:
    """Publish to the embedded server, through a local storage under its document root."""
    assert client.served_directory is not None
    photo_directory = client.served_directory / "photos"
    photo_directory.mkdir(exist_ok=True)
    storages = client.request("GET", "/api/storages/localfiles/", params={"project": project.id})
    if not any(Path(storage["path"]) == photo_directory for storage in storages):
        client.sdk.import_storage.local.create(
            project=project.id, path=str(photo_directory), title="photos"
        )

    def publish_photos(paths: Sequence[Path]) -> dict[Path, str]:
        for path in paths:
            if not (photo_directory / path.name).exists():
                try:
                    os.link(path, photo_directory / path.name)
                except OSError:  # a file system without hard links
                    shutil.copyfile(path, photo_directory / path.name)
        return {path: f"/data/local-files/?d=photos/{path.name}" for path in paths}

    return publish_photos


def _create_upload_publisher(client: Client, project: Project) -> PhotoPublisher:
    """Publish to an external server by upload. It stores each file as `<random>-<name>`."""
    urls: dict[str, str] = {}

    def fetch_upload_urls(**query: object) -> None:
        for upload in client.request(
            "GET", f"/api/projects/{project.id}/file-uploads", params=query
        ):
            stored_name = upload["file"].partition("?")[0].rpartition("/")[2]
            urls[stored_name.partition("-")[2]] = f"/data/upload/{project.id}/{stored_name}"

    def publish_photos(paths: Sequence[Path]) -> dict[Path, str]:
        new_paths = [path for path in paths if path.name not in urls]
        for start in range(0, len(new_paths), _MAX_FILES_PER_REQUEST):
            body = client.request(
                "POST",
                f"/api/projects/{project.id}/import",
                params={"commit_to_project": "false"},  # else each file would become a task
                files={
                    path.name: (path.name, path.read_bytes())
                    for path in new_paths[start:][:_MAX_FILES_PER_REQUEST]
                },
            )
            fetch_upload_urls(ids=str(body["file_upload_ids"]))
        return {path: urls[path.name] for path in paths}

    fetch_upload_urls(all="true")
    return publish_photos
