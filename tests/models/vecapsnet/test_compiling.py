"""The compilation threshold of routing, kernel reuse, and the eager fallback."""

import copy
import math
import os

import pytest
import torch
from torch._dynamo.utils import counters

import models
from models.vecapsnet import capsules, kernels
from models.vecapsnet.capsules import (
    COMPILE_THRESHOLD,
    CapsuleConvolution,
    plan_routing,
)
from testkit.reference_routing import run_forward_backward
from tests.models.vecapsnet.factories import SETTINGS, make_capsules

# With these settings, 10 targets reach the compilation threshold and 9 do not.
WIDE_SETTINGS = SETTINGS.model_copy(
    update={"hidden_types": math.isqrt(COMPILE_THRESHOLD // 10) + 1}
)


def make_float32_capsules(lengths, types):
    return make_capsules(lengths, types, torch.float32)


def make_convolution(child_types=2, types=3, dimensions=1, kernel=5, stride=3, settings=SETTINGS):
    return CapsuleConvolution(
        child_types, types, dimensions=dimensions, kernel=kernel, stride=stride, settings=settings
    )


@pytest.fixture
def probed_devices(monkeypatch):
    """The devices passed to `can_compile`, which is stubbed to return False."""
    devices = []
    monkeypatch.setattr(capsules, "can_compile", lambda device: bool(devices.append(device)))
    return devices


def test_five_compiled_kernels_cover_all_shapes_and_match_eager_results():
    if not kernels.can_compile(torch.device("cpu")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("there is no C++ compiler")
    torch.manual_seed(0)
    initial_graph_count = counters["stats"]["unique_graphs"]
    cases = [(2, make_convolution(), [1] * rows) for rows in (1, 16, 17)]
    cases += [(6, make_convolution(6, 6), [length, 2, 9]) for length in (3, 16, 41, 700)]
    cases += [(4, make_convolution(4, 8, 2, 3, 2), [side * side] * 3) for side in (2, 7)]
    cases += [(3, make_convolution(3, 4, 1, length, 1), [length] * 4) for length in (1, 50)]
    for child_types, layer, lengths in cases:
        children, compiled = make_float32_capsules(lengths, child_types), copy.deepcopy(layer)
        plan_routing(compiled, COMPILE_THRESHOLD)
        actual = run_forward_backward(compiled, children)
        torch.testing.assert_close(
            actual, run_forward_backward(layer, children), rtol=1e-4, atol=1e-4
        )
        with torch.no_grad(), torch.autocast("cpu", torch.bfloat16):
            assert compiled(children).poses.equal(actual[0])
    assert counters["stats"]["unique_graphs"] - initial_graph_count <= 5


def test_small_jobs_do_not_probe_for_a_compiler(probed_devices, text_workspace, tmp_path):
    run = models.train(
        "memcapsnet", preset="tiny", epochs=1, out=tmp_path / "run", workspace=text_workspace
    ).run
    models.predict(run, text="味道很好")
    assert not probed_devices


def test_training_compiles_from_its_first_step_or_never(probed_devices):
    small, large = (make_convolution(settings=WIDE_SETTINGS) for _ in range(2))
    children = make_float32_capsules([4] * 6, 2)
    plan_routing(small, 9)
    for _ in range(3):
        small(children)
    assert not probed_devices
    plan_routing(large, 10)
    large(children)
    assert probed_devices


def test_job_of_unknown_size_compiles_after_reaching_the_threshold(probed_devices):
    layer, children = make_convolution(settings=WIDE_SETTINGS), make_float32_capsules([4] * 6, 2)
    layer(children)
    assert not probed_devices
    layer(children)
    assert probed_devices


def test_large_job_runs_eagerly_without_a_compiler(monkeypatch, caplog):
    monkeypatch.setitem(kernels.COMPILER_OPTIONS, "cpp.cxx", ("absent-compiler",))
    monkeypatch.setattr(capsules, "can_compile", kernels.can_compile.__wrapped__)
    layer, children = make_convolution(), make_float32_capsules([9, 4], 2)
    expected = layer(children)
    plan_routing(layer, COMPILE_THRESHOLD)
    with caplog.at_level("INFO", "models"):
        assert layer(children).poses.equal(expected.poses)
    assert "slower without a compiler" in caplog.text


def test_step_that_fails_to_compile_runs_eagerly(monkeypatch, caplog):
    monkeypatch.setitem(kernels.COMPILER_OPTIONS, "cpp.cxx", ("absent-compiler",))
    values = torch.randn(2, 4, 3, 4, 5, 16)
    assert kernels.get_kernel(lambda tensor: tensor.exp(), compiled=True)(values).equal(
        values.exp()
    )
    assert "Cannot compile" in caplog.text
