"""Detections in COCO's results format."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmgdv.datasets.labels import LabelSet
from mmgdv.evaluation.boxes import Detection
from mmgdv.utils.overwrite import has_keys
from mmgdv.utils.text_parsing import read_json

_RESULT_KEYS = {"image_id", "category_id", "bbox", "score", "file_name", "category_name"}


def is_results_file(file: Path) -> bool:
    """Return whether `to_coco_results` wrote ``file``. Other frameworks write fewer keys."""
    rows = read_json(file)
    return isinstance(rows, list) and all(has_keys(row, _RESULT_KEYS, _RESULT_KEYS) for row in rows)


def to_coco_results(
    labels: LabelSet, detections: Sequence[Sequence[Detection]]
) -> list[dict[str, Any]]:
    """Convert ``detections``, one list per sample of ``labels``, to COCO result records.

    The ids are those of the sample's COCO file, and classes that the file does not define are
    omitted. For other label formats, the ids are the image's file stem and the class index.
    """
    class_indices = {name: index for index, name in enumerate(labels.classes)}
    results = []
    for sample, image_detections in zip(labels.samples, detections, strict=True):
        category_ids = labels.category_ids.get(sample.source, class_indices)
        image_id = sample.image.stem if sample.coco_id is None else sample.coco_id
        results += [
            dict(
                image_id=image_id,
                category_id=category_ids[name],
                bbox=[x1, y1, x2 - x1, y2 - y1],
                score=score,
                file_name=sample.image.name,
                category_name=name,
            )
            for (x1, y1, x2, y2), label, score in image_detections
            if (name := labels.classes[label]) in category_ids
        ]
    return results
