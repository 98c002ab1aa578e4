"""The last step of training, which attaches a converted model and a screener to ``best.pth``."""

import logging
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from mmengine.config import Config

from mmgdv.checkpoint.attachments import (
    FLOAT_GRAPH_FILE,
    METADATA_FILE,
    SCREENER_FILE,
    Attachments,
    read_attachments,
)
from mmgdv.checkpoint.metadata import InferenceMetadata
from mmgdv.config.ground_resolution import get_image_scale
from mmgdv.datasets.labels import Splits
from mmgdv.deploy.backends.openvino import Screener, read_graph
from mmgdv.deploy.calibration import screener, screener_threshold
from mmgdv.deploy.calibration.tiles import CalibrationTile, read_tiles
from mmgdv.deploy.inference_model import restore_model
from mmgdv.deploy.onnx_export import ExportWrapper, can_export, trace_to_onnx
from mmgdv.evaluation.metrics import MIN_CONVERGED_AP50, Evaluation
from mmgdv.utils.logging import logger

_MAX_TRAIN_PIXELS, _MAX_VAL_PIXELS, _MAX_TIMED_VAL_PIXELS = 100e6, 75e6, 15e6
_MAX_PASS_RATE = 0.25  # of the background cells; a screener that passes more saves no time

# The time budget in a timed run, and the minimum budget of each step.
_BUDGET_FRACTION, _MAX_BUDGET_SECONDS = 0.12, 55
_MIN_INT8_BUDGET_SECONDS, _MIN_SCREENER_BUDGET_SECONDS = 35, 10
_MIN_SCREENER_TRAINING_SECONDS = 2
_SHUTDOWN_SECONDS = 3


@dataclass(frozen=True)
class Calibration:
    """The ``calibration`` section of a config.

    Attributes:
        int8: Whether to try int8 quantization.
        screener_steps: The number of training steps of the screener. 0 disables it.
        least_AP50: The minimum AP50 on val at which a model is calibrated.
    """

    int8: bool = True
    screener_steps: int = 2000
    least_AP50: float = MIN_CONVERGED_AP50

    @classmethod
    def from_config(cls, config: Config) -> Self:
        """Read ``config.calibration``, which is a dict of these attributes or a boolean."""
        options = config.get("calibration", {})
        if isinstance(options, dict):
            return cls(**options)
        return cls() if options else cls(int8=False, screener_steps=0)

    def get_budget_seconds(self, minutes: float | None) -> float:
        """Return the time reserved in a run of ``minutes``: infinite for None, and 0 to skip."""
        budget = min(_MAX_BUDGET_SECONDS, _BUDGET_FRACTION * 60 * minutes) if minutes else math.inf
        is_enabled = self.int8 or self.screener_steps
        return budget if is_enabled and budget >= _MIN_SCREENER_BUDGET_SECONDS else 0

    def run(
        self,
        file: Path,
        splits: Splits,
        evaluation: Evaluation,
        minutes: float | None,
        remaining_seconds: float,
    ) -> None:
        """Calibrate the checkpoint ``file`` in place, unless it already has attachments.

        A step that fails is logged and skipped, because the checkpoint works without it.

        Args:
            evaluation: The checkpoint's evaluation on val.
            minutes: The duration of a timed run, or None.
            remaining_seconds: The time until a timed run must end.
        """
        budget = self.get_budget_seconds(minutes)
        if not budget or self.least_AP50 > evaluation.scores.AP50 or read_attachments(file):
            return
        timeout = remaining_seconds - _SHUTDOWN_SECONDS if minutes else math.inf
        deadline = time.monotonic() + timeout
        logger.info("Calibrating the model for scenes.")
        with _skip_on_error("Calibration"):
            model, metadata, checkpoint = restore_model(file, ())
            scale = get_image_scale(checkpoint.parse_config())
            train = read_tiles(splits["train"], metadata, scale, _MAX_TRAIN_PIXELS)
            val_pixels = _MAX_TIMED_VAL_PIXELS if minutes else _MAX_VAL_PIXELS
            val = read_tiles(splits["val"], metadata, scale, val_pixels, evaluation.detections)
            seed = checkpoint.metadata.seed or 0
            detector_files: Attachments = {}
            screener_files: Attachments = {}
            if can_export(model):
                with _skip_on_error("Conversion for OpenVINO"):
                    onnx = trace_to_onnx(ExportWrapper(model), metadata.input_size)
                    graph, detector_files = read_graph(onnx), {FLOAT_GRAPH_FILE: onnx}
            if detector_files and self.int8 and budget >= _MIN_INT8_BUDGET_SECONDS:
                with _skip_on_error("int8 quantization"):
                    metadata, int8_files = _calibrate_int8(graph, metadata, train, val, seed)
                    detector_files = int8_files or detector_files
            if self.screener_steps:
                with _skip_on_error("The screener"):
                    metadata, screener_files = _calibrate_screener(
                        metadata, train, val, self.screener_steps, deadline, seed
                    )
            metadata_file = {METADATA_FILE: metadata.to_json().encode()}
            replace(checkpoint, attachments=detector_files | screener_files | metadata_file).write()


@contextmanager
def _skip_on_error(step_name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        logger.warning(f"{step_name} failed and is skipped. {type(error).__name__}: {error}")


def _calibrate_int8(
    graph: Any,
    metadata: InferenceMetadata,
    train: list[CalibrationTile],
    val: list[CalibrationTile],
    seed: int,
) -> tuple[InferenceMetadata, Attachments]:
    # NNCF imports torch.utils.cpp_extension, which logs a warning on a machine without CUDA.
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)
    from mmgdv.deploy.calibration.int8 import quantize_detector

    files, metrics = quantize_detector(graph, metadata.classes, train, val, seed)
    logger.info(
        f"int8 is {'kept' if files else 'less accurate, so it is not used'}: val AP "
        f"{metrics['int8_AP']:.3f} and F1 {metrics['int8_F1']:.3f}, against "
        f"{metrics['float_AP']:.3f} and {metrics['float_F1']:.3f} in float."
    )
    return replace(metadata, calibration=metrics), files


def _calibrate_screener(
    metadata: InferenceMetadata,
    train: list[CalibrationTile],
    val: list[CalibrationTile],
    step_count: int,
    deadline: float,
    seed: int,
) -> tuple[InferenceMetadata, Attachments]:
    downscale = screener.select_downscale(train)
    train_subset = train[:: math.ceil(len(train) / len(val) / 2)]  # at most twice the size of val
    deadline -= screener_threshold.estimate_selection_seconds(downscale, val, train_subset)
    if deadline < time.monotonic() + _MIN_SCREENER_TRAINING_SECONDS:
        logger.info("The run has no time left for a screener.")
        return metadata, {}
    network = screener.train_screener(train, downscale, step_count, deadline, seed)
    onnx = trace_to_onnx(network, metadata.input_size)
    compiled = Screener(onnx, downscale)
    threshold = screener_threshold.select_threshold(compiled, val, train_subset)
    pass_rate = screener_threshold.compute_pass_rate(compiled, val, threshold)
    is_kept = pass_rate <= _MAX_PASS_RATE
    outcome = "kept" if is_kept else "not used"
    logger.info(f"The screener passes {pass_rate:.1%} of val's background, and is {outcome}.")
    metadata = replace(metadata, calibration={**metadata.calibration, "screener_passes": pass_rate})
    if not is_kept:
        return metadata, {}
    metadata = replace(metadata, screener_threshold=threshold, screener_downscale=downscale)
    return metadata, {SCREENER_FILE: onnx}
