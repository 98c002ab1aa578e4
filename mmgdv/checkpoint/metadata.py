"""The metadata of a trained model. This module does not import PyTorch.

Training writes `ModelMetadata`, and the other two types are derived from it here.
`InferenceMetadata` is what ``detect`` and an export need: it has no optional sizes and names no
training image. `ModelInfo` is the public result of ``info``. A quantity has the same field name in
all three, and ``STORED_KEYS`` maps a field to its key in the file where the two differ.
"""

import json
import math
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from mmgdv.evaluation.thresholds import DEFAULT_SCENE_THRESHOLD, DEFAULT_THRESHOLD
from mmgdv.utils.versioning import (
    check_format_version,
    from_record,
    to_record,
    wrap_metadata_errors,
)
from mmgdv.version import __version__

CHECKPOINT_FORMAT_VERSION = 1
INFERENCE_FORMAT_VERSION = 1

SCREENER_CELL_PX = 16
"""The screener outputs one logit for each square cell of this side, in input pixels."""


@dataclass
class ModelMetadata:
    """The record of a training run, which a checkpoint stores as ``meta.mmgdv``.

    Attributes:
        name: The name of the run's config.
        data: The path of the training data.
        gsd_m: The resolution of the training images in metres per pixel, if known.
        image_size: The typical longer side of those images, in pixels.
        input_size: The side that ``image_size`` is scaled to, in input pixels.
        object_size: The longer side that 99% of the boxes do not exceed, in input pixels.
        band_percentiles: The 5th, 50th and 95th percentile of each band, shape (3, 3).
        threshold: The score threshold with the highest F1 on val.
        scene_threshold: The score threshold for scenes, which contain more background than val.
        val: The metrics on val.
        splits: The key (digest and file name) of each image, by split.
        pretrained_on: The keys of the images that the run's initial weights were trained on.
        format_version: None if mmgdv did not write the checkpoint.
    """

    name: str = ""
    data: str = ""
    gsd_m: float | None = None
    image_size: int | None = None
    input_size: int | None = None
    object_size: float | None = None
    band_percentiles: list[list[float]] | None = None
    threshold: float = DEFAULT_THRESHOLD
    scene_threshold: float = DEFAULT_SCENE_THRESHOLD
    epochs: float = 0.0
    seed: int | None = None
    val: dict[str, Any] = field(default_factory=dict)
    splits: dict[str, list[str]] = field(default_factory=dict)
    pretrained_on: list[str] = field(default_factory=list)
    mmgdv_version: str = __version__
    format_version: int | None = CHECKPOINT_FORMAT_VERSION

    STORED_KEYS: ClassVar = dict(name="config_name", band_percentiles="tones")

    @classmethod
    def from_record(cls, record: dict[str, Any] | None, file: Path) -> Self:
        """Parse the record of ``file``. None gives the defaults of a third-party checkpoint."""
        if record is None:
            return cls(mmgdv_version="", format_version=None)
        with wrap_metadata_errors(file):
            check_format_version(file, record["format_version"], CHECKPOINT_FORMAT_VERSION)
            return from_record(cls, record)


@dataclass(frozen=True)
class InferenceMetadata:
    """What inference on scenes needs. Calibrated checkpoints and exports store it as JSON.

    `ModelMetadata` describes the fields that the two types share.

    Attributes:
        scale_factor: The number of input pixels per pixel at ``gsd_m``.
        dynamic_input_size: Whether the model accepts inputs of other sizes than ``input_size``.
        screener_threshold: The screener's logit below which a cell is skipped.
        screener_downscale: The factor by which an image is reduced for the screener.
        calibration: The metrics that calibration measured on val.
        max_gsd_m: The coarsest resolution, in metres per pixel, at which each class is reported.
            Empty if the model states no limits.
        band_order_invariant: Whether the model was trained to accept its three bands in any order.
        val_AP50: The AP50 on val, if known.
    """

    name: str
    classes: list[str]
    gsd_m: float | None
    scale_factor: float
    input_size: int
    object_size: float
    band_percentiles: list[list[float]] | None
    scene_threshold: float
    dynamic_input_size: bool = False
    screener_threshold: float = 0.0
    screener_downscale: int = 1
    calibration: dict[str, float] = field(default_factory=dict)
    max_gsd_m: dict[str, float] = field(default_factory=dict)
    band_order_invariant: bool = False
    val_AP50: float | None = None
    format_version: int = INFERENCE_FORMAT_VERSION

    STORED_KEYS: ClassVar = dict(
        scale_factor="zoom",
        object_size="object_px",
        band_percentiles="tones",
        scene_threshold="threshold",
        dynamic_input_size="any_size",
        screener_downscale="screener_shrink",
    )

    @property
    def overlap_px(self) -> int:
        """The overlap of adjacent windows at which each object lies entirely inside one of them."""
        return min(2 * math.ceil(0.52 * self.object_size + 4), self.input_size // 2)

    @classmethod
    def from_model_metadata(
        cls, metadata: ModelMetadata, classes: list[str], input_size: int
    ) -> Self:
        """Derive the fields that a training run records, with defaults for unknown sizes."""
        return cls(
            name=metadata.name,
            classes=classes,
            gsd_m=metadata.gsd_m,
            scale_factor=input_size / (metadata.image_size or input_size),
            input_size=input_size,
            object_size=metadata.object_size or input_size / 4,
            band_percentiles=metadata.band_percentiles,
            scene_threshold=metadata.scene_threshold,
            val_AP50=metadata.val.get("AP50"),
        )

    @classmethod
    def from_json(cls, text: str | bytes, file: Path) -> Self:
        """Parse the result of `to_json`. Errors name ``file`` as its source."""
        with wrap_metadata_errors(file):
            record = json.loads(text)
            check_format_version(file, record["format_version"], INFERENCE_FORMAT_VERSION)
            return from_record(cls, record)

    def to_json(self) -> str:
        return json.dumps(to_record(self))


@dataclass(frozen=True)
class ModelInfo:
    """The result of ``mmgdv.info``.

    The fields from ``classes`` on are set only for a checkpoint. `ModelMetadata` and
    `InferenceMetadata` describe them.

    Attributes:
        params: The number of parameters in training, with all branches.
        params_deployed: The number of parameters after fusion, without the PGI branch.
        gflops: Twice the multiply-adds of the deployed model, on a square of ``gflops_size`` px.
        note: The config's caveat, which reports print with the model's name.
        images: The number of images in each split.
    """

    name: str
    num_classes: int
    params: int
    params_deployed: int
    gflops: float
    gflops_size: int
    note: str | None = None
    classes: list[str] | None = None
    data: str | None = None
    images: dict[str, int] = field(default_factory=dict)
    gsd_m: float | None = None
    image_size: int | None = None
    input_size: int | None = None
    object_size: float | None = None
    threshold: float | None = None
    scene_threshold: float | None = None
    calibration: dict[str, float] = field(default_factory=dict)
    epochs: float | None = None
    seed: int | None = None
    val: dict[str, Any] = field(default_factory=dict)
    mmgdv_version: str | None = None
    format_version: int | None = None

    def add_metadata(self, metadata: ModelMetadata) -> Self:
        """Return a copy with the same-named fields of ``metadata``, if mmgdv recorded them."""
        if not metadata.format_version:
            return self
        names = {item.name for item in fields(self)} - {"name"}
        shared = {name: value for name, value in asdict(metadata).items() if name in names}
        images = {split: len(keys) for split, keys in metadata.splits.items()}
        return replace(self, images=images, **shared)
