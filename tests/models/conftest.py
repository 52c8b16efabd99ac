import os

import pytest
import spacy.util

import models
from models.runtime.tensors import limit_cpu_threads
from testkit import corpus


@pytest.fixture(autouse=True, scope="package")
def single_thread():
    with limit_cpu_threads(1):
        yield


@pytest.fixture(scope="session")
def text_workspace(tmp_path_factory):
    return corpus.make_workspace(tmp_path_factory.mktemp("text"), corpus.make_text_review, 400)


@pytest.fixture(scope="session")
def photo_workspace(tmp_path_factory):
    return corpus.make_workspace(tmp_path_factory.mktemp("photo"), corpus.make_photo_review)


@pytest.fixture(scope="session")
def stars_workspace(tmp_path_factory):
    return corpus.make_workspace(tmp_path_factory.mktemp("stars"), corpus.make_rated_review)


@pytest.fixture(scope="session")
def text_run(text_workspace):
    return models.train("memcapsnet", preset="tiny", epochs=6, workspace=text_workspace).run


@pytest.fixture(scope="session")
def photo_run(photo_workspace):
    return models.train("agcapsnet", preset="tiny", epochs=6, workspace=photo_workspace).run


@pytest.fixture(scope="session")
def stars_run(stars_workspace):
    return models.train(
        "vecapsnet", preset="tiny", epochs=6, target="stars", workspace=stars_workspace
    ).run


@pytest.fixture(scope="session")
def aesal_run(text_workspace):
    return models.train("aesal", preset="tiny", epochs=10, workspace=text_workspace).run


@pytest.fixture(scope="session")
def spacy_pipelines():
    """spaCy pipeline names by language. If one is missing, skip, or fail if `CI` is set."""
    names = {"zh": "zh_core_web_sm", "en": "en_core_web_sm"}
    if not all(map(spacy.util.is_package, names.values())):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names} are not installed")
    return names
