"""Decisions in an output that a spreadsheet or a GIS has saved, when ``detect`` replaces it."""

from dataclasses import replace

import numpy as np
import pytest
import shapely

from mmgdv.errors import OutputError
from mmgdv.inference.decisions import merge_decisions
from mmgdv.vector.crs import LONLAT, PIXELS
from mmgdv.vector.layers import Layer
from mmgdv.vector.review_status import get_field_values, get_review_statuses
from mmgdv.vector.writers import write_layers

POINTS = [(176.1234, -37.7012), (176.1334, -37.7112)]
CSV = """tower_id,class,score,source,review_status,longitude,latitude,WKT
1,DT,0.9,a.tif,,176.1234,-37.7012,POINT (176.1234 -37.7012)
2,DT,0.8,a.tif,rejected,176.1334,-37.7112,POINT (176.1334 -37.7112)
"""


def build_layers(points=POINTS, crs=LONLAT, radius=1e-4):
    fields = {
        "tower_id": np.arange(len(points)) + 1,
        "class": np.full(len(points), "DT", object),
        "score": np.linspace(0.9, 0.8, len(points)),
        "source": np.full(len(points), "a.tif", object),
    }
    if crs == PIXELS:
        fields["pixel_x"], fields["pixel_y"] = np.transpose(points).astype(float)
    statuses = dict(review_status=np.full(len(points), None))
    boxes = shapely.envelope(shapely.buffer(shapely.points(points), radius))
    return (
        Layer("towers", shapely.points(points), fields | statuses, crs, "Point"),
        Layer("boxes", boxes, fields, crs, "Polygon"),
    )


def list_towers(towers):
    points = map(tuple, shapely.get_coordinates(towers.shapes).tolist())
    return list(zip(points, get_review_statuses(towers), strict=True))


@pytest.mark.parametrize(
    "content",
    [
        CSV.replace(",-37.7012,", ",(37.7012),").replace(",-37.7112,", ",(37.7112),"),
        CSV.replace("176.1234,-37.7012", "176.12,-37.70").replace("334,-37.7112", "3,-37.71"),
        CSV.replace("review_status", "Review Status")
        .replace("tower_id", "Tower Id")
        .replace("longitude,latitude", "Lon,Lat"),
        CSV.replace("0.8,", '"0,80",') + "Checked in May\n",
    ],
    ids=["accounting", "rounded", "headings", "decimal-comma-and-footer"],
)
def test_decision_survives_the_formatting_of_a_spreadsheet(tmp_path, content):
    (file := tmp_path / "out.csv").write_text(content)
    towers, _ = merge_decisions(file, *build_layers())
    assert list_towers(towers) == [(POINTS[0], ""), (POINTS[1], "rejected")]
    assert list(towers.fields) == ["tower_id", "class", "score", "source", "review_status"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CSV.replace("-37.7112", "?").encode(), "invalid coordinates in the reviewed rows 3"),
        (f"{CSV},TT,,,,176.2,37.7x\n".encode(), "invalid coordinates in the reviewed rows 4"),
        (CSV.replace("a.tif", "é.tif").encode("cp1252"), "not UTF-8"),
        (CSV.replace("longitude,latitude,WKT", "a,b,c").encode("utf-16"), "no coordinate headings"),
        (CSV.replace("tower_id", "number").encode(), "no field tower_id"),
    ],
    ids=["reviewed-row", "added-row", "encoding", "coordinate-headings", "id-heading"],
)
def test_file_with_unreadable_decisions_is_not_replaced(tmp_path, content, message):
    (file := tmp_path / "out.csv").write_bytes(content)
    with pytest.raises(OutputError, match=f"{message}.*decisions could be lost"):
        merge_decisions(file, *build_layers())


def test_note_of_a_decision_is_kept_in_a_table(tmp_path):
    content = CSV.replace("WKT", "WKT,note").replace("7112)", "7112),a crane")
    (file := tmp_path / "out.csv").write_text(content)
    assert merge_decisions(file, *build_layers())[0].fields["note"].tolist() == [None, "a crane"]


def test_pixel_coordinates_in_a_table_are_not_read_as_degrees(tmp_path):
    points = [(50, 60), (100, 200), (900, 700)]
    reviewed, _ = build_layers(points, PIXELS, 10)
    reviewed.fields["review_status"][2] = "rejected"
    write_layers(file := tmp_path / "out.csv", [reviewed])
    towers, _ = merge_decisions(file, *build_layers(points, PIXELS, 10))
    assert list_towers(towers) == list(zip(points, ["", "", "rejected"], strict=True))


def test_layer_that_a_gis_exported_under_another_name_keeps_its_decisions(tmp_path):
    reviewed, _ = build_layers()
    reviewed.fields["review_status"][1] = "rejected"
    write_layers(file := tmp_path / "out.gpkg", [replace(reviewed, name="out")])
    assert list_towers(merge_decisions(file, *build_layers())[0])[1] == (POINTS[1], "rejected")


def test_copied_point_and_drawn_box_remove_no_detection(tmp_path):
    towers, boxes = (layer.select_rows([0, 1, 0]) for layer in build_layers())
    towers.shapes[2] = shapely.Point(copy := (176.2, -37.8))
    boxes.shapes[2], boxes.fields["score"][2] = boxes.shapes[1].buffer(1e-5).envelope, np.nan
    drawn_box = boxes.shapes[2]
    for _ in range(2):
        write_layers(file := tmp_path / "out.gpkg", [towers, boxes])
        towers, boxes = merge_decisions(file, *build_layers())
        assert list_towers(towers) == [(POINTS[0], ""), (POINTS[1], ""), (copy, "accepted")]
        assert get_field_values(boxes, "score").tolist() == [0.9, None]
        assert boxes.shapes[1] == drawn_box
