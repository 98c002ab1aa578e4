"""Selection of the inference backend for a checkpoint or an ONNX export.

To add a backend, implement `InferenceBackend` in a module of this package, add its name to
`RUNTIMES`, and select it in `load_scene_model`.
"""

import base64
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import loky
from platformdirs import user_cache_path

from mmgdv.checkpoint.attachments import (
    FLOAT_GRAPH_FILE,
    INT8_GRAPH_FILE,
    INT8_WEIGHTS_FILE,
    METADATA_FILE,
    ONNX_METADATA_KEY,
    ONNX_SCREENER_KEY,
    SCREENER_FILE,
    Attachments,
    read_attachments,
)
from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.deploy.backends.base import InferenceBackend
from mmgdv.deploy.backends.openvino import CompiledNetwork, OpenVINOBackend, Screener, read_graph
from mmgdv.errors import CheckpointError, ConfigError, MMGDVError
from mmgdv.utils.logging import logger
from mmgdv.version import __version__

RUNTIMES = ("auto", "int8", "float", "torch")
MAX_CACHED_MODELS = 8
_CONVERTED_FILE = "model.onnx"
# OpenVINO processes this many pixels on one core while PyTorch and a GPU initialize.
_GPU_BREAK_EVEN_PIXELS_PER_CORE = 50e6


@dataclass(frozen=True)
class SceneModel:
    """A detector that is ready to run on a backend, with its metadata and optional screener."""

    metadata: InferenceMetadata
    backend: InferenceBackend
    screener: Screener | None


@lru_cache(1)
def load_scene_model(
    file: Path, fingerprint: str, runtime: str, imports: tuple[str, ...], prefer_gpu: bool
) -> SceneModel:
    """Load a model on the backend ``runtime``, or on the fastest available one for ``"auto"``.

    PyTorch is imported only to run the model, or to convert it to ONNX once.

    Args:
        file: A checkpoint or an ONNX export.
        fingerprint: The cache key for the converted and compiled model.
        runtime: One of `RUNTIMES`.
        imports: Modules that register custom blocks.
        prefer_gpu: Whether ``"auto"`` selects PyTorch if a GPU is available.
    """
    if runtime not in RUNTIMES:
        raise ConfigError(f"--runtime must be one of {', '.join(RUNTIMES)}; got {runtime!r}.")
    cache_directory = _prepare_cache_directory(fingerprint)
    is_export = file.suffix.lower() == ".onnx"
    attachments = {} if is_export else read_attachments(file)
    has_int8 = INT8_GRAPH_FILE in attachments
    if (runtime == "int8" and not has_int8) or (runtime == "torch" and is_export):
        raise ConfigError(f"{file} holds no {runtime} model. Omit --runtime {runtime}.")
    if is_export:
        return _load_export(file, cache_directory)
    if runtime == "torch" or (runtime == "auto" and prefer_gpu and has_gpu()):
        return _load_with_torch(file, imports, cache_directory, convert=False)
    if runtime != "float" and has_int8:
        return _load_attached_graph(file, attachments, cache_directory, int8=True)
    if FLOAT_GRAPH_FILE in attachments:
        return _load_attached_graph(file, attachments, cache_directory, int8=False)
    if cache_directory and (cache_directory / _CONVERTED_FILE).exists():
        return _load_export(cache_directory / _CONVERTED_FILE, cache_directory)
    return _load_with_torch(file, imports, cache_directory, convert=True)


def is_large_workload(pixel_count: float) -> bool:
    """Return whether ``pixel_count`` is large enough to amortize the start-up time of a GPU."""
    return bool(pixel_count > _GPU_BREAK_EVEN_PIXELS_PER_CORE * loky.cpu_count())


def has_gpu() -> bool:
    """Return whether PyTorch can use a GPU. Without an NVIDIA driver, it is not imported."""
    if not shutil.which("nvidia-smi") or os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    import torch

    from mmgdv.utils.hardware import describe_missing_kernels

    if not torch.cuda.is_available():
        return False
    if problem := describe_missing_kernels():
        _warn_once(f"Using the CPU. {problem}")
    return not problem


@cache
def _warn_once(message: str) -> None:
    logger.warning(message)


def _load_with_torch(
    file: Path, imports: Sequence[str], cache_directory: Path | None, convert: bool
) -> SceneModel:
    """Load a checkpoint with PyTorch. With ``convert``, an exportable one runs on OpenVINO."""
    from mmgdv.deploy.backends.pytorch import PyTorchBackend
    from mmgdv.deploy.export_file import write_export
    from mmgdv.deploy.inference_model import restore_model
    from mmgdv.deploy.onnx_export import can_export

    restored = restore_model(file, imports)
    if convert and can_export(restored.model):
        try:
            with TemporaryDirectory() as temp_directory:
                export_file = (cache_directory or Path(temp_directory)) / _CONVERTED_FILE
                write_export(restored, export_file)
                return _load_export(export_file, cache_directory)
        except MMGDVError as error:  # A custom block may use an operator that ONNX lacks.
            logger.warning(
                f"Using PyTorch, because {file} could not be converted to ONNX: {error.__cause__}"
            )
    backend = PyTorchBackend(restored.model, "cuda" if has_gpu() else "cpu")
    screener_onnx = restored.checkpoint.attachments.get(SCREENER_FILE)
    return _build_scene_model(restored.metadata, backend, screener_onnx, cache_directory)


def _load_attached_graph(
    file: Path, attachments: Attachments, cache_directory: Path | None, int8: bool
) -> SceneModel:
    """Load the graph that calibration attached to the checkpoint ``file``, on OpenVINO."""
    metadata = InferenceMetadata.from_json(attachments[METADATA_FILE], file)
    names = [INT8_GRAPH_FILE, INT8_WEIGHTS_FILE] if int8 else [FLOAT_GRAPH_FILE]
    graph = _parse_graph(file, *(attachments[name] for name in names))
    network = CompiledNetwork(graph, cache_directory)
    backend = OpenVINOBackend(network, "OpenVINO in int8" if int8 else "OpenVINO")
    return _build_scene_model(metadata, backend, attachments.get(SCREENER_FILE), cache_directory)


def _load_export(file: Path, cache_directory: Path | None) -> SceneModel:
    graph = _parse_graph(file, file.read_bytes())
    metadata_json, screener_base64 = (
        graph.get_rt_info(path).astype(str) if graph.has_rt_info(path) else ""
        for path in (["framework", ONNX_METADATA_KEY], ["framework", ONNX_SCREENER_KEY])
    )
    if not metadata_json:
        raise CheckpointError(
            f"{file} was not written by 'mmgdv export'. Pass a checkpoint, or an export of one."
        )
    backend = OpenVINOBackend(CompiledNetwork(graph, cache_directory), "OpenVINO")
    metadata = InferenceMetadata.from_json(metadata_json, file)
    return _build_scene_model(metadata, backend, base64.b64decode(screener_base64), cache_directory)


def _parse_graph(file: Path, *contents: bytes) -> Any:
    try:
        return read_graph(*contents)
    except RuntimeError as error:
        raise CheckpointError(
            f"{file} is truncated, corrupt or not a model. Copy it again."
        ) from error


def _build_scene_model(
    metadata: InferenceMetadata,
    backend: InferenceBackend,
    screener_onnx: bytes | None,
    cache_directory: Path | None,
) -> SceneModel:
    if not screener_onnx:
        return SceneModel(metadata, backend, None)
    screener = Screener(
        screener_onnx, metadata.screener_downscale, metadata.screener_threshold, cache_directory
    )
    return SceneModel(metadata, backend, screener)


def _prepare_cache_directory(fingerprint: str) -> Path | None:
    """Create a model's cache directory and evict the least recently used ones.

    Returns None if the cache is not writable.
    """
    root = user_cache_path("mmgdv") / "models"
    with suppress(OSError):
        directory = root / f"{fingerprint}-{__version__}"
        directory.mkdir(parents=True, exist_ok=True)
        os.utime(directory)
        for stale_directory in sorted(root.iterdir(), key=os.path.getmtime)[:-MAX_CACHED_MODELS]:
            shutil.rmtree(stale_directory, ignore_errors=True)
        return directory
    return None
