"""LabelMe: one JSON file per image. A shape of any type is converted to its bounding box.

Shapes with the same label and ``group_id`` are the parts of one object.
"""

import math
from pathlib import Path
from typing import Any

from mmgdv.datasets.file_index import FileIndex
from mmgdv.datasets.labels import Box, LabelSet, Sample
from mmgdv.utils.text_parsing import enclose_points, parse_class_name, parse_flag, parse_image_size


def is_labelme(index: FileIndex, content: dict[str, Any]) -> bool:
    return "shapes" in content


def read_labelme(labels: LabelSet, index: FileIndex, file: Path, content: dict[str, Any]) -> None:
    with labels.collect_errors(file):
        objects: dict[object, Box] = {}
        for position, shape in enumerate(content["shapes"] or [], 1):
            with labels.collect_errors(file, f"shape {position}"):
                box, group = _parse_box(shape), shape.get("group_id")
                if group is not None and shape.get("shape_type") in ("point", "points"):
                    continue  # a keypoint of the group's object
                key = position if group is None else (box.name, str(group))
                objects[key] = _join_parts(objects[key], box) if key in objects else box
        image = index.find_image(file, content.get("imagePath") or "")
        size = parse_image_size(content.get("imageWidth"), content.get("imageHeight"))
        split = index.get_directory_split(file) or index.get_directory_split(image)
        labels.samples.append(Sample(image, file, list(objects.values()), split, size))


def _parse_box(shape: dict[str, Any]) -> Box:
    points = shape["points"]
    if shape.get("shape_type") == "circle":  # the centre, and a point on the circumference
        (x, y), radius = points[0], math.dist(*points)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    flags = shape["flags"] if isinstance(shape.get("flags"), dict) else {}
    difficult = parse_flag(shape.get("difficult")) or parse_flag(flags.get("difficult"))
    return Box(parse_class_name(shape["label"]), enclose_points(points), difficult)


def _join_parts(first: Box, second: Box) -> Box:
    corners = (corner for box in (first, second) for corner in (box.xyxy[:2], box.xyxy[2:]))
    return Box(first.name, enclose_points(corners), first.difficult and second.difficult)
