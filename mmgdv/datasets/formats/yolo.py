"""YOLO: one text file per image, with one row of class index, centre and size per object.

A row of polygon points is converted to its bounding box. Fields after a box are ignored.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from mmgdv.datasets import known_datasets
from mmgdv.datasets.file_index import FileIndex, get_yolo_directory
from mmgdv.datasets.formats.split_lists import apply_split_lists
from mmgdv.datasets.formats.unlabelled_images import add_unlabelled_images
from mmgdv.datasets.formats.yolo_rows import Layout, infer_layout, is_box, is_polygon
from mmgdv.datasets.formats.yolo_yaml import YoloMetadata, read_yolo_metadata
from mmgdv.datasets.labels import Box, LabelSet, Sample
from mmgdv.utils.text_parsing import enclose_points, parse_number, read_text

_ROW_PATTERN = re.compile(rb"^\W*\d[\d.]*([ \t,;]+[-+.\deE]+){4}", re.MULTILINE)
_LAYOUT_SAMPLE_FILES = 500
_NON_LABEL_STEMS = ("classes", "names", "readme", "license")


def is_yolo(index: FileIndex, file: Path) -> bool:
    """Return whether a text file is a label file, even if it is invalid or its image is missing."""
    if file.stem.lower() in _NON_LABEL_STEMS or "imagesets" in map(str.lower, file.parts[-3:]):
        return False
    try:
        return bool(index.find_image(file))
    except ValueError:
        with file.open("rb") as stream:
            prefix = stream.read(4096)
        is_in_labels_directory = "labels" in map(str.lower, file.parts[-3:-1])
        return bool(_ROW_PATTERN.search(prefix)) if prefix.strip() else is_in_labels_directory


def read_yolo(labels: LabelSet, index: FileIndex, file: Path, content: Path) -> None:
    _read_files(labels, index, [file], read_yolo_metadata(labels, index))


def read_yolo_directory(labels: LabelSet, index: FileIndex, contents: dict[Path, Path]) -> None:
    read_yolo_dataset(labels, index)  # A YAML file may select other files than `contents`.


def read_yolo_dataset(labels: LabelSet, index: FileIndex, yaml_file: Path | None = None) -> None:
    """Read the data set that ``yaml_file`` defines, or by default the one in ``index``."""
    metadata = read_yolo_metadata(labels, index, yaml_file)
    image_directories = {path if path.is_dir() else path.parent for path in metadata.splits}
    if image_directories:  # The YAML file's directories may lie outside its own.
        directories = sorted(
            path
            for directory in image_directories
            for path in {directory, get_yolo_directory(directory, "labels")}
            if path.is_dir()
        )
        include_root = not yaml_file and all(p.is_relative_to(index.root) for p in directories)
        index = FileIndex(index.root, *directories) if include_root else FileIndex(*directories)
    if files := [file for file in index.list_files(".txt") if is_yolo(index, file)]:
        _read_files(labels, index, files, metadata)
        labelled_splits = {
            split for sample in labels.samples for split in metadata.get_splits(sample.image)
        }
        add_unlabelled_images(
            labels, index, lambda image: not labelled_splits.isdisjoint(metadata.get_splits(image))
        )
    if image_directories:
        labels.assign_splits(metadata.get_splits)
    else:
        apply_split_lists(labels, index)


def _read_files(
    labels: LabelSet, index: FileIndex, files: Sequence[Path], metadata: YoloMetadata
) -> None:
    if not metadata.class_names and known_datasets.is_srsptd(labels.path):
        metadata.class_names = known_datasets.SRSPTD_CLASSES
    labels.format, labels.has_numeric_classes = "YOLO", not metadata.class_names
    labels.add_classes(metadata.class_names.values())
    layout = infer_layout(_read_long_rows(files[:: 1 + len(files) // _LAYOUT_SAMPLE_FILES]))
    for file in files:
        _read_sample(labels, index, file, metadata, layout)


def _read_long_rows(files: Sequence[Path]) -> Iterator[list[float]]:
    """Yield the values after the class index of each row that has more than five fields."""
    for file in files:
        with suppress(OSError, ValueError):  # `_read_sample` reports these.
            for fields in map(_split_fields, read_text(file).splitlines()):
                if len(fields) > 5:
                    yield list(map(parse_number, fields[1:]))


def _read_sample(
    labels: LabelSet, index: FileIndex, file: Path, metadata: YoloMetadata, layout: Layout
) -> None:
    with labels.collect_errors(file):
        boxes = []
        for line_number, line in enumerate(read_text(file).splitlines(), 1):
            with labels.collect_errors(file, f"line {line_number}"):
                if fields := _split_fields(line):
                    fields = fields[:5] if metadata.has_keypoints else fields
                    boxes.append(_parse_box(fields, metadata.class_names, layout))
        image = index.find_image(file)
        split = index.get_directory_split(file) or index.get_directory_split(image)
        labels.samples.append(Sample(image, file, boxes, split, is_normalized=True))


def _split_fields(line: str) -> list[str]:
    """Split a row. Commas are decimal separators if whitespace or semicolons separate fields."""
    fields = re.findall(r"[^\s;]*[^\s;,]", line.partition("#")[0])
    return fields[0].split(",") if len(fields) == 1 else fields


def _parse_box(fields: list[str], class_names: dict[int, str], layout: Layout) -> Box:
    class_index, *values = map(parse_number, fields)
    if class_index < 0 or not class_index.is_integer():
        raise ValueError(f"the class index must be a non-negative integer; got {fields[0]}")
    if class_names and int(class_index) not in class_names:
        raise ValueError(f"the class {fields[0]} has no name; the names are {class_names}")
    name = class_names.get(int(class_index), str(int(class_index)))
    if layout is Layout.TRACKED_POLYGON and len(values) > 4:
        values = values[:-2]
    if is_box(values, layout):
        x, y, width, height = values[:4]
        return Box(name, (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    if not is_polygon(values):
        raise ValueError(
            f"the row has {len(fields)} fields; expected a class index followed by x, y, width "
            "and height, or by the normalized points of a polygon"
        )
    return Box(name, enclose_points(zip(values[::2], values[1::2], strict=True)))
