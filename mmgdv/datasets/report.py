"""The report of ``mmgdv data check``: counts, sizes, leaks and validation errors of a data set."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mmgdv.datasets.labels import LabelSet, Sample, get_predefined_splits
from mmgdv.datasets.scene_names import infer_scene
from mmgdv.datasets.sizes import compute_box_sizes_px, compute_input_size_px, describe_small_boxes
from mmgdv.datasets.splitting.leakage import Leak, find_leaks


@dataclass(frozen=True)
class SplitCounts:
    """The numbers of images, of images without boxes, and of boxes by class in one split."""

    images: int
    empty_images: int
    boxes: dict[str, int]


@dataclass(frozen=True)
class DataReport:
    """The result of `mmgdv.check_data`.

    Attributes:
        splits: The counts of each predefined split. Images in none are counted under ``unsplit``.
        box_size_px: The 5th, 50th and 95th percentile of the square root of box area.
        input_size: The input size in pixels that training would choose.
        scenes: The number of scenes, or None if the scene of any image is unknown.
        faults: The validation errors, each as ``file: cause``.
        sheet: The path of the sample grid, if one was drawn.
        resolutions: The number of images at each resolution in metres per pixel, or ``unknown``.
    """

    data: str
    format: str
    classes: list[str]
    splits: dict[str, SplitCounts]
    box_size_px: list[float]
    input_size: int | None
    scenes: int | None
    leaks: list[Leak]
    faults: list[str]
    notes: list[str]
    sheet: str | None = None
    resolutions: dict[str, int] = field(default_factory=dict)


def build_report(labels: LabelSet) -> DataReport:
    """Summarise ``labels``, after `assign_digests` and `validate_labels`."""
    samples, splits = labels.samples, get_predefined_splits(labels)
    groups = {**splits, "unsplit": [sample for sample in samples if not sample.split]}
    box_sizes = compute_box_sizes_px(samples)
    input_size = compute_input_size_px(splits.get("train", samples)) if samples else None
    scenes = set(map(infer_scene, samples))
    return DataReport(
        data=str(labels.path),
        format=labels.format,
        classes=labels.classes,
        splits={
            name: _count_split(group, labels.classes) for name, group in groups.items() if group
        },
        box_size_px=np.percentile(box_sizes, (5, 50, 95)).round(1).tolist() if box_sizes else [],
        input_size=input_size,
        scenes=None if None in scenes else len(scenes),
        leaks=find_leaks(splits),
        faults=sorted(set(map(str, labels.errors))),
        notes=labels.notes + (describe_small_boxes(samples, input_size) if input_size else []),
        resolutions=_count_resolutions(samples),
    )


def _count_split(samples: Sequence[Sample], classes: Sequence[str]) -> SplitCounts:
    box_counts = Counter(box.name for sample in samples for box in sample.boxes)
    empty_count = sum(not sample.boxes for sample in samples)
    return SplitCounts(len(samples), empty_count, {name: box_counts[name] for name in classes})


def _count_resolutions(samples: Sequence[Sample]) -> dict[str, int]:
    values = sorted((sample.gsd_m for sample in samples), key=lambda gsd_m: gsd_m or math.inf)
    return dict(Counter(f"{gsd_m:.4g}" if gsd_m else "unknown" for gsd_m in values))
