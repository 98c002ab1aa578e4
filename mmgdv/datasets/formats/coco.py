"""COCO: one JSON file for many images. Classes match across files by name, never by id."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmgdv.datasets.file_index import FileIndex, parse_split_name
from mmgdv.datasets.formats.coco_review import format_review_fields, read_review_fields
from mmgdv.datasets.formats.split_lists import apply_split_lists
from mmgdv.datasets.labels import SPLITS, Box, LabelSet, Sample
from mmgdv.errors import DataError
from mmgdv.utils.fileio import write_json
from mmgdv.utils.text_parsing import (
    enclose_rotated,
    parse_class_name,
    parse_flag,
    parse_image_size,
    parse_number,
)


def is_coco(index: FileIndex, content: dict[str, Any]) -> bool:
    return "images" in content and "categories" in content


def read_coco(labels: LabelSet, index: FileIndex, file: Path, content: dict[str, Any]) -> None:
    _read_samples(labels, index, file, content, parse_split_name(file.stem))


def read_coco_directory(labels: LabelSet, index: FileIndex, contents: dict[Path, Any]) -> None:
    """Read each COCO file into the split that its name or its directory indicates."""
    labels.format = "COCO"
    unannotated = [file for file, content in contents.items() if "annotations" not in content]
    labels.add_file_note(unannotated, "COCO files without annotations are not read")
    splits = {
        file: parse_split_name(file.stem) or index.get_directory_split(file)
        for file in contents
        if file not in unannotated
    }
    if "train" in splits.values():
        unsplit_files = (file for file, split in splits.items() if not split)
        labels.add_file_note(unsplit_files, "COCO files that are in no split are not read")
        splits = {file: split for file, split in splits.items() if split}
    for file in sorted(splits, key=lambda file: (None, *SPLITS).index(splits[file])):
        _read_samples(labels, index, file, contents[file], splits[file])
    first_sources: dict[tuple[Path, str | None], Path] = {}
    for sample in labels.samples:
        first_source = first_sources.setdefault((sample.image, sample.split), sample.source)
        if first_source != sample.source:
            raise DataError(
                f"{first_source} and {sample.source} both label {sample.image.name}. Pass one of "
                "these files as the data, or move the other out of the directory."
            )
    if not any(sample.split for sample in labels.samples):
        apply_split_lists(labels, index)


def write_coco(
    file: Path, samples: Sequence[Sample], classes: Sequence[str], **info: object
) -> None:
    """Write ``samples`` as a COCO file, with the keyword arguments as its ``info`` object.

    The image ids are the samples' ``coco_id`` if all are distinct, and otherwise their positions.
    """
    has_ids = len({sample.coco_id for sample in samples} - {None}) == len(samples)
    entries = [(s.coco_id if has_ids else n, s) for n, s in enumerate(samples, 1)]
    images = [
        dict(id=image_id, file_name=sample.image.name, width=sample.size[0], height=sample.size[1])
        | ({"scene": sample.scene} if sample.scene else {})
        | ({"gsd_m": sample.gsd_m} if sample.gsd_m not in (None, info.get("gsd_m")) else {})
        | format_review_fields(sample)
        for image_id, sample in entries
    ]
    annotations: list[dict[str, object]] = []
    for image_id, sample in entries:
        for name, (x1, y1, x2, y2), difficult, crowd in sample.boxes:
            width, height = round(x2 - x1, 2), round(y2 - y1, 2)
            category_id = classes.index(name) + 1
            ids = dict(id=len(annotations) + 1, image_id=image_id, category_id=category_id)
            box = dict(bbox=[x1, y1, width, height], area=width * height, iscrowd=int(crowd))
            annotations.append({**ids, **box} | ({"ignore": 1} if difficult else {}))
    categories = [dict(id=category_id, name=name) for category_id, name in enumerate(classes, 1)]
    content = dict(info=info, categories=categories, images=images, annotations=annotations)
    write_json(file, content, indent=None)


def _read_samples(
    labels: LabelSet, index: FileIndex, file: Path, content: dict[str, Any], split: str | None
) -> None:
    with labels.collect_errors(file):
        categories = _index_by_id(file, content["categories"], "category", "name")
        names = {key: parse_class_name(entry["name"]) for key, entry in categories.items()}
        labels.add_classes(names.values())
        labels.category_ids[file] = {names[key]: entry["id"] for key, entry in categories.items()}

        info = content["info"] if isinstance(content.get("info"), dict) else {}
        gsd_m = _parse_gsd(info.get("gsd_m"), "info.gsd_m")
        if percentiles := info.get("scaled_to_tones"):  # written by `mmgdv data chip`
            labels.band_percentiles = [
                [parse_number(percentiles[row][band]) for band in range(3)] for row in range(3)
            ]

        images = _index_by_id(file, content["images"], "image", "file_name")
        boxes = defaultdict(list)
        for position, annotation in enumerate(content["annotations"] or [], 1):
            with labels.collect_errors(file, f"annotation number {position}"):
                if (key := str(annotation["image_id"])) not in images:
                    raise ValueError(f"no image has the id {key}")
                boxes[key].append(_parse_box(annotation, names))

        for key, entry in images.items():
            with labels.collect_errors(file):
                image = index.find_listed_image(file, entry["file_name"], split)
                size = parse_image_size(entry.get("width"), entry.get("height"))
                sample = Sample(image, file, boxes[key], split, size, coco_id=entry["id"])
                sample.scene = None if entry.get("scene") in (None, "") else str(entry["scene"])
                sample.gsd_m = _parse_gsd(entry.get("gsd_m"), f"gsd_m of image {key}") or gsd_m
                read_review_fields(sample, entry)
                labels.samples.append(sample)


def _parse_gsd(value: Any, field_name: str) -> float | None:
    if value is not None and parse_number(value) <= 0:
        raise ValueError(f"{field_name} must be above 0; got {value}")
    return None if value is None else parse_number(value)


def _index_by_id(file: Path, entries: Any, kind: str, name_key: str) -> dict[str, dict[str, Any]]:
    """Return the entries by id. An id may occur twice only with the same ``name_key`` value."""
    by_id: dict[str, dict[str, Any]] = {}
    duplicate_ids = [
        str(entry["id"])
        for entry in entries
        if by_id.setdefault(str(entry["id"]), entry)[name_key] != entry[name_key]
    ]
    if duplicate_ids:
        raise DataError(
            f"{file} has duplicate {kind} ids, so its annotations are ambiguous: "
            f"{', '.join(dict.fromkeys(duplicate_ids))}. Give each {kind} a unique id."
        )
    return by_id


def _parse_box(annotation: dict[str, Any], class_names: dict[str, str]) -> Box:
    if (category_id := str(annotation["category_id"])) not in class_names:
        raise ValueError(f"no category has the id {category_id}")
    if len(bbox := annotation["bbox"]) != 4:
        raise ValueError(f"bbox must be [x, y, width, height]; got {bbox!r:.60}")
    x, y, width, height = map(parse_number, bbox)
    xyxy = x, y, x + width, y + height
    attributes = annotation.get("attributes")
    attributes = attributes if isinstance(attributes, dict) else {}
    segmentation = annotation.get("segmentation")
    is_from_cvat = "occluded" in attributes
    # CVAT writes a rectangle before its rotation. The bbox of a mask or polygon encloses it.
    if attributes.get("rotation") and _is_rectangle(segmentation):
        xyxy = enclose_rotated(xyxy, math.radians(parse_number(attributes["rotation"])))
    crowd = parse_flag(annotation.get("iscrowd"))
    if is_from_cvat and isinstance(segmentation, dict):  # CVAT sets iscrowd on every mask.
        crowd = parse_flag(attributes.get("is_crowd", attributes.get("iscrowd")))
    flags = annotation.get("ignore"), annotation.get("difficult"), attributes.get("difficult")
    return Box(class_names[category_id], xyxy, any(map(parse_flag, flags)), crowd)


def _is_rectangle(segmentation: Any) -> bool:
    """Return whether a segmentation is absent, or only repeats the corners of its bbox."""
    return not segmentation or (
        isinstance(segmentation, list) and len({x for ring in segmentation for x in ring[::2]}) <= 2
    )
