"""Reading detections that any framework has written in COCO's results format.

Frameworks differ in what their ids refer to. An ``image_id`` is the id in a COCO label file or the
stem of the image's file name, and a ``category_id`` is the id in that file or a class index from 1
or from 0. Each such convention is an *id scheme*, and one scheme must fit all records of a file.
The first scheme that fits is used. The ground truth never selects a scheme; it only causes a
refusal if another scheme that fits explains the detections far better.
"""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Any, NamedTuple

import numpy as np

from mmgdv.datasets.file_index import parse_stored_path
from mmgdv.datasets.labels import LabelSet, Sample
from mmgdv.errors import DataError
from mmgdv.evaluation.boxes import Detection, detections_to_boxes, sample_to_ground_truth
from mmgdv.evaluation.matching import match_by_iou
from mmgdv.utils.text import format_count, format_list
from mmgdv.utils.text_parsing import parse_class_name, parse_number, read_json

Id = int | str
_MAX_OVERHANG_FRACTION = 0.1  # of the image's side


class _Record(NamedTuple):
    image_id: Id
    category_id: Id
    xywh: tuple[float, ...]
    score: float
    file_stem: str | None
    category_name: str | None


class _IdScheme(NamedTuple):
    """The image or class index of each record under one scheme, or None if it has no such id.

    Attributes:
        samples: For image ids, the images that ``indices`` refers to.
    """

    description: str
    indices: list[Any]
    samples: Sequence[Sample] = ()


class CocoResults(NamedTuple):
    """The detections of each image, and a clause that says how their classes were identified."""

    detections: list[list[Detection]]
    class_scheme: str


def read_coco_results(
    file: Path, labels: LabelSet, other_splits: Mapping[str, Sequence[Sample]]
) -> CocoResults:
    """Return the detections of each sample of ``labels``, clipped to its image.

    Args:
        labels: The validated images to score.
        other_splits: The images that must not occur in ``file``, by the name of their split.

    Raises:
        DataError: If the file is invalid, refers to other images or classes, or is ambiguous.
    """
    try:
        return _assign_records(_parse_records(read_json(file)), labels, other_splits)
    except ValueError as error:
        raise DataError(f"Cannot score {file}: {error}.") from None
    except OSError as error:
        raise DataError(f"Cannot read {file}: {error.strerror}.") from None


def _parse_records(content: Any) -> list[_Record]:
    if not isinstance(content, list):
        raise ValueError(
            "COCO results must be a JSON list of objects with image_id, category_id, bbox and score"
        )
    records = []
    for number, entry in enumerate(content, 1):
        try:
            records.append(_parse_record(entry))
        except KeyError as error:
            raise ValueError(f"record {number} has no {error.args[0]}") from None
        except (ValueError, OverflowError) as error:
            raise ValueError(f"in record {number}, {error}") from None
    return records


def _parse_record(entry: Any) -> _Record:
    if not isinstance(entry, dict):
        raise ValueError(f"an object is expected; got {entry!r:.60}")
    if not isinstance(bbox := entry["bbox"], list) or len(bbox) != 4:
        raise ValueError(f"bbox must be [x, y, width, height]; got {bbox!r:.60}")
    if not 0 <= (score := parse_number(entry["score"])) <= 1:
        raise ValueError(f"score must be in [0, 1]; got {score:g}")
    file_name, category_name = entry.get("file_name"), entry.get("category_name")
    return _Record(
        _normalize_id(entry["image_id"]),
        _normalize_id(entry["category_id"]),
        tuple(map(parse_number, bbox)),
        score,
        _normalize_stem(parse_stored_path(str(file_name))) if file_name else None,
        parse_class_name(category_name) if category_name else None,
    )


def _normalize_id(value: object) -> Id:
    """Return one value for ``7``, ``7.0`` and ``"007"``, which frameworks write for the same id."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return int(text) if text.isdecimal() else unicodedata.normalize("NFC", text)


def _normalize_stem(path: PurePath) -> str:
    """Return the stem in composed form, because macOS may store a file's name decomposed."""
    return unicodedata.normalize("NFC", path.stem)


def _assign_records(
    records: list[_Record], labels: LabelSet, other_splits: Mapping[str, Sequence[Sample]]
) -> CocoResults:
    if not records:
        return CocoResults([[] for _ in labels.samples], "")
    images, *other_images = _fit_image_schemes(records, labels.samples, other_splits)
    classes, *other_classes = _fit_class_schemes(records, labels)
    _validate_box_layout(records, [labels.samples[index].size for index in images.indices])

    def count_matches(image_scheme: _IdScheme, class_scheme: _IdScheme) -> int:
        ground_truth = [sample_to_ground_truth(s, labels.classes) for s in image_scheme.samples]
        boxes = map(detections_to_boxes, _group_records(records, image_scheme, class_scheme))
        return int(match_by_iou(ground_truth, list(boxes))[0].is_true_positive.sum())

    alternatives = [
        *((scheme, classes, scheme, "file_name") for scheme in other_images),
        *((images, scheme, scheme, "category_name") for scheme in other_classes),
    ]
    match_count = count_matches(images, classes) if alternatives else 0
    for image_scheme, class_scheme, alternative, key in alternatives:
        if (alternative_count := count_matches(image_scheme, class_scheme)) > 2 * match_count:
            raise ValueError(
                f"its detections match {format_count(match_count, 'object')}, but "
                f"{alternative_count:,} if {alternative.description}. Pass the predictions of the "
                f"scored images, with `{key}` in each record"
            )
    return CocoResults(_group_records(records, images, classes), classes.description)


def _group_records(
    records: list[_Record], images: _IdScheme, classes: _IdScheme
) -> list[list[Detection]]:
    xywh = np.array([record.xywh for record in records])
    corners = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    corners = corners.clip(0, [images.samples[index].size * 2 for index in images.indices])
    detections: list[list[Detection]] = [[] for _ in images.samples]
    for record, xyxy, image_index, label in zip(
        records, corners.tolist(), images.indices, classes.indices, strict=True
    ):
        detections[image_index].append(Detection(xyxy, label, record.score))
    return detections


def _fit_image_schemes(
    records: list[_Record], samples: Sequence[Sample], other_splits: Mapping[str, Sequence[Sample]]
) -> list[_IdScheme]:
    """Return the schemes that fit all records. The first one refers to ``samples``."""
    schemes = _list_image_schemes(records, samples, "the scored images")
    schemes_by_split = {
        name: _list_image_schemes(records, split, f"the {name} split")
        for name, split in other_splits.items()
    }
    if complete := _select_complete(schemes):
        other_schemes = (scheme for group in schemes_by_split.values() for scheme in group)
        return complete + [scheme for scheme in other_schemes if None not in scheme.indices]

    def count_resolved(scheme_index: int) -> int:
        columns = [group[scheme_index].indices for group in (schemes, *schemes_by_split.values())]
        return sum(set(row) != {None} for row in zip(*columns, strict=True))

    closest = max(range(len(schemes)), key=count_resolved)
    unresolved = [row for row, index in enumerate(schemes[closest].indices) if index is None]

    def format_images(rows: list[int]) -> str:
        names = dict.fromkeys(records[row].file_stem or records[row].image_id for row in rows)
        return f"{format_count(len(names), 'image')} ({format_list(list(map(repr, names)), 3)})"

    for name, group in schemes_by_split.items():
        if rows := [row for row in unresolved if group[closest].indices[row] is not None]:
            raise ValueError(
                f"it has detections in {format_images(rows)} of another split, {name}. Pass the "
                "predictions of the scored images only"
            )
    raise ValueError(
        f"it has detections in {format_images(unresolved)} that the data lacks or has twice. "
        "A record needs the image's `file_name`, or else an `image_id` that is its COCO id or the "
        "stem of its file name"
    )


def _list_image_schemes(
    records: list[_Record], samples: Sequence[Sample], subject: str
) -> list[_IdScheme]:
    """Return the schemes in order of precedence. File names take precedence over all ids."""

    def index_samples(get_keys: Callable[[Sample], Iterable[object]]) -> dict[Any, int]:
        indices = defaultdict(set)
        for index, sample in enumerate(samples):
            for key in get_keys(sample):
                indices[key].add(index)
        return {key: min(group) for key, group in indices.items() if len(group) == 1}

    if all(record.file_stem for record in records):
        # The id distinguishes images of the same name in different directories.
        by_name = index_samples(
            lambda s: [stem := _normalize_stem(s.image), (stem, _normalize_id(s.coco_id))]
        )
        indices = [
            by_name.get(r.file_stem, by_name.get((r.file_stem, r.image_id))) for r in records
        ]
        return [_IdScheme(f"`file_name` refers to {subject}", indices, samples)]
    tables = {
        "COCO id": index_samples(lambda s: [] if s.coco_id is None else [_normalize_id(s.coco_id)]),
        "file name": index_samples(lambda s: map(_normalize_id, [s.image.stem, s.image.name])),
    }
    return [
        _IdScheme(
            f"`image_id` is a {kind} in {subject}",
            [table.get(r.image_id) for r in records],
            samples,
        )
        for kind, table in tables.items()
    ]


def _fit_class_schemes(records: list[_Record], labels: LabelSet) -> list[_IdScheme]:
    """Return the schemes that fit all records. Class names take precedence over all ids."""
    classes = labels.classes
    if all(names := [record.category_name for record in records]):
        if unknown := [name for name in dict.fromkeys(names) if name not in classes]:
            raise ValueError(
                f"it has the classes {format_list(unknown)}, but the data has "
                f"{format_list(classes)}. Rename the latter with --class-map FROM=TO"
            )
        return [_IdScheme("", [classes.index(str(name)) for name in names])]
    tables: list[dict[Any, str]] = [
        *({_normalize_id(ids[name]): name for name in ids} for ids in labels.category_ids.values()),
        *(dict(enumerate(classes, first_id)) for first_id in (1, 0)),
    ]
    schemes = []
    for table in tables:
        indices = {key: classes.index(name) for key, name in table.items()}
        description = f"`category_id` is {_format_categories(table)}"
        schemes.append(_IdScheme(description, [indices.get(r.category_id) for r in records]))
    if complete := _select_complete(schemes):
        return complete
    category_ids = list(dict.fromkeys(record.category_id for record in records))
    raise ValueError(
        f"`category_id` has the values {format_list(category_ids)}, but must be "
        f"{_format_categories(tables[0])}, or a class index from 0 or from 1"
    )


def _format_categories(names_by_id: Mapping[Id, str]) -> str:
    return format_list([f"{key} for {name}" for key, name in names_by_id.items()])


def _select_complete(schemes: Iterable[_IdScheme]) -> list[_IdScheme]:
    """Return the schemes that resolve every record, without those that repeat an earlier one."""
    complete: dict[tuple[int, ...], _IdScheme] = {}
    for scheme in schemes:
        if None not in scheme.indices:
            complete.setdefault(tuple(scheme.indices), scheme)
    return list(complete.values())


def _validate_box_layout(records: list[_Record], image_sizes: list[tuple[int, int]]) -> None:
    """Reject boxes that are evidently normalized, or pairs of corners."""
    boxes = np.array([record.xywh for record in records])
    origins, sizes = boxes[:, :2], boxes[:, 2:]
    expected = "`bbox` must be [x, y, width, height] in pixels"
    if abs(boxes).max() < 2 and sizes.any():
        raise ValueError(f"{expected}, but all of its values are fractions of the image's size")
    limits = (1 + _MAX_OVERHANG_FRACTION) * np.array(image_sizes)
    if (sizes >= origins).all() and (origins + sizes > limits).any():
        raise ValueError(f"{expected}, but its values are the corners [x1, y1, x2, y2]")
