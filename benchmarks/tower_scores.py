"""Scores a model on SRSPTD tiles by class and region, and on degraded copies of the tiles.

DATA holds ``images`` and COCO files in which each image has ``scene`` and ``gsd_m``.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np

import mmgdv
from mmgdv.datasets.corruptions import Degradation
from mmgdv.datasets.images import read_image
from mmgdv.evaluation.boxes import Detection, GroundTruth, detections_to_boxes
from mmgdv.evaluation.matching import match_by_location
from mmgdv.evaluation.metrics import evaluate_detections
from mmgdv.evaluation.nms import apply_nms

Coco = dict[str, Any]
Transform = Callable[[np.ndarray], np.ndarray]
_COLOR_CAST = np.array([[0.8, 0.2, 0, 25], [0.1, 0.7, 0.1, 10], [0, 0.1, 0.6, 0]])
CONDITIONS: dict[str, tuple[float | None, Transform | None]] = {
    "0.3 m": (0.3, None),
    "0.45 m": (0.45, None),
    "0.6 m": (0.6, None),
    "Blue first": (None, lambda image: image[..., ::-1]),
    "Green first": (None, lambda image: image[..., [2, 0, 1]]),
    "Hazy": (None, Degradation(haze=0.7, depth=1)),
    "Blue cast": (None, lambda image: cv2.transform(image, _COLOR_CAST)),
}


def write_copy(
    coco: Coco, data: Path, directory: Path, gsd_m: float | None, transform: Transform | None
) -> Coco:
    """Write the images at ``gsd_m`` and after ``transform``, and return their labels."""
    copy, factors = json.loads(json.dumps(coco)), {}
    for image in copy["images"]:
        factor = factors[image["id"]] = image["gsd_m"] / (gsd_m or image["gsd_m"])
        size = [max(1, round(image[side] * factor)) for side in ("width", "height")]
        pixels = read_image(data / "images" / image["file_name"])
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
        image.update(width=size[0], height=size[1], gsd_m=gsd_m or image["gsd_m"])
        image["file_name"] = f"{image['id']}.bmp"
        cv2.imwrite(directory / image["file_name"], transform(pixels) if transform else pixels)
    for box in copy["annotations"]:
        box["bbox"] = [value * factors[box["image_id"]] for value in box["bbox"]]
    (directory / "labels.json").write_text(json.dumps(copy))
    return copy


def get_predictions(model: str, data: Path, split: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as directory:
        mmgdv.test(model, data, split=split, predictions=(file := Path(directory, "boxes.json")))
        return json.loads(file.read_bytes())


def format_row(
    name: str, coco: Coco, predictions: list[dict[str, Any]], threshold: float, region: str = ""
) -> str:
    images = [image for image in coco["images"] if image["scene"].startswith(region)]
    labels = {category["id"]: label for label, category in enumerate(coco["categories"])}
    truths, detections = ({image["id"]: [] for image in images} for _ in range(2))
    for box in [*coco["annotations"], *predictions]:
        x, y, width, height = box["bbox"]
        fields = (x, y, x + width, y + height), labels[box["category_id"]]
        if "score" in box:
            detections.get(box["image_id"], []).append(Detection(*fields, box["score"]))
        else:
            truths.get(box["image_id"], []).append(GroundTruth(*fields))
    classes = [category["name"] for category in coco["categories"]]
    gsds_m = [image["gsd_m"] for image in images]
    columns = list(truths.values()), list(detections.values())
    scores = evaluate_detections(*columns, classes, threshold, gsds_m).scores
    by_class = {name: f"{row.AP50:.3f}" for name, row in scores.per_class.items()}
    cells = [f"{scores.AP50:.3f}", *(by_class.get(name, "") for name in classes)]
    cells.append(f"{scores.AP_point:.3f}")
    for label in range(len(classes)):
        found = [
            is_found
            for row in zip(*columns, gsds_m, strict=True)
            for is_found in match_class(*row, label, threshold)
        ]
        cells.append(f"{sum(found)} of {len(found)}")
    return f"| {name} | {' | '.join(cells)} |"


def match_class(
    truth: list[GroundTruth],
    detections: list[Detection],
    gsd_m: float,
    label: int,
    threshold: float,
) -> list[bool]:
    """Return whether each object of a class is found by location, and reported as that class."""
    boxes = apply_nms(detections_to_boxes(detections))
    boxes = boxes[(boxes[:, 4] >= threshold) & (boxes[:, 5] == label)]
    objects = [box for box in truth if box.label == label]
    return (match_by_location([objects], [boxes], [gsd_m]).gt_scores > 0).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", metavar="MODEL")
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--split", default="test", choices=("val", "test"))
    args = parser.parse_args()
    coco = json.loads((args.data / f"{args.split}.json").read_bytes())
    threshold = mmgdv.info(args.model).scene_threshold
    print(f"Objects found are counted at the default threshold of {threshold:.2f}.\n")
    print(f"| Tiles | AP50 | DT | TT | AP_point | DT found | TT found |\n|{'---|' * 7}")
    predictions = get_predictions(args.model, args.data, args.split)
    for region in ["", *sorted({image["scene"].rpartition("_")[0] for image in coco["images"]})]:
        print(format_row(region or "All", coco, predictions, threshold, region), flush=True)
    for name, condition in CONDITIONS.items():
        with tempfile.TemporaryDirectory() as directory:
            copy = write_copy(coco, args.data, Path(directory), *condition)
            predictions = get_predictions(args.model, Path(directory), "all")
        print(format_row(name, copy, predictions, threshold), flush=True)


if __name__ == "__main__":
    main()
