"""Selection of the device. The GPUs, and the builds of PyTorch, are mocked."""

import pytest
import torch
from support import TINY_CONFIG, make_noise_image

import mmgdv
from mmgdv.deploy.backends import loader
from mmgdv.errors import ConfigError
from mmgdv.utils.hardware import describe_missing_kernels

DEFAULT_TARGETS = "sm_75 sm_80 sm_86 sm_90 sm_100 sm_120 compute_120"


@pytest.fixture
def set_gpu(monkeypatch):
    def set_capability(capability, targets=DEFAULT_TARGETS):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: capability)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Mock GPU")
        monkeypatch.setattr(torch.cuda, "get_arch_list", targets.split)
        monkeypatch.setattr("platform.machine", lambda: "x86_64")
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return set_capability


@pytest.mark.parametrize(
    ("capability", "targets", "expected"),
    [
        ((7, 0), DEFAULT_TARGETS, "+cu126"),  # V100
        ((6, 1), DEFAULT_TARGETS, "+cu126"),
        ((12, 0), "sm_70 sm_80 sm_90", "+cu13"),
        ((3, 7), DEFAULT_TARGETS, "No wheel"),
        ((7, 5), DEFAULT_TARGETS, None),
        ((8, 9), DEFAULT_TARGETS, None),  # runs the code for 8.6
        ((13, 0), DEFAULT_TARGETS, None),  # compiles the PTX
        ((9, 0), "sm_90a", None),
        ((9, 4), "gfx90a gfx942", None),  # ROCm
    ],
)
def test_missing_kernels_follow_the_compute_capability(set_gpu, capability, targets, expected):
    set_gpu(capability, targets)
    problem = describe_missing_kernels()
    assert expected in problem if expected else problem is None


def test_training_on_a_gpu_without_kernels_names_the_wheel(set_gpu, towers, tmp_path):
    set_gpu((7, 0))
    with pytest.raises(ConfigError, match=r"Mock GPU .*7\.0.* torch==[\d.]+\+cu126.*DEVICES=-1"):
        mmgdv.train(TINY_CONFIG, towers, tmp_path, epochs=1)


def test_detection_on_a_gpu_without_kernels_uses_the_cpu(set_gpu, trained, monkeypatch, capsys):
    set_gpu((7, 0))
    monkeypatch.setattr("shutil.which", lambda name: name)
    loader.load_scene_model.cache_clear()
    mmgdv.detect(trained.checkpoint, make_noise_image(0), runtime="torch")
    messages = capsys.readouterr().err
    assert messages.count("Using the CPU. PyTorch") == 1
    assert "with PyTorch." in messages


def test_training_on_macos_uses_the_cpu(towers, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr("mmengine.device.utils.DEVICE", "mps")
    mmgdv.train(TINY_CONFIG, towers, tmp_path, epochs=0)
    assert " on cpu" in capsys.readouterr().err
