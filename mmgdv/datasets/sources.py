"""Merging of several data sets into one `LabelSet`."""

import os
from collections.abc import Sequence
from itertools import combinations

from mmgdv.datasets.classes import find_case_conflicts
from mmgdv.datasets.labels import LabelSet, Sample
from mmgdv.datasets.resolutions import get_common_gsd
from mmgdv.errors import DataError
from mmgdv.utils.fileio import StrPath

DataPaths = StrPath | Sequence[StrPath]
"""The path of a directory or label file, or a sequence of such paths."""


def list_paths(data: DataPaths) -> list[StrPath]:
    return [data] if isinstance(data, str | os.PathLike) else list(data)


def merge_label_sets(parts: Sequence[LabelSet]) -> LabelSet:
    """Return the union of ``parts``, whose classes match by name and whose splits are kept."""
    if len(parts) == 1:
        return parts[0]
    formats = " and ".join(dict.fromkeys(part.format for part in parts))
    merged = LabelSet(
        parts[0].path, formats, has_numeric_classes=all(part.has_numeric_classes for part in parts)
    )
    merged.other_paths = [part.path for part in parts[1:]]
    for part in parts:
        merged.add_classes(part.classes)
        merged.samples += part.samples
        merged.errors += part.errors
        merged.notes += part.notes
        merged.category_ids |= part.category_ids
        merged.class_conflicts |= part.class_conflicts
        merged.band_percentiles = merged.band_percentiles or part.band_percentiles
    for first, second in combinations(parts, 2):
        samples = [*first.samples, *second.samples]
        merged.class_conflicts |= find_case_conflicts(samples, [first.classes, second.classes])
    for part in (
        part for part in parts if part.has_numeric_classes and not merged.has_numeric_classes
    ):
        for name in part.classes:
            merged.class_conflicts[name,] = (
                f"{part.path} has the class number {name}, and the other data has class names. "
                f"Add a classes.txt to it, or pass --class-map {name}=NAME."
            )
    merged.gsd_m = get_common_gsd(merged.samples)
    return merged


def drop_duplicate_images(labels: LabelSet) -> None:
    """Keep one sample of an image file that several sources list for the same split."""
    first_samples: dict[object, Sample] = {}
    for sample in labels.samples:
        first = first_samples.setdefault((sample.image, sample.split), sample)
        if first.source != sample.source and sorted(first.boxes) != sorted(sample.boxes):
            raise DataError(
                f"{first.source} and {sample.source} label {sample.image.name} differently. "
                "Pass only one of them as --data."
            )
    labels.samples = list(first_samples.values())
