"""Splits that files define: a run's ``split.json``, or one label file for each split."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from mmgdv.datasets.labels import LabelSet, Sample, Splits
from mmgdv.datasets.reading import read_source
from mmgdv.datasets.sources import merge_label_sets
from mmgdv.errors import DataError
from mmgdv.utils.text import format_count
from mmgdv.utils.text_parsing import read_json

LabelFiles = Mapping[str, Sequence[str]]
"""The label file and the image directory of each split."""

_REDRAW_HINT = "Set the dataset's split_file to the run's split.json, or to None for a new split."


def read_label_files(files: LabelFiles) -> LabelSet:
    """Read the label files into one dataset, whose samples keep their split."""
    parts = {split: read_source(file, Path(images)) for split, (file, images) in files.items()}
    for split, part in parts.items():
        for sample in part.samples:
            sample.split = split
    return merge_label_sets(list(parts.values()))


def list_split_images(splits: Splits, data_path: Path) -> dict[str, list[str]]:
    """Return the content of ``split.json``: image paths, relative to the dataset's directory."""
    return {split: _get_relative_paths(samples, data_path) for split, samples in splits.items()}


def select_listed_samples(labels: LabelSet, file: Path, split: str) -> list[Sample]:
    """Return the samples that the ``split.json`` at ``file`` lists for ``split``, in its order."""
    try:
        paths = list(map(str, read_json(file).get(split, [])))
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise DataError(f"Cannot read the split from {file}: {error}. {_REDRAW_HINT}") from error
    # An image can have a sample in several splits, of which the last in this order is selected.
    samples = sorted(labels.samples, key=lambda sample: sample.split == split)
    by_path = dict(zip(_get_relative_paths(samples, labels.path), samples, strict=True))
    if missing := [path for path in paths if path not in by_path]:
        raise DataError(
            f"{labels.path} lacks {format_count(len(missing), 'image')} that {file} lists, such as "
            f"{missing[0]}. {_REDRAW_HINT}"
        )
    return [by_path[path] for path in paths]


def _get_relative_paths(samples: Sequence[Sample], data_path: Path) -> list[str]:
    root = data_path if data_path.is_dir() else data_path.parent
    return [Path(os.path.relpath(sample.image, root)).as_posix() for sample in samples]
