"""Reading the labels of directories and label files, in any format of `formats.table`."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from mmgdv.datasets import known_datasets
from mmgdv.datasets.classes import ClassMap, find_case_conflicts, rename_classes
from mmgdv.datasets.file_index import FileIndex
from mmgdv.datasets.formats.split_lists import apply_split_lists
from mmgdv.datasets.formats.table import FORMATS
from mmgdv.datasets.formats.unlabelled_images import add_unlabelled_images
from mmgdv.datasets.formats.yolo import read_yolo_dataset
from mmgdv.datasets.formats.yolo_yaml import YAML_SUFFIXES, read_class_list
from mmgdv.datasets.labels import LabelSet
from mmgdv.datasets.resolutions import get_common_gsd
from mmgdv.datasets.sources import DataPaths, drop_duplicate_images, list_paths, merge_label_sets
from mmgdv.errors import DataError
from mmgdv.utils.fileio import StrPath


def read_labels(data: DataPaths, class_map: ClassMap | None = None) -> LabelSet:
    """Read the labels of directories or label files, without opening the images."""
    labels = read_sources(data)
    rename_classes(labels, class_map or {})
    return labels


def read_sources(data: DataPaths) -> LabelSet:
    """Read and merge ``data`` as `read_labels` does. The caller must then call `rename_classes`."""
    if not (paths := list_paths(data)):
        raise DataError("`data` is an empty list. Pass a directory or a label file.")
    labels = merge_label_sets([read_source(path) for path in paths])
    if labels.other_paths:
        drop_duplicate_images(labels)
    return labels


def read_source(data: StrPath, images: Path | None = None) -> LabelSet:
    """Read one directory or label file.

    Args:
        images: An additional directory in which to search for the images of a label file.
    """
    path = Path(os.path.abspath(Path(data).expanduser()))  # noqa: PTH100 - keeps symbolic links
    if not path.exists():
        raise DataError(
            f"{data} does not exist. Pass a directory of labelled images or a label file."
        )
    labels = LabelSet(path)
    if path.is_dir():
        root = path
        if subset := known_datasets.find_primary_subset(path):
            root, note = subset
            labels.notes.append(note)
        _read_directory(labels, FileIndex(root))
    else:
        _read_label_file(labels, path, images)
    if not labels.format:
        *names, last_name = FORMATS
        details = "".join(f"\n  {error}" for error in labels.errors)
        raise DataError(
            f"Found no {', '.join(names)} or {last_name} labels in {data}. "
            f"Pass the directory that contains both the images and their labels.{details}"
        )
    labels.class_conflicts = find_case_conflicts(labels.samples, [labels.classes])
    used_classes = {box.name for sample in labels.samples for box in sample.boxes}
    labels.add_classes(sorted(used_classes, key=int if labels.has_numeric_classes else str))
    for sample in labels.samples:
        sample.gsd_m = sample.gsd_m or known_datasets.get_gsd_m(sample.image)
    labels.gsd_m = get_common_gsd(labels.samples)
    if known_datasets.is_test_only(path):
        labels.assign_splits(lambda _: ["test"])
    _drop_unsplit_samples(labels)
    _resolve_unlabelled_images(labels)
    return labels


def _read_directory(labels: LabelSet, index: FileIndex) -> None:
    name, contents = _select_format(labels, index)
    label_format = FORMATS[name]
    if label_format.read_directory:
        label_format.read_directory(labels, index, contents)
    else:
        labels.format = name
        labels.add_classes(read_class_list(LabelSet(labels.path), index))
        for file, content in contents.items():
            label_format.read_file(labels, index, file, content)
        orphan_files = contents.keys() - {sample.source for sample in labels.samples}
        add_unlabelled_images(labels, index)
        if apply_split_lists(labels, index):  # No split lists them, so no label is lost.
            labels.errors = [error for error in labels.errors if error.file not in orphan_files]
            message = "Label files that are in no split and have no usable image are not used"
            labels.add_file_note(sorted(orphan_files), message)


def _select_format(labels: LabelSet, index: FileIndex) -> tuple[str, dict[Path, Any]]:
    """Return the name of the format to read a directory in, and the content of each of its files.

    COCO takes precedence, then the format with the most non-empty files. Without any label file
    the format is YOLO, because a YAML file may refer to labels outside the directory.
    """
    unparsed = LabelSet(labels.path)

    @cache
    def parse_files(suffix: str, parse: Callable[[Path], Any]) -> dict[Path, Any]:
        contents = {}
        for file in index.list_files(suffix):
            with unparsed.collect_errors(file):
                contents[file] = parse(file)
        return contents

    matches: dict[str, dict[Path, Any]] = {name: {} for name in FORMATS}
    for name, label_format in FORMATS.items():
        for file, content in parse_files(label_format.suffix, label_format.parse).items():
            with unparsed.collect_errors(file):
                if label_format.matches(index, content):
                    matches[name][file] = content
    largest = max(matches, key=lambda name: sum(file.stat().st_size > 2 for file in matches[name]))
    selected = "COCO" if matches["COCO"] else largest if matches[largest] else "YOLO"
    # An unreadable file is an error only if it could be of the selected format.
    labels.errors += [
        error
        for error in unparsed.errors
        if error.file.suffix.lower() == FORMATS[selected].suffix or not matches[selected]
    ]
    for name in (name for name in matches if name != selected):
        labels.add_file_note(matches[name], f"{name} labels are ignored in favour of {selected}")
    return selected, matches[selected]


def _read_label_file(labels: LabelSet, file: Path, images: Path | None) -> None:
    roots = [
        path.parent for path in file.parents[:2] if path.name.lower() in ("annotations", "labels")
    ]
    index = FileIndex(roots[0] if roots else file.parent, *([images] if images else []))
    suffix = file.suffix.lower()
    with labels.collect_errors(file):
        if suffix in YAML_SUFFIXES:
            read_yolo_dataset(labels, FileIndex(file.parent), file)
            return
        for name, label_format in FORMATS.items():
            if suffix != label_format.suffix:
                continue
            if label_format.matches(index, content := label_format.parse(file)):
                labels.format = name
                label_format.read_file(labels, index, file, content)
                break
    labels.assign_splits(lambda _: [])


def _drop_unsplit_samples(labels: LabelSet) -> None:
    """Remove the samples that are in no split, if the data set defines a train split."""
    if any(sample.split == "train" for sample in labels.samples):
        unsplit_images = (sample.image for sample in labels.samples if not sample.split)
        labels.add_file_note(unsplit_images, "Images that are in no split are not used")
        labels.samples = [sample for sample in labels.samples if sample.split]


def _resolve_unlabelled_images(labels: LabelSet) -> None:
    """Keep the images without a label file as background, unless they are known to have objects."""
    images = dict.fromkeys(
        sample.image for sample in labels.samples if sample.source == sample.image
    )
    unusable = set(filter(known_datasets.is_srsptd_tile, images))
    labels.samples = [sample for sample in labels.samples if sample.image not in unusable]
    labels.add_file_note(sorted(unusable), "SRSPTD tiles without a label file are not used")
    background = (image for image in images if image not in unusable)
    labels.add_file_note(background, "Images without a label file are used as background")
