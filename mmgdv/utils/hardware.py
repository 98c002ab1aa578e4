"""Selection of the device, and hardware-dependent defaults."""

import ctypes
import os
import platform
import re

import loky
import torch

from mmgdv.errors import ConfigError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def select_device() -> str:
    """Return "cuda" or "cpu". MMEngine would also select Apple's MPS, which is untested.

    Raises:
        ConfigError: If the installed PyTorch has no kernels for the GPU.
    """
    if not torch.cuda.is_available():
        return "cpu"
    if problem := describe_missing_kernels():
        raise ConfigError(f"{problem} To use the CPU instead, set CUDA_VISIBLE_DEVICES=-1.")
    return "cuda"


def describe_missing_kernels() -> str | None:
    """Return which wheel to install if PyTorch has no kernels for the current GPU, or else None.

    This creates no CUDA context, which would hold memory in a process that only starts workers.
    """
    targets = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not targets:  # ROCm
        return None
    major, minor = torch.cuda.get_device_capability()
    capability = 10 * major + minor
    if any(_is_compatible(int(target), capability, kind == "compute") for kind, target in targets):
        return None
    release = torch.__version__.partition("+")[0]
    architecture = "aarch64" if platform.machine() == "aarch64" else "x86_64"
    wheels = [
        f"torch=={release}+cu{cuda_version.replace('.', '')}"
        for cuda_version, build_targets in torch.cuda.PYTORCH_RELEASES_CODE_CC.items()
        if any(_is_compatible(target, capability) for target in build_targets[architecture])
    ]
    return (
        f"PyTorch {torch.__version__} has no kernels for the GPU {torch.cuda.get_device_name()} "
        f"(compute capability {major}.{minor}). "
    ) + (
        f"Install {wheels[0]} and its torchvision, as pytorch.org/get-started/locally describes."
        if wheels
        else f"No wheel of PyTorch {release} supports it."
    )


def _is_compatible(target: int, capability: int, is_ptx: bool = False) -> bool:
    """Binary code runs on later minor versions of its target, and PTX on all later versions."""
    return target <= capability and (is_ptx or target // 10 == capability // 10)


def get_fastest_precision(device: torch.device) -> str:
    """Return the fastest native float type. Emulated bfloat16 is slower than float32."""
    if device.type == "cuda":
        return "bfloat16" if torch.cuda.is_bf16_supported(including_emulation=False) else "float16"
    return (
        "bfloat16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "float32"
    )


def get_loader_worker_count() -> int:
    """Return the loader's worker count. On a CPU, workers compete with the network for cores."""
    cores = loky.cpu_count() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    return min(8, max(0, cores - 1)) if torch.cuda.is_available() else cores // 8


def disable_malloc_trimming() -> None:
    """Stop glibc from unmapping freed feature maps, which would be paged in again each step."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 2**31 - 1)
