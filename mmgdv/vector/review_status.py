"""The review status of towers, as every reader of the layer ``towers`` must interpret it.

The text field ``review_status`` is empty, ``accepted`` or ``rejected``. If it is empty, a point
without a ``score`` counts as accepted, because a person added it.
"""

import numpy as np
from numpy.typing import NDArray

from mmgdv.errors import VectorError
from mmgdv.vector.layers import Layer

STATUS_FIELD = "review_status"
UNREVIEWED, ACCEPTED, REJECTED = STATUSES = "", "accepted", "rejected"
SHAPEFILE_NAME_LENGTH = 10


def is_blank(value: object) -> bool:
    """Return whether a field value is null, NaN or only whitespace."""
    return value is None or value != value or not str(value).strip()


def get_field_values(layer: Layer, field: str) -> NDArray[np.object_]:
    """Return the values of ``field``, with None where it is blank or absent."""
    values = layer.get_field(field)
    cells = [None] * len(layer.shapes) if values is None else values.tolist()
    return np.array([None if is_blank(cell) else cell for cell in cells], object)


def has_value(layer: Layer, field: str) -> NDArray[np.bool_]:
    """Return whether each feature has a value in ``field``."""
    return np.array([value is not None for value in get_field_values(layer, field)], bool)


def resolve_review_status(stored_status: object, score: object) -> str:
    """Return the effective status of one tower. An invalid value is not in `STATUSES`."""
    if is_blank(stored_status):
        return ACCEPTED if is_blank(score) else UNREVIEWED
    return str(stored_status).strip().casefold()


def get_stored_statuses(layer: Layer) -> list[object]:
    """Return the values of the status field as they are stored, or nulls if it is absent."""
    for name in (STATUS_FIELD, STATUS_FIELD[:SHAPEFILE_NAME_LENGTH]):
        if (values := layer.get_field(name)) is not None:
            return values.tolist()
    return [None] * len(layer.shapes)


def has_review_status(layer: Layer) -> bool:
    """Return whether any feature of ``layer`` has a stored status."""
    return not all(map(is_blank, get_stored_statuses(layer)))


def get_review_statuses(layer: Layer) -> NDArray[np.object_]:
    """Return the effective status of each feature, shape (N,), with values in `STATUSES`.

    A layer without the field ``score``, such as a register, may use the status field for another
    purpose. All its features count as accepted, except those that are ``rejected``.

    Raises:
        VectorError: If a layer with scores has any other status.
    """
    stored, scores = get_stored_statuses(layer), layer.get_field("score")
    if scores is None:
        is_rejected = [resolve_review_status(status, None) == REJECTED for status in stored]
        return np.where(is_rejected, REJECTED, ACCEPTED).astype(object)
    statuses = list(map(resolve_review_status, stored, scores.tolist(), strict=True))
    for index, status in enumerate(statuses):
        if status not in STATUSES:
            feature_id = index + 1 if layer.feature_ids is None else layer.feature_ids[index]
            raise VectorError(
                f"In {layer.name}, {STATUS_FIELD} must be empty, {ACCEPTED} or {REJECTED}; got "
                f"{stored[index]!r} in feature {feature_id}. Correct that value."
            )
    return np.array(statuses, object)


def drop_rejected(layer: Layer) -> Layer:
    """Return ``layer`` without its rejected towers."""
    return layer.select_rows(get_review_statuses(layer) != REJECTED)
