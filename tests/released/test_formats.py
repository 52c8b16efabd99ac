"""Each release's workspace must load completely and reproduce its recorded predictions."""

import json
import shutil
from pathlib import Path

import pytest

import crawler
import mtcom
from crawler.sample.server import SiteResponse, serve_http
from tests.released.record import SETTINGS, compute_predictions, read_contents

RELEASES = sorted(Path(__file__).parent.glob("*.zip"))


@pytest.fixture(params=RELEASES, ids=lambda path: path.stem)
def release(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path)
    return tmp_path / "workspace", json.loads((tmp_path / "recorded.json").read_bytes())


def assert_matches_recording(actual, recorded, key_path=""):
    """Compare recursively, allowing extra keys in `actual` and CPU-dependent float rounding."""
    if isinstance(recorded, dict):
        for key, value in recorded.items():
            assert_matches_recording(actual[key], value, f"{key_path}/{key}")
    elif isinstance(recorded, list):
        for index, pair in enumerate(zip(actual, recorded, strict=True)):
            assert_matches_recording(*pair, f"{key_path}/{index}")
    else:
        expected = pytest.approx(recorded, abs=2e-3) if isinstance(recorded, float) else recorded
        assert actual == expected, key_path


def test_store_and_dataset_match_the_recording(release):
    directory, recorded = release
    assert all(recorded["contents"].values())
    assert_matches_recording(read_contents(directory), recorded["contents"])
    assert mtcom.write_report(workspace=directory).reviews == len(recorded["contents"]["reviews"])


def test_rebuild_preserves_splits_photos_and_human_labels(release):
    def select_stable_fields(dataset):
        return {
            row["review_id"]: (
                split,
                row["photos"],
                [label for label in row["labels"] + row["spans"] if label["source"] == "human"],
            )
            for split, rows in dataset.items()
            for row in rows
        }

    directory, recorded = release
    mtcom.build_dataset(min_photos=0, workspace=directory)
    assert select_stable_fields(read_contents(directory)["dataset"]) == select_stable_fields(
        recorded["contents"]["dataset"]
    )


def test_finished_crawl_sends_no_requests(release):
    requests = []
    with serve_http(lambda request: requests.append(request) or SiteResponse(status=404)) as url:
        summary = crawler.crawl(city="sample", base_url=url, photos=False, workspace=release[0])
    assert (summary.reviews, requests) == (40, [])


@pytest.mark.parametrize("model", SETTINGS)
def test_run_reproduces_recorded_predictions(release, model):
    directory, recorded = release
    assert_matches_recording(compute_predictions(directory, model), recorded["answers"][model])
