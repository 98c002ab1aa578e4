"""Classification of YOLO rows with over five fields as polygons or as boxes with extra fields.

Trackers append a confidence and a track id to the box, and pose data sets append keypoints.
A row does not declare its layout, so it is inferred from the values, or else from other rows.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, auto

_MARGIN = 0.1  # The tolerance for coordinates outside an image or box, as a fraction of its size.
_MAJORITY = 0.75
_MIN_TRACKED_ROWS = 3  # A single polygon may end on the bottom edge, where y is 1.

Values = Sequence[float]
"""The numbers of a row after its class index."""


class Layout(Enum):
    BOX = auto()
    POLYGON = auto()
    TRACKED_POLYGON = auto()
    AMBIGUOUS = auto()


def infer_layout(rows: Iterable[Values]) -> Layout:
    """Return the layout of the rows that are valid both as a polygon and as a box."""
    long_rows = [row for row in rows if len(row) >= 6]
    box_rows = [row for row in long_rows if _is_box_like(row)]
    if len(box_rows) <= (1 - _MAJORITY) * len(long_rows) and all(map(is_polygon, box_rows)):
        is_tracked = len(long_rows) >= _MIN_TRACKED_ROWS and all(map(_has_track_id, long_rows))
        return Layout.TRACKED_POLYGON if is_tracked else Layout.POLYGON
    return Layout.BOX if len(box_rows) >= _MAJORITY * len(long_rows) else Layout.AMBIGUOUS


def is_box(row: Values, layout: Layout) -> bool:
    """Return whether ``row`` starts with a box; raise ValueError if that is undecidable."""
    if len(row) < 6:
        return len(row) == 4
    if not is_polygon(row):
        return _is_box_like(row)
    if layout is Layout.AMBIGUOUS and _is_box_like(row):
        raise ValueError(
            "the row could be a polygon, or a box with keypoints or a track id; for boxes, add "
            "kpt_shape to the data set's YAML file or remove the fields after the fifth"
        )
    return layout is Layout.BOX


def is_polygon(row: Values) -> bool:
    """Return whether ``row`` is valid as x, y pairs in fractions of the image."""
    return len(row) >= 6 and len(row) % 2 == 0 and all(-1 < value < 2 for value in row)


def _is_box_like(row: Values) -> bool:
    box, extra_fields = row[:4], row[4:]
    if not all(0 < size <= 1 + _MARGIN for size in box[2:]):
        return False
    if len(extra_fields) == 2 and _is_tracked(extra_fields):
        return True
    # Predicted keypoints may be followed by a confidence, and then by a track id.
    variants = [
        extra_fields,
        extra_fields[:-1],
        *([extra_fields[:-2]] if _is_tracked(extra_fields[-2:]) else []),
    ]
    return _has_keypoint_pairs(box, extra_fields) or any(
        _has_keypoint_triples(box, v) for v in variants
    )


def _has_track_id(row: Values) -> bool:
    """Return whether ``row`` is a polygon followed by a confidence and a track id."""
    return is_polygon(row[:-2]) and 0 < row[-2] < 1 <= row[-1] and row[-1].is_integer()


def _is_tracked(fields: Values) -> bool:
    """Return whether two fields are a confidence and a track id, in either order."""
    orders = fields, fields[::-1]
    return any(0 < score <= 1 and track >= 0 and track.is_integer() for score, track in orders)


def _has_keypoint_triples(box: Values, fields: Values) -> bool:
    """Return whether ``fields`` are triples of x, y and a visibility (0, 1, 2) or confidence."""
    if len(fields) < 3 or len(fields) % 3:
        return False
    flags = fields[2::3]
    if all(flag in (0, 1, 2) for flag in flags) and (2 in flags or len(flags) > 1):
        return True
    coordinates = [value for index, value in enumerate(fields) if index % 3 < 2]
    return all(0 <= flag <= 1 for flag in flags) and _has_keypoint_pairs(box, coordinates)


def _has_keypoint_pairs(box: Values, fields: Values) -> bool:
    """Return whether ``fields`` are x, y pairs inside ``box``, or (0, 0) for hidden keypoints.

    If the row is a polygon, ``box`` is its first two points, and the other points often lie inside
    it too. But then so does the second point, (width, height), which distinguishes the two cases.
    """
    x, y, width, height = box

    def is_inside_box(point: tuple[float, float]) -> bool:
        return max(abs(point[0] - x) / width, abs(point[1] - y) / height) <= 0.5 + _MARGIN

    if len(fields) % 2 or is_inside_box((width, height)):
        return False
    points = zip(fields[::2], fields[1::2], strict=True)
    return all(is_inside_box(point) or point == (0, 0) for point in points)
