"""The interpretation of the field ``review_status``."""

import numpy as np
import pytest
import shapely

from mmgdv.errors import VectorError
from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import drop_rejected, get_review_statuses, has_review_status


def make_layer(**fields):
    columns = {name: np.array(values, object) for name, values in fields.items()}
    row_count = len(next(iter(columns.values())))
    return Layer("a.gpkg", shapely.points(np.zeros((row_count, 2))), columns, None)


@pytest.mark.parametrize("field", ["review_status", "REVIEW_STATUS", "review_sta"])
def test_point_without_score_is_accepted_unless_it_is_rejected(field):
    layer = make_layer(
        score=[0.9, "0.8", 0.7, np.nan, "", None, 0.0],
        **{field: [None, " Accepted", "REJECTED", None, "", "rejected", " "]},
    )
    expected = ["", "accepted", "rejected", "accepted", "accepted", "rejected", ""]
    assert get_review_statuses(layer).tolist() == expected
    assert len(drop_rejected(layer).shapes) == 5
    assert has_review_status(layer)


def test_layer_without_the_field_has_no_review():
    layer = make_layer(score=[0.9, None])
    assert get_review_statuses(layer).tolist() == ["", "accepted"]
    assert not has_review_status(layer)


def test_unknown_status_is_an_error_only_in_a_layer_with_scores():
    statuses = ["rejected", "reject"]
    assert get_review_statuses(make_layer(review_status=statuses)).tolist() == [
        "rejected",
        "accepted",
    ]
    with pytest.raises(VectorError, match=r"a\.gpkg.*'reject' in feature 2"):
        get_review_statuses(make_layer(review_status=statuses, score=[1, 1]))
