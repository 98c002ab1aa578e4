"""An entry is `missing` only if it was searched for."""

import numpy as np
import pytest
import scene_support
import shapely
from powerline_support import (
    UTM,
    compare_points,
    get_changes,
    get_counts,
    get_records,
    local_to_crs,
    make_polyline,
    make_straight_line,
    write_features,
    write_footprint,
)

import mmgdv
from mmgdv.errors import OutputError
from mmgdv.vector.layers import Layer
from mmgdv.vector.writers import write_layers

LINE = make_straight_line((0, 0), (300, 0), 12)
SUFFIXES = [".gpkg", ".geojson", ".csv", ".kml"]


def write_result(file, towers, excluded=(None, None)):
    """Write the layers of `detect` for two scenes, which contain LINE[:4] and LINE[4:8]."""
    sources = np.array(["a.tif", "b.tif"], object)
    boxes = [shapely.box(*local_to_crs((x, -100, x + 1200, 100)).ravel()) for x in (-100, 1100)]
    footprint = dict(
        source=sources,
        acquisition=np.array(["a", "a"], object),
        classes_not_searched=np.array(excluded, object),
    )
    fields = {
        "tower_id": np.array(towers, np.int32),
        "class": np.full(len(towers), "TT", object),
        "source": sources[np.array(towers, int) // 4],
    }
    layers = [
        Layer("towers", shapely.points(local_to_crs(LINE[towers])), fields, UTM, "Point"),
        Layer("footprint", np.array(boxes), footprint, UTM, "MultiPolygon"),
    ]
    write_layers(file, layers)
    return file


def write_register(directory, **fields):
    points = shapely.points(local_to_crs(LINE))
    return write_features(directory / "register.gpkg", points, id=np.arange(len(LINE)), **fields)


def get_entries(result, status):
    return [
        entry
        for entry, row_status in get_records(result.changes, "register_id", "status")
        if row_status == status
    ]


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("towers", [[], [0, 1, 3, 4]])
def test_footprint_is_stored_with_every_format(tmp_path, suffix, towers):
    found = write_result(tmp_path / f"towers{suffix}", towers)
    result = mmgdv.compare(found, write_register(tmp_path))
    assert get_entries(result, "missing") == sorted({*range(8)} - {*towers})
    assert get_entries(result, "not_covered") == [8, 9, 10, 11]
    assert result.offsets[-1].acquisition == "a"


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_poles_are_not_missing_where_they_were_not_searched(tmp_path, suffix):
    found = write_result(tmp_path / f"towers{suffix}", [0, 4], ("", "DT"))
    types = ["tower", "Wood pole", "lattice", None] * 3
    result = mmgdv.compare(found, write_register(tmp_path, structure_type=types))
    assert get_entries(result, "missing") == [1, 2, 3, 6]
    assert get_entries(result, "not_covered") == [5, 7, 8, 9, 10, 11]
    assert "2 registered towers in the footprint count as not_covered" in result.summary
    assert "does not say whether 1 of them" in result.summary


@pytest.mark.parametrize(
    ("excluded", "fields", "missing"),
    [
        ("DT", {"power": ["pole", "tower"] * 6}, [1, 3, 5, 7]),
        ("TT", {"Class": ["DT", "TT"] * 6}, [2, 4, 6]),
        ("DT, TT", {"class": ["DT", "TT"] * 6}, []),
        ("DT", {"type": ["transmission pole", "suspension"] * 6}, []),
        ("monopole", {"class": ["pole", "tower"] * 6}, [1, 3, 5, 7]),
    ],
)
def test_excluded_classes_also_apply_with_a_custom_footprint(tmp_path, excluded, fields, missing):
    found = write_result(tmp_path / "towers.gpkg", [0], (excluded, excluded))
    area = write_footprint(tmp_path / "area.geojson", (-100, -100, 2300, 100))
    result = mmgdv.compare(found, write_register(tmp_path, **fields), footprint=area)
    assert get_entries(result, "missing") == missing


@pytest.mark.parametrize("suffix", SUFFIXES[1:])
def test_result_of_detect_keeps_its_footprint(marker, tmp_path, suffix):
    scene = scene_support.write_raster(tmp_path / "scene.tif", scene_support.draw_markers())
    found = marker.detect(scene, tmp_path / f"towers{suffix}").out
    boxes = [
        *scene_support.BOXES,
        (2, 440, 12, 450),
        (520, 100, 530, 110),
    ]  # The scene is 500 px wide.
    register = scene_support.write_layer(
        tmp_path / "register.gpkg", shapely.centroid(scene_support.boxes_to_map(boxes))
    )
    statuses = mmgdv.compare(found, register).changes.fields["status"]
    assert list(statuses) == ["matched"] * len(scene_support.BOXES) + ["missing", "not_covered"]


def test_without_a_footprint_only_entries_among_the_towers_are_missing(tmp_path):
    result = compare_points(tmp_path, LINE[[1, 2, 5, 6]], LINE)
    assert get_entries(result, "missing") == ["R3", "R4"]
    assert get_entries(result, "not_covered") == ["R0", "R7", "R8", "R9", "R10", "R11"]
    assert "--footprint" in result.summary


def test_without_a_footprint_a_class_that_was_never_found_is_not_missing(tmp_path):
    classes = dict(power=["tower", "pole", "tower", "tower", "tower"])
    result = compare_points(tmp_path, LINE[[0, 2, 4]], LINE[:5], {"class": ["TT"] * 3}, classes)
    assert get_changes(result) == {("not_covered", None, "R1"), ("missing", None, "R3")}


def test_stale_sidecar_is_ignored(tmp_path):
    found = write_result(tmp_path / "towers.csv", [0])
    rows = (f"{x},{y}" for x, y in local_to_crs(LINE[8:], "EPSG:4326"))
    found.write_text("\n".join(["lon,lat", *rows]))
    assert get_counts(mmgdv.compare(found, write_register(tmp_path))) == dict(
        matched=4, not_covered=8
    )


def test_sidecar_replaces_only_an_earlier_sidecar(tmp_path):
    for _ in range(2):
        write_result(tmp_path / "towers.csv", [0])
    (sidecar := tmp_path / "towers.csv.footprint.geojson").write_text("mine")
    with pytest.raises(OutputError, match="mmgdv did not write it"):
        write_result(tmp_path / "towers.csv", [0])
    assert sidecar.read_text() == "mine"


@pytest.mark.parametrize("fields", [{}, dict(source=["a.tif"] * 4)])
def test_without_a_footprint_entries_beyond_the_towers_are_not_covered(tmp_path, fields):
    result = compare_points(tmp_path, LINE[[1, 2, 4, 5]], LINE[:7], fields)
    assert get_entries(result, "missing") == ["R3"]
    assert get_entries(result, "not_covered") == ["R0", "R6"]


def test_without_a_footprint_a_diagonal_lattice_ends_at_the_last_found_row(tmp_path):
    lattice = np.array([(x, y) for x in range(14) for y in range(10) if (x + y) % 2]) * 100.0
    result = compare_points(tmp_path, lattice[lattice[:, 1] < 550], lattice)
    assert get_counts(result) == dict(matched=42, not_covered=28)


def test_without_a_footprint_a_corner_between_two_found_towers_is_missing(tmp_path):
    register = make_polyline([(0, 0), (1500, 0), (2400, 1200)], 300)
    result = compare_points(tmp_path, np.delete(register, 5, 0), register)
    assert get_changes(result) == {("missing", None, "R5")}
