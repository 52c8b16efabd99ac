"""The plots in a run directory."""

from dataclasses import replace

import matplotlib
import pytest
from PIL import Image

import models
from models.training.plots import save_plots


@pytest.fixture(scope="module")
def scores(aesal_run, text_workspace):
    return models.evaluate(aesal_run, workspace=text_workspace)


def test_training_plots_curves_and_confusion_matrices_for_labels_and_terms(text_run, stars_run):
    with Image.open(text_run / "curves.png") as curves:
        assert len(curves.getcolors(2**24)) > 100
    with (
        Image.open(text_run / "confusion.png") as two_panels,
        Image.open(stars_run / "confusion.png") as one_panel,
    ):
        assert two_panels.width == 2 * one_panel.width


@pytest.mark.filterwarnings("error")  # for example, a missing-glyph warning
def test_user_matplotlib_style_is_ignored(scores, tmp_path):
    save_plots(tmp_path / "default", [0.5], [scores], 1)
    with matplotlib.rc_context({"font.family": "SimHei", "text.usetex": True}):
        save_plots(tmp_path / "styled", [0.5], [scores], 1)
    for name in ("curves.png", "confusion.png"):
        assert (tmp_path / "default" / name).read_bytes() == (
            tmp_path / "styled" / name
        ).read_bytes()


def test_extraction_only_run_has_no_confusion_matrix(scores, tmp_path):
    save_plots(tmp_path, [0.5, 0.4], [replace(scores, labels=None, terms=None, spans=None)] * 2, 2)
    assert [path.name for path in tmp_path.iterdir()] == ["curves.png"]
