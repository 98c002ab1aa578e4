"""Export of each round's split as a data set that other frameworks can train on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from shutil import copyfile

import cv2
import numpy as np
import yaml

from mmgdv.datasets.formats.coco import write_coco
from mmgdv.datasets.images import inspect_image, read_image
from mmgdv.datasets.labels import SPLITS, Sample
from mmgdv.study.splits import StudyData
from mmgdv.utils.fileio import stage_directory


class ExportedIds:
    """The COCO id and file name of each image of a study, which are the same in every round.

    A framework's results therefore show which split they are of.
    """

    def __init__(self, data: StudyData) -> None:
        samples = data.all_samples
        stem_counts = Counter(sample.image.stem.casefold() for sample in samples)
        self._ids_and_names = {}
        for sample, image_id in zip(samples, _select_image_ids(samples), strict=True):
            # YOLO label files are named by stem, so each stem must be unique.
            stem, is_unique = sample.image.stem, stem_counts[sample.image.stem.casefold()] == 1
            name = f"{stem if is_unique else f'{stem}-id{image_id}'}{sample.image.suffix}"
            self._ids_and_names[sample.image] = image_id, name

    def rename_sample(self, sample: Sample) -> Sample:
        """Return a copy with the exported id, and the exported file name as its ``image``."""
        image_id, name = self._ids_and_names[sample.image]
        return replace(sample, coco_id=image_id, image=Path(name))


def export_rounds(data: StudyData, directory: Path) -> list[Path]:
    """Write the data set of each round, and of each further condition; return their directories."""
    names = []
    with stage_directory(directory, "--export-splits") as staged:
        writer = _SplitWriter(ExportedIds(data), data.pool.classes)
        for round_ in data.rounds:
            round_name = f"round-{round_.number}"
            for split in ("train", "val"):
                writer.write_split(staged / round_name, split, round_.get_training_samples(split))
            for index, (condition, labels) in enumerate(round_.scoring_labels.items()):
                names.append(name := f"{round_name}-{condition}" if index else round_name)
                writer.write_split(staged / name, "test", labels.samples)
                _write_yaml(staged / name, f"../{round_name}/" if index else "", labels.classes)
    return [directory / name for name in names]


def _select_image_ids(samples: Sequence[Sample]) -> Sequence[int]:
    """Return the first of the COCO ids, the stems and 1 to N that are distinct integers."""
    for values in ([str(s.coco_id) for s in samples], [s.image.stem for s in samples]):
        # Longer numbers would lose digits in frameworks that store ids as floats.
        ids = [int(value) for value in values if value.isdecimal() and len(value) <= 15]
        if len(set(ids)) == len(samples):
            return ids
    return range(1, len(samples) + 1)


class _SplitWriter:
    """Writes each distinct image once, and hard links to it for its other occurrences."""

    def __init__(self, ids: ExportedIds, classes: Sequence[str]) -> None:
        self.ids, self.classes = ids, classes
        self._first_files: dict[tuple[Path, object], Path] = {}

    def write_split(self, directory: Path, split: str, samples: Sequence[Sample]) -> None:
        image_directory, label_directory = (
            directory / kind / split for kind in ("images", "labels")
        )
        image_directory.mkdir(parents=True)
        label_directory.mkdir(parents=True)
        exported_samples = list(map(self.ids.rename_sample, samples))
        for sample, exported in zip(samples, exported_samples, strict=True):
            exported.image = self._write_image(sample, image_directory / exported.image)
            rows = format_yolo_rows(sample, self.classes)
            (label_directory / f"{exported.image.stem}.txt").write_text(rows)
        write_coco(directory / f"{split}.json", exported_samples, self.classes)

    def _write_image(self, sample: Sample, file: Path) -> Path:
        """Write the pixels that mmgdv's detectors get to ``file`` or its PNG, and return that."""
        key = sample.image, sample.degradation
        if first_file := self._first_files.get(key):
            (file := file.with_suffix(first_file.suffix)).hardlink_to(first_file)
        elif sample.degradation or sample.decoding or inspect_image(sample.image).orientation != 1:
            pixels = read_image(sample.image, sample.upright, sample.decoding)
            pixels = sample.degradation(pixels) if sample.degradation else pixels
            (file := file.with_suffix(".png")).write_bytes(
                cv2.imencode(".png", pixels)[1].tobytes()
            )
        else:  # It is no link, because some frameworks repair image files in place.
            copyfile(sample.image, file)
        self._first_files.setdefault(key, file)
        return file


def format_yolo_rows(sample: Sample, classes: Sequence[str]) -> str:
    """Format the boxes, clipped to the image. YOLO cannot mark a box as ignored, so omit those."""
    rows = []
    for box in sample.boxes:
        if not (box.difficult or box.crowd):
            top_left, bottom_right = (np.reshape(box.xyxy, (2, 2)) / sample.size).clip(0, 1)
            values = *(top_left + bottom_right) / 2, *(bottom_right - top_left)
            rows.append(f"{classes.index(box.name)} {' '.join(f'{v:.8f}' for v in values)}\n")
    return "".join(rows)


def _write_yaml(directory: Path, training_prefix: str, classes: Sequence[str]) -> None:
    """Write no ``path`` key, so that Ultralytics resolves the paths against the file's own."""
    paths = {name: f"{'' if name == 'test' else training_prefix}images/{name}" for name in SPLITS}
    content = {**paths, "names": dict(enumerate(classes))}
    (directory / "data.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
