"""Distributed training and testing."""

import json
import os
import subprocess
import sys
from dataclasses import asdict

import distributed_support  # noqa: F401 - It registers the hooks.
import pytest
import torch
from support import (
    ROOT,
    TINY_CONFIG,
    make_tiles,
    read_coco_tiles,
    write_coco,
    write_file,
    write_voc,
)

import mmgdv
from mmgdv.checkpoint.format import read_checkpoint
from mmgdv.config.loading import load_config
from mmgdv.engine import dist
from mmgdv.errors import ConfigError
from mmgdv.utils.package_data import list_builtin_configs

ENVIRONMENT = {
    **os.environ,
    "PYTHON": sys.executable,
    "PYTHONPATH": os.pathsep.join(sys.path),
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
}
PAPER_OPTIONS = {
    "input_size": 64,
    "calibration": False,
    "custom_hooks": [dict(type="UpdateRecorderHook")],
    "default_hooks": dict(param_scheduler=dict(warmup=0, warmup_epochs=None)),
    # Clipping would hide a wrong scale of the loss.
    "optim_wrapper": dict(precision="float32", clip_grad=None, optimizer=dict(lr=1e-4)),
}
pytestmark = pytest.mark.skipif(torch.cuda.device_count() == 1, reason="needs no GPU, or two")


def start_script(script, *arguments, cwd, **variables):
    command = [ROOT / "tools" / script, *map(str, arguments)]
    pipes = dict(stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    return subprocess.Popen(command, cwd=cwd, env=ENVIRONMENT | variables, **pipes)


def wait_for_output(process):
    stdout, stderr = process.communicate(timeout=300)
    assert process.returncode == 0, stderr
    return stdout + stderr


def assert_equal_weights(directory):
    first, second = (torch.load(directory / f"rank{rank}.pth") for rank in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    return first


def write_config(file, base, **values):
    lines = [f"{key} = {value!r}" for key, value in dict(_base_=str(base), **values).items()]
    return write_file(file, "\n".join(lines))


def assert_paper_update_matches(directory, single_process_directory):
    expected, image_count = torch.load(single_process_directory / "update0.pth")
    assert (image_count, bool(expected.norm() > 1e-3)) == (64, True)
    for rank in (0, 1):
        update, image_count = torch.load(directory / f"update{rank}.pth")
        assert image_count == 32
        assert (update - expected).norm() < 1e-4 * expected.norm()


def assert_ranks_trained_and_resumed(directory, data):
    """Check the outputs of `train_and_resume`."""
    run = directory / "run"
    weights = assert_equal_weights(run)
    assert weights.pop("step") == 2 * (9 // 2)  # Each rank has 9 of 17 images, in batches of 2.
    torch.testing.assert_close(read_checkpoint(run / "last.pth").resume_state["weights"], weights)
    val = json.loads((run / "run.json").read_bytes())["val"]
    assert pytest.approx(val["AP"], abs=1e-6) == mmgdv.test(run, split="val").AP
    assert assert_equal_weights(directory / "resumed")["step"] > 8
    with pytest.raises(ConfigError, match="processes was 2 and is now 1"):
        mmgdv.train(TINY_CONFIG, data, directory / "resumed", resume=True)


def test_concurrent_jobs_of_two_ranks_match_one_process(trained, towers, tmp_path):
    """One job trains for a step of the paper's recipe, while another tests a checkpoint.

    A launch imports PyTorch three times, so the first also runs `train_and_resume` as an
    ``--import``. Most of that run's images have no objects, so a rank's batch often has none.
    """
    tiles = [
        tile._replace(boxes=tile.boxes * (n % 4 == 0)) for n, tile in enumerate(make_tiles(21))
    ]
    sparse_data = write_voc(tmp_path / "sparse", tiles)
    odd_data = write_coco(tmp_path / "odd", read_coco_tiles(towers / "test.json")[:13])
    call = f"train_and_resume({str(TINY_CONFIG)!r}, 'sparse')"
    write_file(tmp_path / "runs.py", f"from distributed_support import train_and_resume\n{call}")
    paper_config = write_config(
        tmp_path / "paper.py",
        list_builtin_configs()["yolov9_gdv_s_paper"],
        model=load_config(TINY_CONFIG).to_dict()["model"],
        **PAPER_OPTIONS,
    )
    options = ("--data", towers, "--epochs", 1, "--weights", trained.checkpoint, "--import", "runs")
    training = start_script("dist_train.sh", paper_config, 2, *options, cwd=tmp_path)
    options = ("--data", odd_data, "--json", "scores.json")
    testing = start_script(
        "dist_test.sh", trained.config, trained.checkpoint, 2, *options, cwd=tmp_path
    )
    mmgdv.train(paper_config, towers, tmp_path / "single", epochs=1, weights=trained.checkpoint)
    expected = asdict(mmgdv.test(trained.checkpoint, odd_data))
    training_output, testing_output = map(wait_for_output, (training, testing))

    assert training_output.count("in each of 2 processes") == 3
    assert training_output.count("The best checkpoint") == 1
    assert "broadcast_buffers" not in training_output  # PyTorch warns that it is deprecated.
    assert_paper_update_matches(tmp_path / "work_dirs/paper", tmp_path / "single")
    assert_ranks_trained_and_resumed(tmp_path, sparse_data)

    assert expected.pop("per_class")["tower"]["AP50"] > 0.3
    assert testing_output.count("13 images") == 1
    scores = json.loads((tmp_path / "scores.json").read_bytes())
    assert {key: scores[key] for key in expected} == pytest.approx(expected, abs=1e-6)


@pytest.mark.skipif("MMGDV_TEST_SLURM" not in os.environ, reason="needs tools/local_slurm.sh")
def test_slurm_scripts_train_and_test(towers, tmp_path):
    launch = dict(cwd=tmp_path, GPUS="2", GPUS_PER_NODE="0", CPUS_PER_TASK="1")
    hooks = [dict(type="RankWeightsHook")]
    config = write_config(tmp_path / "hooked.py", TINY_CONFIG, custom_hooks=hooks)
    options = ("--data", towers, "--epochs", 3, "--import", "distributed_support")
    wait_for_output(start_script("slurm_train.sh", "local", "a", config, "run", *options, **launch))
    assert_equal_weights(tmp_path / "run")
    wait_for_output(
        start_script(
            "slurm_test.sh", "local", "b", TINY_CONFIG, "run/best.pth", "--json", "a.json", **launch
        )
    )
    scores = json.loads((tmp_path / "a.json").read_bytes())
    assert scores["AP"] == pytest.approx(mmgdv.test(tmp_path / "run").AP, abs=1e-6)


@pytest.fixture
def join_mock_group(monkeypatch):
    """Returns a function that initializes rank 3 of a Slurm job, and returns what it selected."""
    slurm = dict(PROCID=3, NTASKS=4, LOCALID=3, JOB_ID=7, STEP_ID=0, STEP_NUM_NODES=1)
    monkeypatch.setattr(os, "environ", {f"SLURM_{key}": str(value) for key, value in slurm.items()})
    selected = {}

    def record_group(backend, timeout):
        selected.update(backend=backend, timeout=timeout)

    def join_group(dist_cfg, gpu_count=1, has_nccl=True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: gpu_count > 0)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)
        monkeypatch.setattr(torch.cuda, "get_arch_list", list)
        monkeypatch.setattr(torch.cuda, "set_device", lambda index: selected.update(gpu=index))
        monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: has_nccl)
        monkeypatch.setattr(torch.distributed, "init_process_group", record_group)
        monkeypatch.setattr(dist.atexit, "register", lambda function: None)
        dist.set_launcher_environment("slurm")
        dist._init_process_group(dist_cfg)
        return selected

    return join_group


@pytest.mark.parametrize(
    ("configured", "gpu_count", "has_nccl", "expected"),
    [
        (None, 2, True, "nccl"),
        ("gloo", 2, True, "gloo"),
        ("nccl", 0, True, "gloo"),
        ("nccl", 2, False, "gloo"),  # Windows
    ],
)
def test_backend_is_one_that_exists(join_mock_group, configured, gpu_count, has_nccl, expected):
    assert join_mock_group(dict(backend=configured), gpu_count, has_nccl)["backend"] == expected


@pytest.mark.parametrize("timeout", [0, -1, "60", float("inf")])
def test_invalid_timeout_is_rejected(join_mock_group, timeout):
    with pytest.raises(ConfigError, match=r"dist_cfg\.timeout must be a positive number"):
        join_mock_group(dict(timeout=timeout))


@pytest.mark.parametrize(("gpu_count", "expected_index"), [(1, 0), (4, 3)])
def test_slurm_task_selects_a_visible_gpu(join_mock_group, gpu_count, expected_index):
    assert join_mock_group({}, gpu_count) == dict(gpu=expected_index, backend="nccl", timeout=None)
    assert (os.environ["RANK"], os.environ["WORLD_SIZE"]) == ("3", "4")
    assert os.environ["LOCAL_RANK"] == str(expected_index)

    port = os.environ.pop("MASTER_PORT")
    os.environ["SLURM_STEP_ID"] = "1"
    dist.set_launcher_environment("slurm")
    assert os.environ["MASTER_PORT"] != port


def test_missing_launcher_variable_is_reported():
    with pytest.raises(ConfigError, match="OMPI_COMM_WORLD_RANK is not set"):
        dist.set_launcher_environment("mpi")
