import io
import os
import random
import re

import httpx
import pytest
from PIL import Image

import annotation
from annotation.studio.client import open_client
from annotation.studio.install import is_installed
from annotation.studio.server import ServerDirectory
from mtcom import build_dataset
from mtcom.photos import prepare_photo
from mtcom.store.database import open_store
from mtcom.store.photos import add_photo
from mtcom.store.reviews import add_reviews
from mtcom.workspace import Workspace
from testkit.stores import make_review, make_text


def populate_workspace(workspace, extra_reviews=(), review_count=60):
    """Store `review_count` reviews, the even-indexed with two photos, and build the dataset."""
    with open_store(workspace, create=True) as store:
        for index in range(review_count):
            jpeg_buffer = io.BytesIO()
            noise = Image.frombytes("RGB", (8, 6), random.Random(index).randbytes(144))
            noise.resize((320, 240)).save(jpeg_buffer, "JPEG")
            add_photo(store, f"photo{index}", prepare_photo(jpeg_buffer.getvalue()))
        reviews = [
            make_review(
                index,
                text=f"{make_text(index, 20)}，服务很差。",
                photos=() if index % 2 else (f"photo{index}", f"photo{index + 1}"),
            )
            for index in range(review_count)
        ]
        add_reviews(store, [*reviews, *extra_reviews])
    build_dataset(min_photos=0, workspace=workspace.root)
    return workspace.root


@pytest.fixture
def workspace_root(workspace, monkeypatch):
    """The root of a populated workspace with no server."""
    monkeypatch.delenv("LABEL_STUDIO_URL", raising=False)
    return populate_workspace(workspace)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One real Label Studio, embedded in a separate workspace."""
    if not is_installed() and not os.environ.get("CI"):
        pytest.skip("Label Studio is not installed: run `python -m annotation.studio.install`")
    workspace = Workspace(tmp_path_factory.mktemp("embedded"))
    with (
        pytest.MonkeyPatch.context() as patch,
        annotation.serve(workspace=workspace.root) as handle,
    ):
        patch.delenv("LABEL_STUDIO_URL", raising=False)
        yield workspace, handle, ServerDirectory.from_workspace(workspace).get_active_credentials()


@pytest.fixture
def client(server, workspace_root, workspace, monkeypatch):
    """A client that treats `server` as external, with no access to the test's workspace."""
    *_, credentials = server
    monkeypatch.setenv("LABEL_STUDIO_URL", credentials.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", credentials.token)
    with open_client(workspace, "") as studio_client:
        yield studio_client


def submit_form(session, url, **fields):
    token = re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', session.get(url).text)[1]
    return session.post(url, data=fields | {"csrfmiddlewaretoken": token})


def sign_up(url, email):
    session = httpx.Client(base_url=url.partition("/user/")[0], trust_env=False)
    fields = {"allow_newsletters": "false", "how_find_us": "Other", "elaborate": "x"}
    return session, submit_form(session, url, email=email, password="test-pass-123", **fields)


@pytest.fixture(scope="package")
def second_annotator(server):
    """A signed-in second annotator."""
    session, response = sign_up(server[1].invite_url, "second@example.com")
    assert response.is_redirect
    session.headers["X-CSRFToken"] = session.cookies["csrftoken"]
    yield session
    session.close()
