import json
import os
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import asdict

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import models
from models.runtime.distributed import SINGLE_PROCESS
from models.scoring import inference
from mtcom import UserError
from testkit import mixed_corpus as mixed
from tests.conftest import MTCOM_EXECUTABLE
from tests.models.runtime import job


@pytest.fixture(scope="module")
def make_job_environment():
    """A factory for the environment variables of a two-process job on a free loopback port."""

    def make_environment():
        with socket.create_server(("127.0.0.1", 0)) as server:
            port = server.getsockname()[1]
        return os.environ | {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(port),
            "WORLD_SIZE": "2",
            "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
            "OMP_NUM_THREADS": "1",
        }

    return make_environment


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("job")
    mixed.make_workspace(root / "single")
    for name in ("0", "1", "shared"):
        shutil.copytree(root / "single/dataset", root / name / "dataset")
    return root


@pytest.fixture(scope="module")
def job_output(root, make_job_environment):
    """The stdout and stderr of job.py. While it runs, this process trains the same models."""
    env = make_job_environment()
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    address_options = ["--master-addr", "127.0.0.1", "--local-addr", "127.0.0.1"]
    command = [*launcher, *address_options, "--master-port", env["MASTER_PORT"], job.__file__, root]
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, encoding="utf-8"
    ) as process:
        for model in job.CONFIGS:
            job.train_model(model, root / "single")
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout, stderr


@pytest.fixture(scope="module")
def reports(root, job_output):
    return [json.loads((root / rank / "report.json").read_bytes()) for rank in "01"]


@pytest.mark.parametrize(("model", "workspace_name"), [("vecapsnet", "0"), ("aesal", "shared")])
def test_two_process_training_matches_single_process(model, workspace_name, root, job_output):
    runs = [root / name / "runs" / model for name in ("single", workspace_name)]
    losses = [np.loadtxt(run / "curves.csv", delimiter=",", skiprows=1)[:, 1] for run in runs]
    np.testing.assert_allclose(*losses, atol=2e-4)
    expected, actual = (
        torch.cat([tensor.flatten() for tensor in load_file(run / "weights.safetensors").values()])
        for run in runs
    )
    # Adam amplifies rounding stderr in the few gradients whose exact value is zero.
    assert ((expected - actual).abs() < 1e-3).float().mean() > 0.995


@pytest.mark.parametrize("rank", ["0", "1"])
def test_unused_parameters_and_empty_shards_match_single_process(rank, root, job_output):
    expected = job.optimize_sparse_batches(SINGLE_PROCESS)
    torch.testing.assert_close(torch.load(root / rank / "optimizer.pt"), expected)
    # The unused parameter had a zero gradient, not None, so Adam did not skip it.
    assert expected["3/step"] == len(job.SPARSE_BATCHES)
    assert not expected["3/exp_avg"].any()


def test_interrupted_job_resumes_from_rank_0_checkpoint(root, reports):
    assert [report["checkpoints"] for report in reports] == [["checkpoint.safetensors"], []]
    assert reports[0]["summary"] == reports[1]["summary"]
    assert not (root / "1/runs").exists()


def test_job_prints_no_unused_parameter_warning(job_output):
    _, stderr = job_output
    assert "find_unused_parameters" not in stderr


def test_a_shared_cache_is_built_once(reports):
    cache_files = [name for report in reports for name in report["cache_files"]]
    assert len(cache_files) == len(set(cache_files))
    assert {name.partition("-")[0] for name in cache_files} == {"reviews", "texts", "photos"}


def test_user_error_is_raised_on_every_rank(reports):
    for report in reports:
        assert "another --out" in report["directory_error"]
        assert "differ in their settings" in report["mismatch_error"]


def test_evaluation_counts_each_review_once_and_reports_once(root, job_output, monkeypatch):
    monkeypatch.setattr(inference, "CPU_BATCH_LIMITS", (7, 2048))
    expected = models.evaluate("aesal", split="train", workspace=root / "shared")
    assert expected.reviews == 49
    assert json.loads(job_output[0]) == json.loads(json.dumps(asdict(expected), default=str))


def test_killed_rank_stops_its_peer_and_a_single_process_resumes(
    root, make_job_environment, tmp_path
):
    (tmp_path / "long.toml").write_text("[training]\nepochs = 9999\npatience = 8", "utf-8")
    options = {"config": tmp_path / "long.toml", "data": root / "0/dataset", "workspace": tmp_path}
    command = [MTCOM_EXECUTABLE, "train", "mimn", "--preset", "tiny"]
    command += [f"--{name}={value}" for name, value in options.items()]
    env = make_job_environment()
    main_process, peer_process = (
        subprocess.Popen(command, env=env | {"RANK": rank}, stderr=stderr, encoding="utf-8")
        for rank, stderr in (("0", subprocess.PIPE), ("1", subprocess.DEVNULL))
    )
    with main_process, peer_process:
        while not any(tmp_path.glob("runs/*/checkpoint*")) and main_process.poll() is None:
            time.sleep(0.005)
        peer_process.kill()
        stderr = main_process.communicate()[1]
    assert main_process.returncode == 1
    assert "lost the connection" in stderr
    assert "Traceback" not in stderr
    assert models.train("mimn", preset="tiny", **options).run.name == "mimn"


def test_incomplete_distributed_environment_raises_user_error(root, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(UserError, match="unset WORLD_SIZE"):
        job.train_model("vecapsnet", root / "single")
