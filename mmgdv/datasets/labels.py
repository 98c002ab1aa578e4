"""The in-memory representation of a data set, which is the same for every label format."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from mmgdv.datasets.corruptions import Degradation
from mmgdv.errors import DataError
from mmgdv.raster.rescale import Decoding
from mmgdv.utils.text import format_count, format_list

SPLITS = ("train", "val", "test")

type Xyxy = tuple[float, float, float, float]


class Box(NamedTuple):
    """The bounding box of one object. Pixel (0, 0) spans 0 to 1, so the width is ``x2 - x1``.

    A ``difficult`` or ``crowd`` box is ignored in training, and counts neither as a true positive
    nor as a false negative. A crowd box may match any number of detections.
    """

    name: str
    xyxy: Xyxy
    difficult: bool = False
    crowd: bool = False


@dataclass
class Sample:
    """One image and its boxes.

    Attributes:
        image: The path of the image file.
        source: The path of its label file, or of the image if it has no label file.
        size: The width and height in pixels. Until `validate_labels` has run, this is the size
            that the label file states, or (0, 0).
        is_normalized: Whether the boxes are still in fractions of ``size``, not in pixels.
        upright: Whether the boxes refer to the image after its EXIF orientation is applied.
        coco_id: The image's id in a COCO file.
        digest: The hash of the image file's bytes, set by `assign_digests`.
        scene: The scene that the image was cut from, if the labels or the user specify it.
        degradation: The corruption that is applied to the pixels whenever a model reads them.
        gsd_m: The resolution in metres per pixel, if known. It overrides `LabelSet.gsd_m`.
        decoding: The conversion to 8-bit RGB of a TIFF, or of an image deeper than 8 bits.
        hard_negatives: The (x1, y1, x2, y2) of rejected detections, which are background.
        is_partial: Whether only ``boxes`` and ``hard_negatives`` are labelled, as after a review.
            The rest of the image may contain objects, so it does not count as background.
    """

    image: Path
    source: Path
    boxes: list[Box] = field(default_factory=list)
    split: str | None = None
    size: tuple[int, int] = (0, 0)
    is_normalized: bool = False
    upright: bool = True
    coco_id: int | str | None = None
    digest: str = ""
    scene: str | None = None
    degradation: Degradation | None = None
    gsd_m: float | None = None
    decoding: Decoding | None = None
    hard_negatives: list[Xyxy] = field(default_factory=list)
    is_partial: bool = False

    @property
    def key(self) -> str:
        """The digest and file name, which stay the same if the data set is moved or converted."""
        name = os.fsencode(self.image.name).decode(errors="replace")  # independent of the locale
        return f"{self.digest} {name}"


Splits = dict[str, list[Sample]]
"""The samples of each split, by split name."""


class ValidationError(NamedTuple):
    """The record of an invalid label or image. It is collected in a `LabelSet`, not raised."""

    file: Path
    cause: str

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


@dataclass
class LabelSet:
    """The samples and classes of a data set, with the errors and notes from reading it.

    Attributes:
        path: The directory or label file. If there are several, ``other_paths`` has the others.
        classes: The class names, in the order that the data declares, or else sorted.
        has_numeric_classes: Whether the classes are only indices, as in YOLO labels without names.
        category_ids: The category id of each class name, for each COCO file.
        gsd_m: The resolution, in metres per pixel, of all images that have one. It is None if no
            image has one or if they differ.
        band_percentiles: The 8-bit percentiles that imagery deeper than 8 bits is scaled to.
        errors: The invalid boxes, images and label files, which are excluded from ``samples``.
        notes: Messages that tell the user how the data was interpreted.
        class_conflicts: An error message for each group of class names that must be renamed.
    """

    path: Path
    format: str = ""
    classes: list[str] = field(default_factory=list)
    samples: list[Sample] = field(default_factory=list)
    has_numeric_classes: bool = False
    category_ids: dict[Path, dict[str, int | str]] = field(default_factory=dict)
    gsd_m: float | None = None
    band_percentiles: list[list[float]] | None = None
    errors: list[ValidationError] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    is_validated: bool = False
    other_paths: list[Path] = field(default_factory=list)
    class_conflicts: dict[tuple[str, ...], str] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [self.path, *self.other_paths]

    def add_classes(self, names: Iterable[str]) -> None:
        self.classes = list(dict.fromkeys([*self.classes, *names]))

    def add_file_note(self, files: Iterable[Path], message: str) -> None:
        """Add one note of ``message`` and the names of ``files``, unless ``files`` is empty."""
        if names := [file.name for file in files]:
            file_count = format_count(len(names), "file")
            self.notes.append(f"{message}: {file_count} ({format_list(names, 3)}).")

    @contextmanager
    def collect_errors(self, file: Path, location: str = "") -> Iterator[None]:
        """Record an exception from the block as an error of ``file``, so that reading continues.

        Args:
            location: The part of the file that the block reads, such as ``line 3``.
        """
        try:
            yield
        except KeyError as error:
            cause = f"{error} is missing"
        except OSError as error:
            cause = str(error.strerror or error)
        except (ValueError, OverflowError) as error:
            cause = str(error)
        except (TypeError, AttributeError, IndexError) as error:
            cause = f"a value has the wrong type ({error})"
        else:
            return
        self.errors.append(ValidationError(file, f"{location}: {cause}" if location else cause))

    def handle_errors(self, skip_bad: bool) -> None:
        """Raise a `DataError` that lists all errors or, with ``skip_bad``, add a note for each."""
        errors = sorted(dict.fromkeys(self.errors), key=lambda error: error.file)
        if skip_bad:
            self.notes += [f"Skipped {error}" for error in errors]
        elif errors:
            details = "".join(f"\n  {error}" for error in errors)
            raise DataError(
                f"{self.path} has {format_count(len(errors), 'validation error')}:{details}\n"
                "Fix them, or pass --skip-bad to continue without these boxes and images."
            )

    def assign_splits(self, get_splits: Callable[[Path], list[str]]) -> None:
        """Set the split of each image. An image in several splits gets one sample in each."""
        self.samples = [
            replace(sample, split=split)
            for sample in self.samples
            for split in dict.fromkeys(get_splits(sample.image)) or (None,)
        ]


def get_predefined_splits(labels: LabelSet) -> Splits:
    """Return the non-empty splits that the data set itself defines."""
    splits = {
        name: [sample for sample in labels.samples if sample.split == name] for name in SPLITS
    }
    return {name: samples for name, samples in splits.items() if samples}


def sort_splits(splits: Splits) -> Splits:
    """Return the non-empty splits sorted by image name, so that label order cannot affect a run."""
    return {
        name: sorted(splits[name], key=lambda sample: (sample.image.name, sample.digest))
        for name in SPLITS
        if splits.get(name)
    }
