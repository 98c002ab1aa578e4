"""Transfer of review decisions from an existing output of ``detect`` to the run that replaces it.

A decision is a tower that has a status or was added, moved, reclassified or deleted, or a box that
was drawn. It is kept unchanged, and replaces the new detection of the same object, if there is one.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from mmgdv.errors import OutputError
from mmgdv.inference.previous_output import read_previous_layers
from mmgdv.utils.logging import logger
from mmgdv.utils.text import format_count
from mmgdv.utils.text_parsing import parse_number
from mmgdv.vector.crs import PIXELS
from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import STATUS_FIELD, get_field_values, has_value

# Both lengths are fractions of the square root of a box's area.
_MIN_MOVE_FRACTION, _MATCH_MARGIN_FRACTION = 0.001, 0.1


class _Decisions(NamedTuple):
    """The rows of D decisions in the previous layers, shape (D,), or -1 for an absent row.

    ``is_drawn`` marks the boxes that the user drew.
    """

    tower_rows: NDArray[np.intp]
    box_rows: NDArray[np.intp]
    is_drawn: NDArray[np.bool_]


def merge_decisions(file: Path, towers: Layer, boxes: Layer) -> tuple[Layer, Layer]:
    """Return the new ``towers`` and ``boxes``, with the decisions in ``file`` merged into them."""
    if (previous := read_previous_layers(file, towers)) is None:
        return towers, boxes
    decisions = _find_decisions(*previous)
    if not (decision_count := len(decisions.tower_rows)):
        return towers, boxes
    if ("pixel_x" in previous[0].fields) != (towers.crs == PIXELS):
        raise OutputError(
            f"{file} has review decisions that cannot be kept, because only one of the two runs "
            "is in pixel coordinates. Choose another --out."
        )
    old_towers, old_boxes = (
        replace(layer, shapes=layer.reproject_shapes(towers.crs or PIXELS))
        if len(layer.shapes)
        else layer
        for layer in previous
    )
    matches = _match_detections(decisions, old_towers, old_boxes, boxes)
    tower_ids = np.where(matches < 0, len(towers.shapes) + (matches < 0).cumsum(), matches + 1)
    logger.info(
        f"Kept {format_count(decision_count, 'review decision')} from {file}. To discard them, "
        "delete that file before the run."
    )
    tower_matches = np.where(decisions.is_drawn, -1, matches)  # A drawn box replaces only a box.
    return (
        _replace_rows(towers, old_towers, decisions.tower_rows, tower_matches, tower_ids),
        _replace_rows(boxes, old_boxes, decisions.box_rows, matches, tower_ids),
    )


def _find_decisions(towers: Layer, boxes: Layer) -> _Decisions:
    box_ids, is_drawn = get_field_values(boxes, "tower_id"), ~has_value(boxes, "score")
    row_by_id = {box_ids[row]: row for row in np.flatnonzero(~is_drawn)}
    box_rows = np.array(
        [row_by_id.get(key, -1) for key in get_field_values(towers, "tower_id")], int
    )
    is_decided = has_value(towers, STATUS_FIELD) | ~has_value(towers, "score")
    has_box = box_rows >= 0
    own_towers, own_boxes = towers.select_rows(has_box), boxes.select_rows(box_rows[has_box])
    distances = shapely.distance(own_towers.shapes, shapely.centroid(own_boxes.shapes))
    is_moved = distances > _MIN_MOVE_FRACTION * np.sqrt(shapely.area(own_boxes.shapes))
    is_reclassified = get_field_values(own_towers, "class") != get_field_values(own_boxes, "class")
    is_decided[has_box] |= is_moved | is_reclassified
    # A box without a point was drawn, or its point was deleted.
    unpaired_box_rows = np.setdiff1d(np.arange(len(boxes.shapes)), box_rows)
    return _Decisions(
        np.concatenate([np.flatnonzero(is_decided), np.full(len(unpaired_box_rows), -1)]),
        np.concatenate([box_rows[is_decided], unpaired_box_rows]),
        np.concatenate([np.zeros(is_decided.sum(), bool), is_drawn[unpaired_box_rows]]),
    )


def _match_detections(
    decisions: _Decisions, old_towers: Layer, old_boxes: Layer, boxes: Layer
) -> NDArray[np.intp]:
    """Return the row in ``boxes`` that shows the object of each decision, or -1; one to one.

    The new box must contain the center of the old box, or the old point if there is no box. An old
    box must also contain the center of the new one.
    """
    has_box = decisions.box_rows >= 0
    rows = np.where(has_box, len(old_towers.shapes) + decisions.box_rows, decisions.tower_rows)
    shapes = np.concatenate([old_towers.shapes, old_boxes.shapes])[rows]
    centers, new_centers = shapely.centroid(shapes), shapely.centroid(boxes.shapes)
    margins = _MATCH_MARGIN_FRACTION * np.sqrt(shapely.area(boxes.shapes))
    new, old = shapely.STRtree(centers).query(boxes.shapes, "dwithin", margins)
    is_match = ~has_box[old] | shapely.dwithin(shapes[old], new_centers[new], margins[new])
    if boxes.crs == PIXELS:  # Each image has its own coordinates.
        sources = np.concatenate(
            [get_field_values(layer, "source") for layer in (old_towers, old_boxes)]
        )
        old_sources = sources[rows[old]]
        is_match &= (old_sources == boxes.fields["source"][new]) | ~old_sources.astype(bool)
    new, old = new[is_match], old[is_match]
    matches, matched_rows = np.full(len(rows), -1), set()
    distances = shapely.distance(centers[old], new_centers[new])
    for index in np.lexsort([distances, decisions.is_drawn[old]]):
        if matches[old[index]] < 0 and new[index] not in matched_rows:
            matches[old[index]] = new[index]
            matched_rows.add(new[index])
    return matches


def _replace_rows(
    new: Layer,
    old: Layer,
    rows: NDArray[np.intp],
    matches: NDArray[np.intp],
    tower_ids: NDArray[np.intp],
) -> Layer:
    """Return ``new`` without the rows ``matches`` and with the ``rows`` of ``old``, by tower id.

    The three arrays have one element for each decision. A row that is matched receives the score
    of the new detection, unless it has none.
    """
    remaining = new.select_rows(~np.isin(np.arange(len(new.shapes)), matches))
    kept, matches = old.select_rows(rows[rows >= 0]), matches[rows >= 0]
    dtypes = {name: values.dtype for name, values in new.fields.items()}
    dtypes |= {name: v.dtype for name, v in old.fields.items() if name.casefold() not in dtypes}
    values = {name: get_field_values(kept, name) for name in dtypes}
    values["tower_id"] = tower_ids[rows >= 0].astype(object)
    is_rescored = (matches >= 0) & has_value(kept, "score")
    values["score"][is_rescored] = new.fields["score"][matches[is_rescored]]
    if "is_true_positive" in values:
        values["is_true_positive"] = np.array(
            [*get_field_values(new, "is_true_positive"), None], object
        )[matches]
    try:
        fields = {
            name: _convert_values(np.append(get_field_values(remaining, name), values[name]), dtype)
            for name, dtype in dtypes.items()
        }
    except ValueError as error:
        raise OutputError(
            f"The review decisions in {old.name} cannot be kept: {error}. Correct that value, or "
            "choose another --out."
        ) from error
    merged = replace(new, shapes=np.concatenate([remaining.shapes, kept.shapes]), fields=fields)
    return merged.select_rows(np.argsort(np.ma.getdata(fields["tower_id"])))


def _convert_values(values: NDArray[np.object_], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert to ``dtype``, and mask each None. Tables and KML store numbers as text."""
    if dtype.kind == "O":
        return values
    is_null = np.array([value is None for value in values], bool)
    numbers = [parse_number(value) if isinstance(value, str) else value or 0 for value in values]
    return np.ma.array(numbers, dtype=dtype, mask=is_null)
