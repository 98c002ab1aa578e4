"""The fields that ``data chip`` adds to a COCO image to record a review."""

from typing import Any

from mmgdv.datasets.labels import Sample
from mmgdv.utils.text_parsing import parse_flag, parse_number


def format_review_fields(sample: Sample) -> dict[str, Any]:
    """Return ``is_partial`` and ``hard_negatives``, whose boxes are [x, y, width, height]."""
    boxes = [
        [x1, y1, round(x2 - x1, 2), round(y2 - y1, 2)] for x1, y1, x2, y2 in sample.hard_negatives
    ]
    fields = dict(is_partial=sample.is_partial, hard_negatives=boxes)
    return {name: value for name, value in fields.items() if value}


def read_review_fields(sample: Sample, image_entry: dict[str, Any]) -> None:
    """Set the attributes of ``sample`` that `format_review_fields` writes, or raise ValueError."""
    sample.is_partial = parse_flag(image_entry.get("is_partial"))
    for box in image_entry.get("hard_negatives") or ():
        values = list(map(parse_number, box)) if isinstance(box, list) else []
        if len(values) != 4 or min(values[2:]) <= 0:
            raise ValueError(
                f"each of the hard_negatives of image {image_entry['id']} must be "
                f"[x, y, width, height] with a positive size; got {box!r:.60}"
            )
        x, y, width, height = values
        sample.hard_negatives.append((x, y, x + width, y + height))
